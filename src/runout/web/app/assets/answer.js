// A finished study: the report, its files, scoring, and how to repeat it.
import { chosen, send } from "./files.js";
import { control } from "./form.js";
import { busy, call, copyButton, counted, fill, follow, h, moment, notes, once, sampleTable } from "./parts.js";

const FILES = { "model.runout": "Model", "report.html": "Report", "study.toml": "Study", "result.json": "Figures" };

const SHOWN_COLUMNS = 8;

function hint(columns, files) {
  if (!columns.length) return `Like ${files.join(", ")}.`;
  return `With the columns ${columns.slice(0, SHOWN_COLUMNS).join(", ")}${columns.length > SHOWN_COLUMNS ? " and so on" : ""}.`;
}

function scoring(study, { fields, scoring: extras }, download) {
  const path = `studies/${study.id}`;
  const [job, batches, options] = [h("div"), h("div"), {}];
  const pickers = fields.filter(({ name }) => name in study.scoring).map((field) => ({
    field, input: h("input", { type: "file", multiple: true, id: `new-${field.name}`, onchange: () => job.querySelector(".error")?.remove() }),
  }));
  const batch = ({ made, files, path: file, sample, findings }, place) => h("details", { class: "card", open: place === 0 },
    h("summary", {}, h("strong", {}, files.join(", ")), h("span", { class: "soft" }, `${counted(sample.height, "row")} · ${moment(made)}`)),
    sampleTable("First scores", sample), notes(findings), h("p", { class: "buttons" }, download(file, "Download the scores")));
  const finish = async (now) => {
    const waited = Boolean(now.progress);
    if (waited) now = await follow(now, job);
    fill(job, now.error && h("p", { class: "error", role: "alert", tabindex: -1 }, now.error.message));
    fill(batches, (now.batches ?? []).map(batch));
    if (waited) (job.firstChild ?? batches.querySelector("summary"))?.focus();
  };
  const score = once(async () => {
    job.querySelector(".error")?.remove();
    await finish(await busy("Adding files…", async () => {
      await call("DELETE", `${path}/new`);
      for (const { field, input } of pickers) await send(`${path}/new/${field.name}`, chosen(input));
      return call("POST", `${path}/score`, options);
    }));
  });
  const onsubmit = (event) => (event.preventDefault(), score());
  setTimeout(() => finish(study));
  const picker = ({ field, input }) => h("div", { class: "field" },
    h("div", {}, h("label", { for: input.id }, pickers.length > 1 ? field.label : "New data")), input,
    h("p", { class: "soft" }, hint(study.scoring[field.name], study.options[field.name])));
  const extra = (field) => h("div", { class: "field" }, h("div", {}, h("label", { for: `field-${field.name}` }, field.label)),
    control(field, null, [], (value) => (options[field.name] = value)), h("p", { class: "soft" }, field.help));
  const own = study.story ? study.inputs.filter(({ files }) => files === 1) : [];
  return [
    h("h2", {}, "Score new data"),
    own.length > 0 && h("p", { class: "buttons" }, h("span", { class: "soft" }, "The example's files, to try it with:"),
      own.map(({ name }) => download(`inputs/${encodeURIComponent(name)}`, name))),
    h("form", { class: "card", onsubmit }, h("div", { class: "fields" }, pickers.map(picker)),
      h("details", {}, h("summary", {}, "More options"), h("fieldset", {}, h("div", { class: "fields" }, extras.map(extra)))),
      h("p", { class: "buttons" }, h("button", { type: "submit", class: "primary" }, "Score"))),
    job, batches,
  ];
}

function snippet(title, text) {
  const onclick = async (event) => {
    await navigator.clipboard.writeText(text);
    event.target.textContent = "Copied";
    setTimeout(() => (event.target.textContent = "Copy"), 2000);
  };
  return h("div", { class: "snippet" }, h("h3", {}, title),
    h("button", { type: "button", class: "quiet", "aria-label": `Copy the ${title}`, onclick }, "Copy"),
    h("pre", {}, h("code", {}, text)));
}

export function answerPage(study, questions) {
  const results = `studies/${study.id}/results`;
  const download = (name, text) => h("a", { class: "button", href: `${results}/${name}?download=1`, download: true }, text);
  const known = Object.keys(FILES).filter((name) => study.results.includes(name));
  const ordered = [...known, ...study.results.filter((name) => !known.includes(name))];
  return [
    h("p", { class: "buttons" },
      h("a", { class: "button", href: `${results}/report.html`, target: "_blank" }, "Open the report in a tab"),
      study.results.filter((name) => /^report_.*\.html$/.test(name)).map((name) =>
        h("a", { class: "button", href: `${results}/${encodeURIComponent(name)}`, target: "_blank" }, `Report of ${name.slice(7, -5)}`)),
      study.can_refit && copyButton("Refit with newer data", `studies/${study.id}/refit`),
      copyButton("Change and run again", "studies", { like: study.id })),
    h("iframe", { title: "Report", src: `${results}/report.html` }),
    h("h2", {}, "Download"),
    h("p", { class: "buttons" }, ordered.map((name) => download(name, FILES[name] ? `${FILES[name]} (${name})` : name))),
    Object.keys(study.scoring).length > 0 && scoring(study, questions.find(({ name }) => name === study.question), download),
    h("h2", {}, "Repeat it"),
    h("div", { class: "card" }, h("p", {}, "In the folder ", h("code", {}, study.folder), ":"),
      snippet("command", study.command), snippet("Python", study.python)),
  ];
}
