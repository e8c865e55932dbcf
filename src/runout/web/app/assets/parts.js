// What every page uses. Text only ever enters the page as text nodes.

export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === ""));
}

export async function call(method, path, body, keepalive = false) {
  const raw = body instanceof Blob;
  const response = await fetch(path, {
    method, keepalive,
    body: raw ? body : JSON.stringify(body),
    headers: raw ? {} : { "content-type": "application/json" },
  }).catch(() => {
    throw new Error("The workbench does not answer. Start 'runout app' again and reload this page.");
  });
  const answer = await response.json().catch(() => ({ detail: "This is a fault in Runout. Its window has the details." }));
  if (!response.ok) throw new Error(answer.detail[0]?.msg ?? answer.detail);
  if (method !== "GET") document.getElementById("trouble").textContent = "";
  return answer;
}

// An action that is ignored while it is still under way.
export function once(action) {
  let isUnderWay = false;
  return async (...given) => {
    if (isUnderWay) return;
    isUnderWay = true;
    await action(...given).finally(() => (isUnderWay = false));
  };
}

export function say(text) {
  document.getElementById("status").textContent = text;
}

export async function busy(text, work) {
  document.getElementById("trouble").textContent = "";
  say(text);
  try {
    return await work();
  } finally {
    say("");
  }
}

// Asks for a copy of a study, and opens it.
export const copyButton = (text, path, body) =>
  h("button", { type: "button", onclick: once(() => busy("Copying…", async () => (location.hash = (await call("POST", path, body)).id))) }, text);

export const figure = (value) => (value == null ? "" : String(Number(Number(value).toPrecision(5))));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const moment = (stamp) => new Date(stamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const badge = (text) => h("span", { class: `badge ${text.replace(" ", "-")}` }, text);

export function table(label, columns, rows, numeric = []) {
  const cells = (tag, row) => row.map((cell, place) => h(tag, { class: numeric[place] && "number" }, cell));
  return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label },
    h("table", {}, h("thead", {}, h("tr", {}, cells("th", columns))),
      h("tbody", {}, rows.map((row) => h("tr", {}, cells("td", row))))));
}

export const sampleTable = (label, sample) => table(label, sample.columns, sample.rows, sample.numeric);
export const notes = (lines) => lines.length > 0 && h("ul", { class: "notes" }, lines.map((line) => h("li", {}, line)));

// Shows a job's progress in `holder` until it ends, and returns the study as it then is.
export async function follow(study, holder) {
  const path = `studies/${study.id}`;
  const stage = h("strong", { role: "status", tabindex: -1 });
  const [bar, clock] = [h("progress", { "aria-label": "Progress" }), h("span", { class: "soft" })];
  const cancel = h("button", { type: "button", onclick: () => call("POST", `${path}/cancel`) }, "Cancel");
  fill(holder, h("div", { class: "card running" }, stage, bar, clock, cancel));
  stage.focus(); // not Cancel, which Space would press
  while (study.progress && holder.isConnected) {
    const { done, total, seconds } = study.progress;
    if (stage.textContent !== study.progress.stage) stage.textContent = study.progress.stage;
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
    clock.textContent = `${seconds} s`;
    await new Promise((resolve) => setTimeout(resolve, 250));
    study = await call("GET", path);
  }
  return study;
}
