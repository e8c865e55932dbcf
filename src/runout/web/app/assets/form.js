// A question's form, drawn from the fields of its spec. It edits `options` in place.
import { fill, h } from "./parts.js";

const HEADINGS = {
  inputs: "Inputs", roles: "Roles of the columns", decision: "Costs and decision", model: "Model",
  reading: "Reading the files", running: "Running", selecting: "Rows, joins and new columns",
};
const ENDS = 1000; // columns offered from each end of a very wide table
const isSet = (value) => value != null && value !== "" && value !== false && value.length !== 0;
const namesIn = (text) => text.split(",").map((name) => name.trim()).filter(Boolean);
const choice = (value, selected, text = value) => h("option", { value, selected }, text);

function select(id, values, current, blank, set) {
  const all = isSet(current) && !values.includes(current) ? [current, ...values] : values;
  return h("select", { id, onchange: (event) => set(event.target.value) },
    choice("", false, blank), all.map((value) => choice(value, value === current)));
}

// Files that are read together can have columns that none shows alone, so a name can be typed.
function columnList(id, columns, current, blank, set) {
  const offered = columns.length > 2 * ENDS ? [...columns.slice(0, ENDS), ...columns.slice(-ENDS)] : columns;
  const list = select(id, offered, current, blank, () => {
    if (list.selectedOptions[0] === another) {
      const name = prompt("The column's name")?.trim();
      if (name) another.before(choice(name));
      list.value = name ?? "";
    }
    set(list.value);
  });
  const another = list.appendChild(choice("", false, "Another name…"));
  return list;
}

// Several columns: the chosen ones as removable chips, and a list from which to add another.
function several(id, columns, current, set) {
  const holder = h("div", { class: "several" });
  const draw = (names) => {
    const change = (next) => {
      set(next);
      draw(next);
      holder.querySelector("select").focus();
    };
    const chip = (name) => h("button", {
      type: "button", class: "chip", "aria-label": `Remove ${name}`,
      onclick: () => change(names.filter((other) => other !== name)),
    }, `${name} ×`);
    // Arrow keys change a closed list at each press, so a choice waits for Enter or Tab.
    let byKey = false;
    const add = () => list.value && change([...names, list.value]);
    const list = columnList(id, columns.filter((name) => !names.includes(name)), "", names.length ? "Add another" : "Not set", () => byKey || add());
    list.addEventListener("pointerdown", () => (byKey = false));
    list.addEventListener("keydown", (event) => {
      byKey = true;
      if (list.value && ["Enter", "Tab"].includes(event.key)) {
        event.preventDefault();
        add();
      }
    });
    fill(holder, names.map(chip), list);
  };
  draw(Array.isArray(current) ? current : namesIn(current ?? ""));
  return holder;
}

export function control(field, value, columns, set) {
  const id = `field-${field.name}`;
  if (field.control === "switch") {
    return h("input", { id, type: "checkbox", checked: value === true, onchange: (event) => set(event.target.checked) });
  }
  if (field.control === "choice") return select(id, field.choices, value, "Default", set);
  if (field.control === "column" && columns.length) return columnList(id, columns, value, "Not set", set);
  if (field.control === "columns" && columns.length) return several(id, columns, value, set);
  const typed = (text) => (field.control === "columns" ? namesIn(text) : text.trim());
  return h("input", { id, type: "text", value: String(value ?? ""), placeholder: field.pattern, autocomplete: "off", oninput: (event) => set(typed(event.target.value)) });
}

export function questionForm({ fields, inputs, columns, options, suggested, error, changed, moved, pointing }) {
  const fault = (isOwn) => isOwn && h("p", { class: "error", id: "fault", role: "alert" }, error.message);
  const blame = (element) => {
    element.setAttribute("aria-invalid", "true");
    element.setAttribute("aria-describedby", "fault");
  };

  const row = (field) => {
    const mark = suggested.has(field.name) && h("span", { class: "badge suggested" }, "suggested");
    const set = (value) => {
      options[field.name] = value;
      suggested.delete(field.name);
      if (mark) mark.remove();
      changed(field);
      pointing.refresh();
    };
    const isAtFault = error?.field === field.name;
    const element = h("div", { class: "field" },
      h("div", {}, h("label", { for: `field-${field.name}` }, field.label), mark),
      pointing.control(field, set) ?? control(field, options[field.name], columns, set),
      fault(isAtFault),
      h("p", { class: "soft", id: `help-${field.name}` }, field.help));
    const entry = element.querySelector(`#field-${field.name}`);
    entry.setAttribute("aria-describedby", `help-${field.name}`);
    if (isAtFault) blame(entry);
    return element;
  };

  const sources = fields.filter((field) => field.control === "files");
  const fileRow = ({ name }, place) => {
    const current = () => sources.find((field) => options[field.name]?.includes(name));
    const help = h("p", { class: "soft" }, current()?.help ?? "");
    const onchange = (event) => {
      for (const field of sources) options[field.name] = (options[field.name] ?? []).filter((other) => other !== name);
      options[event.target.value]?.push(name);
      moved();
    };
    const list = h("select", { id: `file-${place}`, onchange }, choice("", false, "Not used"),
      sources.map((field) => choice(field.name, field === current(), field.label)));
    if (error?.file === name) blame(list);
    return h("div", { class: "field" }, h("div", {}, h("label", { for: list.id }, name)), list, fault(error?.file === name), help);
  };
  const files = h("fieldset", {}, h("legend", {}, "What each file holds"), h("div", { class: "fields" }, inputs.map(fileRow)));

  const groups = (some, count) => [...new Set(some.map((field) => field.group))].map((group) =>
    h("fieldset", {}, h("legend", {}, HEADINGS[group] ?? group),
      h("div", { class: "fields" }, some.filter((field) => field.group === group).map(row)), group === "selecting" && count));
  const others = fields.filter((field) => field.control !== "files");
  const isIdle = (field) => (field.name === "link" && inputs.length < 2) || sources.some(({ name }) => name === field.concerns && !isSet(options[name]));
  const isFirst = (field) => (field.first && !isIdle(field)) || isSet(options[field.name]) || error?.field === field.name;
  return h("div", { class: "card" }, inputs.length > 0 && files, groups(others.filter(isFirst), pointing.count),
    h("details", {}, h("summary", {}, "More options"), groups(others.filter((field) => !isFirst(field)))));
}
