// Draws fleet.json every two seconds.
import { drawAlerts, drawOpenAlert, drawReview, workAlerts } from "./alerts.js";
import { badge, byId, counted, element, fetched, figures, shape, show, stamp } from "./nodes.js";

const EVERY_MS = 2000;
let answeredAt = null;
let alertsShown = 8;
let asked = 0;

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
  return shape("svg", { viewBox: "0 0 130 32", "aria-hidden": true }, shape("path", { d: steps.join("") }));
}

function machineRow(machine, fleet) {
  const hasEased = machine.state === "alarm" && !machine.scores.alarm;
  const badges = machine.states.map((state) => badge(state, hasEased && state === "alarm" ? "alarm, easing" : state));
  const row = element(
    "tr",
    machine.state,
    element("td", "name", machine.name),
    element("td", "", ...badges),
    element("td", "value", ...value(machine, fleet)),
    element("td", "", trail(machine.trail)),
    element("td", "why", ...machine.reasons.map((reason) => element("div", "", reason))),
    element(
      "td",
      "soft",
      element("div", "", stamp(machine.scores.time)),
      !machine.states.includes("silent") && element("div", "", ago(machine.seconds_since_heard)),
    ),
  );
  row.dataset.key = machine.name;
  return row;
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
  document.title = `${fleet.states.alarm ? `(${fleet.states.alarm}) ` : ""}Fleet · Runout`;
  show("answer", answer(fleet));
  show("source", fleet.source, ` · ${counted(accepted, "reading")}${words}`);
  show("notes", ...notes(fleet).map((text) => element("li", "", text)));
  show("meaning", fleet.meaning);
  show("machines", ...fleet.machines.map((machine) => machineRow(machine, fleet)));
  const hidden = fleet.found - fleet.machines.length;
  show("more", hidden && `And ${counted(hidden, "less pressing machine")}.`);
  drawAlerts(fleet);
  drawReview(fleet.review);
}

async function refresh() {
  const turn = ++asked;
  let trouble = "";
  try {
    const query = new URLSearchParams({ search: byId("search").value, alerts: alertsShown });
    const fleet = await (await fetched(`fleet.json?${query}`)).json();
    if (turn !== asked) return; // a later answer is on its way
    draw(fleet);
    await drawOpenAlert(fleet);
    answeredAt = new Date();
  } catch {
    trouble = `The watch does not answer.${answeredAt ? ` This page is as of ${answeredAt.toLocaleString()}.` : ""}`;
  }
  show("stale", trouble);
  show("alert-stale", trouble);
  byId("stale").hidden = !trouble;
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, EVERY_MS);
}

byId("search").addEventListener("input", refresh);
byId("more-alerts").addEventListener("click", () => {
  alertsShown += 50;
  refresh();
});
workAlerts(refresh);
keepFresh();
