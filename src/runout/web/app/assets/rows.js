// What a form needs from the data: the controls of rules.js, and the count of the rows that remain.
import { call, counted, fill, h, notes } from "./parts.js";
import { goals, rules } from "./rules.js";

const PAUSE = 250; // milliseconds without a change, before the files are read again
const SHAPING = ["where", "derive", "valid", "link"];
const JOINING = ["id", "target", "time", "along", "step", "layout", "x", "y", "bin", "value"];
const NEEDED = ["truth", "score", "between", "factors"]; // their blanks are counted

// `state()` gives the form as it is now: {question, options, fields, columns, previews}.
export function pointingAt(path, state, redraw) {
  const [count, goalRows, looked] = [h("div", { class: "count", role: "status" }), h("div"), new Map()];
  let [countedFor, goalsFor, setGoals, timer, queue] = ["", "", null, 0, Promise.resolve()];

  // Only tables that are small enough for a preview are read while the user waits.
  const tables = () => {
    const { options, fields, previews } = state();
    const used = fields.filter(({ control }) => control === "files").flatMap(({ name }) => options[name] ?? []);
    return used.filter((name) => previews[name]?.sample).map((name) => ({
      name, label: name.split(/[/#]/).at(-1).replace(/\.\w+(\.gz)?$/, ""), columns: previews[name].grades.map((grade) => grade.name),
    }));
  };
  const form = (names) => {
    const { question, options, fields, previews } = state();
    const small = Object.keys(previews).filter((name) => previews[name].sample || (previews[name].kind === "maps" && !previews[name].is_large));
    const sent = fields.filter(({ name, group, control }) => names.includes(name) || group === "reading" || control === "files");
    const value = ({ name, control }) => (control === "files" ? options[name]?.filter((file) => small.includes(file)) : options[name]);
    return { question, options: Object.fromEntries(sent.map((field) => [field.name, value(field)])) };
  };
  const look = (column) => {
    const asked = { ...form(["derive", "valid"]), column };
    const key = JSON.stringify(asked);
    if (!looked.has(key)) looked.set(key, call("POST", `${path}/values`, asked).catch((refusal) => (looked.delete(key), Promise.reject(refusal))));
    return looked.get(key);
  };
  const derived = () => [state().options.derive ?? []].flat().map((formula) => formula.split("=")[0].trim()).filter(Boolean);
  const columns = () => [...new Set([...state().columns, ...derived()])];

  async function recount() {
    const { options, fields, previews } = state();
    const asked = form([...SHAPING, ...JOINING, ...NEEDED]);
    const isPartial = fields.some(({ name, control }) => control === "files" && options[name]?.some((file) => previews[file]?.is_large));
    const isJoined = fields.flatMap(({ name, control }) => (control === "files" && asked.options[name]) || []).length > 1;
    const isWanted = !isPartial && tables().length > 0 && (isJoined || SHAPING.some((name) => asked.options[name]?.length)) && "where" in asked.options;
    if (JSON.stringify(asked) === countedFor && isWanted) return;
    countedFor = isWanted ? JSON.stringify(asked) : "";
    if (!isWanted) return fill(count);
    const found = await call("POST", `${path}/rows`, asked).catch(({ message }) => ({ refusal: message }));
    fill(count, found.refusal ? h("p", { class: "refused" }, found.refusal) : [h("strong", {}, `${counted(found.rows, found.noun)} to study`), notes(found.notes)]);
  }

  async function drawGoals() {
    const { options } = state();
    const targets = [options.target ?? []].flat();
    if (!setGoals || JSON.stringify(targets) === goalsFor) return;
    const own = (goalsFor = JSON.stringify(targets));
    const { element, current } = await goals(targets, options.goal, { look }, setGoals);
    if (own !== goalsFor) return;
    fill(goalRows, targets.length ? element : h("p", { class: "soft" }, "Choose a target first."));
    if (options.goal) options.goal = current(); // without those of outcomes that were removed
  }

  // One count at a time, and the old one is greyed meanwhile.
  function refresh() {
    drawGoals();
    clearTimeout(timer);
    count.ariaBusy = "true";
    const own = (timer = setTimeout(() => (queue = queue.then(recount).then(() => own === timer && (count.ariaBusy = "false"))), PAUSE));
  }

  function control(field, set) {
    const { options } = state();
    if (field.pattern === "[COL=]GOAL,..." && columns().length) {
      [setGoals, goalsFor] = [set, ""];
      return h("div", { id: `field-${field.name}`, role: "group", "aria-label": "Goals", tabindex: -1 }, goalRows);
    }
    return rules(field, options[field.name], { columns: columns(), tables: tables(), look, redraw }, set);
  }

  // Called before the form is drawn anew.
  const begin = () => (setGoals = null);
  // A new file may have the name of one that was removed.
  const forget = () => (looked.clear(), (countedFor = ""));
  return { begin, columns, control, count, forget, refresh };
}
