// Conditions, derived columns, joins, limits and goals, built from lists. Each gives an option's text.
import { figure, fill, h } from "./parts.js";

const named = (column) => `"${column.replaceAll('"', '""')}"`;
const quoted = (text) => `'${text.replaceAll("'", "''")}'`;
const literal = (kind, value) => (kind === "number" ? String(Number(value)) : quoted(value));

// `items` are values, or pairs of a value and its words.
const options = (items) => items.map((item) => h("option", { value: [item].flat()[0] }, String([item].flat().at(-1))));
const list = (label, items, more) => h("select", { "aria-label": label, ...more }, options(items));
// The browser's own field for numbers drops a comma, so that 0,5 becomes 5.
const ENTRIES = {
  number: {
    pattern: String.raw`\s*[+\-]?(?![1-9]\d{0,2}[.,]\d{3}\s*$)\d*[.,]?\d+([eE][+\-]?\d+)?\s*`,
    title: "Write a number without thousands marks. For 1,250 or 1.250, write 1250 or 1.2500.",
  },
  time: { type: "date", min: "1000-01-01" }, // the year 26 is not 2026
};
const entry = (label, kind, placeholder) => h("input", { "aria-label": label, type: "text", placeholder, autocomplete: "off", ...ENTRIES[kind] });
const read = ({ validity, pattern, value }) => (!validity.valid ? "" : pattern ? value.trim().replace(",", ".") : value);
const picked = (control) => (control.selectedOptions ? [...control.selectedOptions].map(({ value }) => value) : [read(control)]).filter(Boolean);
// A rule that was begun stops Run, which would otherwise go on without it.
const demand = (first, rest, text) => first.setCustomValidity(
  first.value && !text && !rest.querySelector(":invalid") ? `Finish this, or go back to “${first.options[0].text}”.` : "");
const SQL = "\nsql"; // no column's name has a line break

const SIGNS = {
  text: [["=", "is"], ["<>", "is not"], ["in", "is one of"], ["contains", "contains"]],
  number: [[">", "is above"], [">=", "is at least"], ["<", "is below"], ["<=", "is at most"], ["=", "is"], ["<>", "is not"], ["in", "is one of"]],
  time: [[">=", "is on or after"], ["<", "is before"]],
};

// A builder takes the chosen column. It gives its further controls, and their text once they are complete.
async function condition(column, { look }) {
  const { kind, values, low, high } = await look(column);
  const signs = SIGNS[kind].filter(([sign]) => sign !== "in" || values.length);
  const [sign, place] = [list("Comparison", [...signs, ["is not null", "is not blank"]]), h("span")];
  const draw = () => fill(place,
    sign.value === "in" ? list("Values", values, { multiple: true })
      : ["=", "<>"].includes(sign.value) && values.length ? list("Value", [["", "Choose…"], ...values])
        : sign.value !== "is not null" && entry("Value", kind, kind === "number" && low != null && `${figure(low)} to ${figure(high)}`));
  sign.addEventListener("input", draw);
  draw();
  const text = () => {
    if (!place.firstChild) return `${named(column)} ${sign.value}`;
    const chosen = picked(place.firstChild).map((value) => literal(kind, value));
    if (!chosen.length) return "";
    if (sign.value === "contains") return `strpos(lower(${named(column)}), lower(${chosen})) > 0`;
    return `${named(column)} ${sign.value} ${sign.value === "in" ? `(${chosen.join(", ")})` : chosen}`;
  };
  return [[sign, place], text];
}

function formula(column, { columns }) {
  const sign = list("Operation", [["-", "minus"], ["+", "plus"], ["*", "times"], ["/", "divided by"], [">", "is above"], ["<", "is below"]]);
  const [other, number, name] = [list("Second column", [["", "A number"], ...columns]), entry("Number", "number"), entry("Name of the new column", "text", "Its name")];
  other.addEventListener("input", () => (number.hidden = number.disabled = Boolean(other.value)));
  const text = () => {
    const second = other.value ? named(other.value) : read(number) && literal("number", read(number));
    const own = name.value.trim() || `${column} ${sign.selectedOptions[0].text} ${other.value || second}`;
    return second && `${own.replaceAll("=", " ")}=${named(column)} ${sign.value} ${second}`;
  };
  return [[sign, other, number, name], text];
}

function link(column, { tables }) {
  // A name that several tables have needs its table's name before it.
  const key = (table, name) => (tables.filter(({ columns }) => columns.includes(name)).length > 1 && name !== column ? `${table.label}.${name}` : name);
  const other = h("select", { "aria-label": "Matching column" }, options([["", "matches…"]]),
    tables.map((table) => h("optgroup", { label: table.name }, options(table.columns.map((name) => [key(table, name), name])))));
  return [[other], () => other.value && `${column}=${other.value}`];
}

function ends(low, high) {
  const both = [entry("Lowest", "number", low == null ? "Lowest" : `from ${figure(low)}`), entry("Highest", "number", high == null ? "Highest" : `to ${figure(high)}`)];
  return [both, () => (both.some(read) ? both.map(read).join(":") : "")];
}

async function range(column, { look }) {
  const { kind, values, low, high } = await look(column);
  const labels = list("Values", values, { multiple: true });
  const [controls, text] = kind === "text" ? [[labels], () => picked(labels).join("|")] : ends(low, high);
  return [controls, () => text() && `${column}=${text()}`];
}

function amount(column) {
  const size = entry("Size", "number", "Size");
  return [[size], () => read(size) && `${column}=${literal("number", read(size))}`];
}

function typed() {
  const sql = entry("SQL", "text");
  return [[sql], () => sql.value.trim()];
}

const BUILDERS = { SQL: condition, "NAME=SQL": formula, "COL=COL": link, "COL=X,...": amount, "COL=LOW:HIGH": range, "COL=LOW:HIGH,...": range };
const itemsOf = (value, separator) => (Array.isArray(value) ? value
  : String(value ?? "").match(new RegExp(`(?:'[^']*'|"[^"]*"|[^${separator}])+`, "g")) ?? []).map((item) => item.trim());

// The finished rules as removable chips, and one in the making. That one counts as soon as it is complete.
export function rules(field, value, context, set) {
  const build = BUILDERS[field.pattern];
  const isSql = [condition, formula].includes(build);
  if (!build || (!isSql && !context.columns.length)) return null;
  const [done, rest] = [itemsOf(value, field.is_repeated ? ";" : ","), h("span")];
  let text = () => "";
  const all = () => [...done, text()].filter(Boolean);
  const store = (items) => set(build === link ? items.join(",") : items);
  const settle = (items) => {
    store(items);
    first.focus();
    context.redraw(); // other lists may now offer a derived column
  };
  const add = h("button", { type: "button", hidden: true, "aria-label": `Add to ${field.label}`, onclick: () => settle(all()) }, "Add");
  const oninput = () => ((add.hidden = !text()), demand(first, rest, text()), store(all()));
  const choose = async () => {
    const column = first.value;
    text = () => "";
    fill(rest);
    const built = column && (await (column === SQL ? typed : build)(column, context));
    if (!built || column !== first.value) return;
    fill(rest, built[0]);
    text = built[1];
  };
  const first = h("select", { id: `field-${field.name}`, oninput: choose },
    options([["", done.length ? "Add another" : "Choose a column"], ...context.columns, ...(isSql ? [[SQL, "Write SQL…"]] : [])]));
  const chip = (item) => h("button", { type: "button", class: "chip", "aria-label": `Remove ${item}`, onclick: () => settle(all().filter((other) => other !== item)) }, `${item} ×`);
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.target.tagName !== "INPUT") return;
    event.preventDefault(); // it would run the study
    if (event.target.reportValidity() && text()) settle(all());
  };
  return h("div", { class: "several rules", role: "group", "aria-label": `Rules of ${field.label}`, oninput, onkeydown }, done.map(chip), first, rest, add);
}

const GOALS = [["max", "as high as possible"], ["min", "as low as possible"], ["near", "near a value"], ["within", "within limits"]];
const MOST_CLASSES = 12; // of a column of numbers

async function goal(target, known, look) {
  const { kind, values, low, high } = await look(target);
  const classes = kind === "text" || values.length <= MOST_CLASSES ? values.map((value) => [`=${value}`, `is ${value}`]) : [];
  const sort = list(`Goal for ${target}`, [["", "Choose…"], ...(kind === "text" ? [] : GOALS), ...classes]);
  const [near, [limits, within], place] = [entry("Value", "number"), ends(low, high), h("span")];
  if (known.includes("|")) sort.append(...options([[`=${known}`, `is ${known}`]]));
  sort.value = [`=${known}`, known].find((own) => [...sort.options].some(({ value }) => value === own)) ?? (known.includes(":") ? "within" : "near");
  if (sort.value === "near") near.value = known;
  if (sort.value === "within") known.split(":").forEach((end, side) => (limits[side].value = end));
  const draw = () => fill(place, { near, within: limits }[sort.value]);
  sort.addEventListener("input", draw);
  draw();
  const text = () => ({ near: read(near), within: within() })[sort.value] ?? sort.value.replace(/^=/, "");
  const oninput = () => demand(sort, place, text());
  return { row: h("div", { class: "several rules", role: "group", "aria-label": target, oninput }, h("b", {}, target), sort, place), entry: () => text() && `${target}=${text()}` };
}

// A row for each outcome. Goals without a name, as an example has them, go in the outcomes' order.
export async function goals(targets, value, { look }, set) {
  const entries = itemsOf(value, ",");
  const bare = entries.filter((own) => !own.includes("="));
  const known = (target, place) => entries.find((own) => own.startsWith(`${target}=`))?.slice(target.length + 1) ?? bare[place] ?? bare[0] ?? "";
  const rows = await Promise.all(targets.map((target, place) => goal(target, known(target, place), look)));
  const current = () => rows.map(({ entry: text }) => text()).filter(Boolean);
  return { current, element: h("div", { oninput: () => set(current()) }, rows.map(({ row }) => row)) };
}
