// A study before it has an answer: its data, its question and the form.
import { dropZone, upload, uploadNotices } from "./files.js";
import { questionForm } from "./form.js";
import { busy, call, fill, h, once } from "./parts.js";
import { inputCard } from "./previews.js";
import { pointingAt } from "./rows.js";
import { Draft } from "./saving.js";

export function draftPage(study, questions, reload) {
  const path = `studies/${study.id}`;
  const [notices, cards, form, outcome] = [h("div"), h("div", { class: "inputs" }), h("div"), h("div")];
  const draft = new Draft(study, () => zone.isConnected && reload());
  let { question, options, error } = study;
  let [columns, suggested, timer] = [[], new Set(), 0];
  const fields = () => questions.find(({ name }) => name === question)?.fields ?? [];
  const sources = () => fields().filter(({ control }) => control === "files").map(({ name }) => name);
  const previewOf = {};
  const pointing = pointingAt(path, () => ({ question, options, fields: fields(), columns, previews: previewOf }), redrawForm);

  // Shows the study as the workbench has it, which an upload or another tab may have changed.
  async function catchUp() {
    study = draft.study;
    if (!zone.isConnected) return;
    fill(document.querySelector("h1"), study.shown_title);
    if (!study.story) document.querySelector(".story")?.remove();
    drawNotices();
    await (ready = drawInputs());
    pointing.forget();
    redrawForm();
  }
  const drawNotices = () => fill(notices, uploadNotices(study, () => draft.refresh().then(catchUp)));
  const save = async () => {
    clearTimeout(timer);
    const isChangedElsewhere = await draft.save();
    if (isChangedElsewhere) await catchUp();
    return isChangedElsewhere;
  };
  // A refusal is about the study as it was run, and may not hold after any change.
  function forgetError() {
    error = null;
    fill(outcome);
    form.querySelector("#fault")?.remove();
    for (const entry of form.querySelectorAll("[aria-invalid]")) {
      entry.removeAttribute("aria-invalid");
      entry.setAttribute("aria-describedby", entry.id.replace("field-", "help-"));
    }
  }
  const changed = (field) => {
    forgetError();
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
  const moved = () => (forgetError(), redrawForm(), reread());

  function redrawForm() {
    const [{ id, selectionStart }, isOpen] = [document.activeElement, form.querySelector("details")?.open];
    drawForm();
    if (isOpen) form.querySelector("details").open = true;
    const entry = document.getElementById(id);
    const fold = entry?.closest("details"); // a field that was emptied goes back under "More options"
    const isFolded = fold && !fold.open;
    if (isFolded) fold.open = true;
    entry?.focus({ preventScroll: !isFolded });
    if (selectionStart != null) entry?.setSelectionRange(selectionStart, selectionStart);
  }

  function drawForm() {
    pointing.begin();
    fill(form, question
      ? questionForm({ fields: fields(), inputs: study.inputs, columns: pointing.columns(), pointing, options, suggested, error, changed, moved })
      : h("p", { class: "soft" }, "Choose a question first."));
    pointing.refresh();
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
      return (previewOf[name] = preview);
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
        options[name] = [...(options[name] ?? []), ...value.filter((file) => newFiles.includes(file) && !hasRole(file))];
      } else if (!(name in options) || suggested.has(name)) {
        options[name] = value;
        suggested.add(name);
      }
    }
    await save();
    redrawForm();
  }

  const names = () => study.inputs.map(({ name }) => name);
  const hasRole = (file) => sources().some((source) => options[source]?.includes(file));
  // One at a time: a file that is being removed must not be previewed or given a role.
  let changing = Promise.resolve();
  const changeInputs = (change) => (changing = Promise.allSettled([changing, ready]).then(() => applyChange(change)));
  const applyChange = async (change) => {
    const earlier = names();
    await save();
    await change().finally(async () => {
      forgetError();
      await draft.refresh();
      await catchUp();
    });
    if (question) await takeSuggestions(names().filter((name) => !earlier.includes(name)));
  };
  const addFiles = (files) => busy("Adding files…", () => changeInputs(() => upload(path, files)));
  const removeInput = (name) => busy("Removing…", async () => {
    zone.querySelector("button").focus();
    await changeInputs(() => call("DELETE", `${path}/inputs/${encodeURIComponent(name)}`));
  });

  let wanted = question;
  const choose = (name) => busy("Suggesting roles…", async () => {
    const reading = fields().filter((field) => field.group === "reading" && options[field.name]);
    const carried = Object.fromEntries(reading.map((field) => [field.name, options[field.name]]));
    wanted = name;
    forgetError();
    fill(form);
    const seen = await draft.turnTo(name);
    [question, options, suggested] = [name, draft.options, new Set()];
    if (!seen) Object.assign(options, carried, { ...options });
    await ready;
    if (name === wanted) await takeSuggestions(names().filter((file) => !seen?.includes(file)));
  });

  let choosing = Promise.resolve();
  const start = once(() => busy("Starting…", async () => {
    await Promise.allSettled([choosing, changing]);
    if (await save()) {
      error = { message: "This study was changed in another tab. Check the form, and press Run again." };
    } else {
      const started = await call("POST", `${path}/run`);
      if (started.state !== "draft") return reload();
      error = started.error;
    }
    drawForm();
    focusOnError();
  }));
  function run(event) {
    event.preventDefault();
    const unfinished = form.querySelector("select:invalid, input:invalid");
    unfinished?.closest("details")?.setAttribute("open", "");
    return unfinished ? unfinished.reportValidity() : start();
  }
  // The count of rows may move the button between press and release.
  const onpointerdown = (event) => event.target.setPointerCapture(event.pointerId);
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
  drawNotices();
  const whileShown = (kind, act) => addEventListener(kind, function listener() {
    return zone.isConnected ? act() : removeEventListener(kind, listener);
  });
  whileShown("focus", async () => (await draft.refresh()) && catchUp());
  // Firefox may drop a request that is sent as late as pagehide.
  for (const kind of ["beforeunload", "pagehide"]) whileShown(kind, () => draft.saveNow());
  whileShown("hashchange", () => (clearTimeout(timer), draft.saveNow()));
  return [
    h("h2", {}, "1. Your data"), notices, cards, zone,
    h("form", { onsubmit: run, novalidate: true },
      h("h2", { id: "ask" }, "2. Your question"),
      h("div", { class: "tiles", role: "radiogroup", "aria-labelledby": "ask" }, questions.map(option)),
      h("h2", {}, study.refit ? "3. Confirm what each file holds" : "3. Confirm the roles and enter your costs"), outcome, form,
      h("p", { class: "buttons" }, h("button", { type: "submit", class: "primary", onpointerdown }, "Run"))),
  ];
}
