// The list of alerts, the dialog in which one is worked, and the review of all.
import { badge, byId, counted, element, fetched, figures, shape, show, stamp } from "./nodes.js";

const SHIFT_MS = 8 * 3600_000; // the time to shelve for, unless another is chosen
const local = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const joined = (...parts) => parts.filter((part) => part).join(" · ");
let openId = null;

function facts(alert) {
  const done = [
    alert.judgement && `closed as ${alert.judgement}`,
    !alert.judgement && alert.acknowledged_at && "acknowledged",
    alert.shelved_until && `shelved until ${local(alert.shelved_until)}`,
    alert.comments && counted(alert.comments, "comment"),
  ];
  const times = joined(
    alert.time !== null && `Reading: ${stamp(alert.time)}`,
    `Logged: ${local(alert.logged_at)}`,
    alert.closed_at && `Over: ${local(alert.closed_at)}`,
  );
  return [
    element("div", "why", (alert.closed_at ? alert.reasons : alert.latest_reasons).join("; ")),
    element("div", "soft", times),
    element("div", "", ...done.map((words) => words && badge("done", words))),
  ];
}

const words = (alert) => (alert.closed_at ? alert.text : alert.latest_text);

function alertItem(alert) {
  const isNew = !(alert.closed_at ?? alert.judgement ?? alert.acknowledged_at ?? alert.shelved_until);
  const button = (label, value) => Object.assign(element("button", "", label), { value });
  const item = element(
    "li",
    "",
    badge(alert.closed_at ? "over" : alert.kind),
    element("div", "", element("div", isNew ? "name" : "", words(alert)), ...facts(alert)),
    element("div", "", button("Details", "details"), isNew && button("Acknowledge", "acknowledge")),
  );
  item.dataset.key = alert.id;
  return item;
}

export function drawAlerts({ alerts, alert_counts: { found, open, unacknowledged, shelved } }) {
  const counts = joined(`${open} open`, `${unacknowledged} not acknowledged`, shelved && `${shelved} shelved`);
  show("alert-counts", found ? `${counts} · ${found} in all.` : "None so far.");
  show("alerts", ...alerts.map(alertItem));
  const openLeft = Math.max(open - alerts.length, 0);
  show("more-alerts", `Show more: ${found - alerts.length} not shown`, openLeft && `, ${openLeft} of them open`);
  byId("more-alerts").hidden = found <= alerts.length;
}

function chart({ name, values, low, high }, { times, time: start }) {
  const known = [...values, ...low, ...high].filter((level) => level !== null);
  if (!known.length) return null;
  const [bottom, top] = [Math.min(...known), Math.max(...known)];
  const along = (time) => (typeof time === "string" ? Date.parse(time.slice(0, 19) + "Z") : time);
  const x = (time) => (100 * (along(time) - along(times[0]))) / (along(times.at(-1)) - along(times[0]) || 1);
  const point = (k, level) => `${x(times[k])} ${96 - (92 * (level - bottom)) / (top - bottom || 1)}`;
  const has = (levels, k) => (levels[k] ?? null) !== null;
  const line = values.map((level, k) => (has(values, k) ? `${has(values, k - 1) ? "L" : "M"}${point(k, level)}h0` : ""));
  const band = low.map((_, k) => {
    if (!has(low, k)) return "";
    const j = has(low, k - 1) ? k - 1 : k;
    return `M${point(j, low[j])} ${point(k, low[k])} ${point(k, high[k] ?? top)} ${point(j, high[j] ?? top)}z`;
  });
  const digits = Math.min(3 + Math.log10(Math.max(Math.abs(top) / (top - bottom), 1) || 1), 8);
  const level = (value) => value.toLocaleString("en", { maximumSignificantDigits: Math.floor(digits) });
  const ends = (kind, ...labels) => element("div", `${kind} soft`, ...labels.map((text) => element("span", "", text)));
  return element(
    "figure",
    "",
    element("figcaption", "name", name),
    ends("levels", level(top), level(bottom)),
    shape(
      "svg",
      { viewBox: "-1 0 102 100", preserveAspectRatio: "none", role: "img", "aria-label": `Trend of ${name}` },
      shape("path", { class: "band", d: band.join("") }),
      shape("path", { class: "start", d: `M${x(start)} 0v100` }),
      shape("path", { class: "line", d: line.join("") }),
    ),
    ends("times", stamp(times[0]), stamp(times.at(-1))),
  );
}

function historyItem({ acted_at, action, person, until, comment }) {
  const heading = joined(local(acted_at), person, until ? `shelve until ${local(until)}` : action);
  return element("li", "", element("div", "soft", heading), comment);
}

function normalWords({ learned, shifts }) {
  const signed = new Intl.NumberFormat("en", { maximumSignificantDigits: 2, signDisplay: "always" });
  const moved = Object.entries(shifts).filter(([, size]) => size);
  const progress = learned < 1 ? `${Math.floor(100 * learned)}% learned` : "learned";
  return joined(`New normal: ${progress}`, ...moved.map(([name, size]) => `${name} ${signed.format(size)}`));
}

export async function drawOpenAlert(fleet) {
  if (!openId) return;
  const alert = await (await fetched(`alerts/${openId}`)).json();
  if (alert.id !== openId) return;
  const legend = "The line is the readings, the shade the expected band, and the dashes the start of the alert.";
  show("alert-title", words(alert));
  show(
    "alert-details",
    ...facts(alert),
    element("div", "", ...alert.charts.map((curve) => chart(curve, alert))),
    element("p", "soft", alert.charts.length ? legend : "This alert has no trend."),
    element("p", "why", alert.new_normal && normalWords(alert.new_normal)),
    Object.assign(element("ol", "", ...alert.actions.map(historyItem)), { id: "history" }),
  );
  const effect = fleet.normal_shape
    ? "the machine is sound as it is now, and its next readings set its levels."
    : "this is noted for a refit. To restart the model's clock after a repair, add the repair to the maintenance log.";
  show("normal-help", `New normal: ${effect}`);
  const isOffered = { acknowledge: !alert.acknowledged_at, unshelve: alert.shelved_until, reopen: alert.judgement };
  for (const button of byId("work").querySelectorAll("button")) {
    button.hidden = button.value in isOffered && !isOffered[button.value];
    button.ariaPressed = button.value === alert.judgement ? "true" : null;
  }
  byId("judge").hidden = alert.kind !== "alarm";
  if (!byId("alert").open) byId("alert").showModal();
}

export function drawReview(review) {
  byId("review").hidden = !review;
  if (!review) return;
  const days = Object.entries(review.by_day);
  const most = Math.max(1, ...Object.values(review.by_day));
  const bars = days.map(([day, height], x) =>
    shape("rect", { x, y: most - height, width: 0.8, height }, shape("title", {}, `${day}: ${height}`)),
  );
  const verdicts = Object.entries(review.judged);
  const judged = verdicts.reduce((sum, [, count]) => sum + count, 0);
  const faults = review.judged["true fault"];
  const share = judged ? `${faults} of ${judged} true (${Math.round((100 * faults) / judged)}%)` : "None judged yet";
  const nuisances = review.nuisances.map((each) => {
    const counts = [each.false && `${each.false} false`, each.unjudged && `${each.unjudged} not judged`];
    return element("li", "", `${joined(each.machine, each.input)}: ${counts.filter((part) => part).join(", ")}`);
  });
  const part = (title, ...content) => element("div", "", element("strong", "", title), ...content);
  const span = review.days < 1 ? "less than a day" : `the last ${counted(Math.round(review.days), "day")}`;
  const parts = [
    part(
      `${figures.format(review.per_day)} a day`,
      shape("svg", { viewBox: `0 0 ${Math.max(days.length, 7)} ${most}`, preserveAspectRatio: "none" }, ...bars),
      element("p", "soft", `${days[0][0]} to ${days.at(-1)[0]}; at most ${Math.max(...Object.values(review.by_day))} in a day`),
    ),
    part(share, ...[...verdicts, ["not judged", review.alarms - judged]].map((pair) => element("p", "", pair.join(": ")))),
    part("Worst nuisances", nuisances.length ? element("ol", "", ...nuisances) : "None."),
  ];
  show("review", element("h2", "", `${counted(review.alarms, "alarm")} in ${span}`), element("div", "", ...parts));
}

async function send(id, body) {
  const headers = { "Content-Type": "application/json" };
  const person = (localStorage.person = byId("person").value);
  await fetched(`alerts/${id}`, { method: "POST", headers, body: JSON.stringify({ ...body, person }) });
}

function open(id) {
  const later = new Date(Date.now() + SHIFT_MS - 60_000 * new Date().getTimezoneOffset());
  byId("until").value = later.toISOString().slice(0, 16);
  byId("comment").value = "";
  show("refusal");
  openId = id;
}

export function workAlerts(refresh) {
  const refuse = (error) => show("refusal", `Not saved. ${error.name === "Error" ? error.message : "The watch does not answer."}`);
  byId("person").value = localStorage.person ?? "";
  byId("alert").addEventListener("close", () => (openId = null));
  byId("alerts").addEventListener("click", async ({ target }) => {
    if (!target.value) return;
    const id = target.closest("li").dataset.key;
    if (target.value === "details") open(id);
    else await send(id, { action: target.value }).catch((error) => (open(id), refuse(error)));
    refresh();
  });
  byId("work").addEventListener("click", async ({ target }) => {
    if (!target.matches("button")) return;
    const until = target.value === "shelve" ? new Date(byId("until").value) : null;
    try {
      await send(openId, { action: target.value, comment: byId("comment").value, until });
      byId("comment").value = "";
      show("refusal");
    } catch (error) {
      refuse(error);
    }
    refresh();
  });
}
