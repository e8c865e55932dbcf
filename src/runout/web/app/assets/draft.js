// A study before it has an answer: its data, its question and the form.
import { dropZone, send } from "./files.js";
import { questionForm } from "./form.js";
import { busy, call, fill, h } from "./parts.js";
import { inputCard } from "./previews.js";

export function draftPage(study, questions, reload) {
  const path = `studies/${study.id}`;
  const [cards, form, outcome] = [h("div", { class: "inputs" }), h("div"), h("div")];
  let { question, options, error } = study;
  let [columns, suggested, saving, timer] = [[], new Set(), Promise.resolve(), 0];
  const fields = () => questions.find(({ name }) => name === question)?.fields ?? [];
  const sources = () => fields().filter(({ control }) => control === "files").map(({ name }) => name);

  // Saves run one after another, so that the last change is the one that stays.
  const save = () => {
    clearTimeout(timer);
    const changes = question ? { question, options } : { options };
    return (saving = saving.catch(() => {}).then(() => call("PATCH", path, changes).catch(async (refusal) => {
      if ((await call("GET", path)).state !== "draft") reload(); // it was run from another tab
      throw refusal;
    })));
  };
  const changed = (field) => {
    clearTimeout(timer);
    timer = setTimeout(() => (field.group === "reading" ? reread() : save()), 400);
  };
  // Another sheet, or another part for a file, may bring other columns and fields.
  async function reread() {
    const earlier = String(columns);
    await save();
    await (ready = drawInputs());
    if (String(columns) !== earlier) redrawForm();
  }
  const moved = () => (redrawForm(), reread());

  function redrawForm() {
    const [{ id, selectionStart }, isOpen] = [document.activeElement, form.querySelector("details")?.open];
    drawForm();
    if (isOpen) form.querySelector("details").open = true;
    const entry = document.getElementById(id);
    entry?.focus();
    if (selectionStart != null) entry?.setSelectionRange(selectionStart, selectionStart);
  }

  function drawForm() {
    fill(form, question
      ? questionForm({ fields: fields(), inputs: study.inputs, columns, options, suggested, error, changed, moved })
      : h("p", { class: "soft" }, "Choose a question first."));
    fill(outcome, error && !form.querySelector("#fault") && h("div", { class: "error", role: "alert", tabindex: -1 },
      error.message,
      error.details && h("details", {}, h("summary", {}, "Details for a bug report"), h("pre", {}, error.details))));
  }

  async function drawInputs() {
    const opened = [...cards.querySelectorAll("details")].map(({ open }) => open);
    const shown = study.inputs.map((input, place) => inputCard(input, {
      open: opened.length === study.inputs.length ? opened[place] : place === 0 && study.inputs.length < 3,
      remove: () => removeInput(input.name),
    }));
    const isRedrawn = opened.length === shown.length; // then the old cards stay meanwhile, and nothing jumps
    if (!isRedrawn) fill(cards, shown.map(({ card }) => card));
    const previews = await Promise.all(study.inputs.map(async ({ name }, place) => {
      const preview = await call("GET", `${path}/previews/${encodeURIComponent(name)}`).catch(({ message }) => ({ problem: message }));
      shown[place].show(preview);
      return preview;
    }));
    if (isRedrawn) fill(cards, shown.map(({ card }) => card));
    const named = ({ grades = [], variables = [] }) => [...grades.map(({ name }) => name), ...variables.map(([name]) => name)];
    columns = [...new Set(previews.flatMap(named))];
  }

  // Suggestions fill what is blank; what the user chose stays.
  async function takeSuggestions(newFiles) {
    const asked = question;
    // Without suggestions the form can still be filled in.
    const proposal = await call("GET", `${path}/suggestions/${asked}`).catch(() => ({}));
    if (asked !== question) return;
    for (const [name, value] of Object.entries(proposal)) {
      if (sources().includes(name)) {
        options[name] = [...(options[name] ?? []), ...value.filter((file) => newFiles.includes(file))];
      } else if (!(name in options) || suggested.has(name)) {
        options[name] = value;
        suggested.add(name);
      }
    }
    await save();
    drawForm();
  }

  const names = () => study.inputs.map(({ name }) => name);
  const addFiles = (files) => busy("Adding files…", async () => {
    const earlier = names();
    await send(`${path}/inputs`, files, earlier).finally(async () => {
      study = await call("GET", path);
      await (ready = drawInputs());
    });
    if (question) await takeSuggestions(names().filter((name) => !earlier.includes(name)));
  });

  async function removeInput(name) {
    for (const source of sources()) options[source] = options[source]?.filter((other) => other !== name);
    await save();
    study = await call("DELETE", `${path}/inputs/${encodeURIComponent(name)}`);
    zone.querySelector("button").focus();
    await (ready = drawInputs());
    drawForm();
  }

  const drafts = new Map(); // what was entered for other questions, should the user return to one
  const choose = (name) => busy("Suggesting roles…", async () => {
    drafts.set(question, [options, suggested]);
    const reading = fields().filter((field) => field.group === "reading" && options[field.name]);
    [question, error] = [name, null];
    [options, suggested] = drafts.get(name) ?? [Object.fromEntries(reading.map((field) => [field.name, options[field.name]])), new Set()];
    fill(form);
    await ready;
    if (name === question) await takeSuggestions(names().filter((file) => !sources().some((source) => options[source]?.includes(file))));
  });

  let choosing = Promise.resolve();
  const run = (event) => {
    event.preventDefault();
    return busy("Starting…", async () => {
      await choosing.catch(() => {});
      await save();
      const started = await call("POST", `${path}/run`);
      if (started.state !== "draft") return reload();
      error = started.error;
      drawForm();
      focusOnError();
    });
  };
  const focusOnError = () => (form.querySelector("[aria-invalid]") ?? outcome.firstChild)?.focus();

  const zone = dropZone(addFiles);
  const option = ({ name, text }) => h("label", { class: "tile" },
    h("input", { type: "radio", name: "question", value: name, checked: name === question, onchange: () => (choosing = choose(name)) }),
    text);
  let ready = drawInputs();
  ready.then(() => {
    if (question && !form.firstChild) drawForm();
    if (error) focusOnError();
  });
  if (!question) drawForm();
  return [
    h("h2", {}, "1. Your data"), cards, zone,
    h("form", { onsubmit: run, novalidate: true },
      h("h2", { id: "ask" }, "2. Your question"),
      h("div", { class: "tiles", role: "radiogroup", "aria-labelledby": "ask" }, questions.map(option)),
      h("h2", {}, "3. Confirm the roles and enter your costs"), outcome, form,
      h("p", { class: "buttons" }, h("button", { type: "submit", class: "primary" }, "Run"))),
  ];
}
