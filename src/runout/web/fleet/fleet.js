// Draws fleet.json every two seconds. Names and reasons only ever become text nodes.
const EVERY_MS = 2000;
const SVG = "http://www.w3.org/2000/svg";
const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const stamp = (time) => String(time ?? "").replace("T", " ");
let answeredAt = null;

function element(tag, className, ...content) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...content.filter((part) => part));
  return node;
}

const badge = (kind, words = kind) => element("span", `badge ${kind}`, words.replaceAll("_", " "));

function ago(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `heard ${Math.max(Math.round(seconds / size), 0)} ${unit} ago`;
}

function value(machine, fleet) {
  const { scores } = machine;
  if (machine.value === null) return [element("div", "soft", scores.note ?? scores.action ?? "no score yet")];
  const isChance = fleet.headline === "probability";
  const share = machine.value < 0.001 ? "under 0.1%" : `${figures.format(100 * machine.value)}%`;
  const upper = scores.upper === null ? "or more" : `to ${figures.format(scores.upper)}`;
  const details = [
    "lower" in scores && `${figures.format(scores.lower)} ${upper} (90%)`,
    scores.alarm && (scores.component ?? scores.alarm_kind),
    scores.action !== "run" && scores.action,
    scores.short_history && "short history",
  ];
  const text = details.filter((part) => part).join(" · ");
  return [isChance ? share : figures.format(machine.value), element("div", "soft", text)];
}

// The scale starts at zero and reaches at least one, so that a quiet machine looks quiet.
function trail(values) {
  const top = Math.max(1, ...values);
  const steps = values.map((level, place) => {
    if (level === null) return "";
    const at = `${2 + (126 * place) / 59} ${30 - (28 * Math.max(level, 0)) / top}`;
    return (values[place - 1] ?? null) === null ? `M${at}h0` : `L${at}`;
  });
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 130 32");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", steps.join(""));
  return svg;
}

function machineRow(machine, fleet) {
  const hasEased = machine.state === "alarm" && !machine.scores.alarm;
  return element(
    "tr",
    machine.state,
    element("td", "name", machine.name),
    element("td", "", badge(machine.state, hasEased ? "alarm, easing" : machine.state)),
    element("td", "value", ...value(machine, fleet)),
    element("td", "", trail(machine.trail)),
    element("td", "why", ...machine.reasons.map((reason) => element("div", "", reason))),
    element(
      "td",
      "soft",
      element("div", "", stamp(machine.scores.time)),
      machine.state !== "silent" && element("div", "", ago(machine.seconds_since_heard)),
    ),
  );
}

function alertItem(alert) {
  const local = (time) => new Date(time).toLocaleString();
  const times = [
    alert.time !== null && `Reading: ${stamp(alert.time)}`,
    `Logged: ${local(alert.logged_at)}`,
    alert.closed_at && `Over: ${local(alert.closed_at)}`,
  ];
  const text = element(
    "div",
    "",
    element("div", alert.closed_at ? "" : "name", alert.text),
    element("div", "why", alert.reasons.join("; ")),
    element("div", "soft", times.filter((part) => part).join(" · ")),
  );
  return element("li", "", badge(alert.closed_at ? "over" : alert.kind), text);
}

function answer({ states, total }) {
  if (!total) return "Waiting for the first reading.";
  const silent = states.silent ? `, and ${states.silent} ${states.silent === 1 ? "is" : "are"} silent` : "";
  const faulty = states["check data"] ? ` Check the data of ${counted(states["check data"], "machine")}.` : "";
  return `${states.alarm || "None"} of ${counted(total, "machine")} ${states.alarm > 1 ? "are" : "is"} in alarm${silent}.${faulty}`;
}

function undelivered({ alerts, destination, error, text }) {
  const words = `${counted(alerts, "alert")} not delivered by ${destination}: ${error ?? "waiting"}. Latest: ${text}`;
  return element("strong", "undelivered", words);
}

function notes(fleet) {
  return [
    fleet.trouble,
    ...fleet.undelivered.map(undelivered),
    fleet.refused && `Last left out: ${fleet.refused.place}: ${fleet.refused.cause}.`,
    ...fleet.notes,
  ].filter((text) => text);
}

function draw(fleet) {
  const { accepted = 0, ...others } = fleet.counts;
  const leftOut = Object.entries(others).filter(([, count]) => count);
  const words = leftOut.map(([fate, count]) => ` · ${count.toLocaleString("en")} ${fate}`).join("");
  const sentence = answer(fleet);
  if (byId("answer").textContent !== sentence) byId("answer").textContent = sentence;
  document.title = `${fleet.states.alarm ? `(${fleet.states.alarm}) ` : ""}Fleet · Runout`;
  byId("source").textContent = `${fleet.source} · ${counted(accepted, "reading")}${words}`;
  byId("notes").replaceChildren(...notes(fleet).map((text) => element("li", "", text)));
  byId("meaning").textContent = fleet.meaning;
  byId("machines").replaceChildren(...fleet.machines.map((machine) => machineRow(machine, fleet)));
  const hidden = fleet.found - fleet.machines.length;
  byId("more").textContent = hidden ? `And ${counted(hidden, "less pressing machine")}.` : "";
  const alerts = fleet.alerts.map(alertItem);
  byId("alerts").replaceChildren(...(alerts.length ? alerts : [element("li", "soft", "None so far.")]));
}

async function refresh() {
  try {
    const query = new URLSearchParams({ search: byId("search").value });
    const response = await fetch(`fleet.json?${query}`, { signal: AbortSignal.timeout(5 * EVERY_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const fleet = await response.json();
    // Redrawing would undo what the reader has selected to copy.
    if (getSelection().isCollapsed || document.activeElement === byId("search")) draw(fleet);
    answeredAt = new Date();
    byId("stale").hidden = true;
  } catch {
    const since = answeredAt ? ` This page is as of ${answeredAt.toLocaleString()}.` : "";
    byId("stale").textContent = `The watch does not answer.${since}`;
    byId("stale").hidden = false;
  }
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, EVERY_MS);
}

byId("search").addEventListener("input", refresh);
keepFresh();
