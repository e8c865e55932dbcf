// The first page: start a study, or open an earlier one.
import { dropZone, upload } from "./files.js";
import { badge, busy, call, h, moment, once } from "./parts.js";

// It waits for the change of page, which would otherwise clear the message of a failed upload.
const open = ({ id }) => new Promise((resolve) => {
  addEventListener("hashchange", resolve, { once: true });
  location.hash = id;
});

export async function homePage(questions) {
  const studies = await call("GET", "studies");
  const begin = once((text, start, files) => busy(text, async () => {
    const study = await call("POST", "studies", start);
    await Promise.resolve(files && upload(`studies/${study.id}`, files)).finally(() => open(study));
  }));
  const example = ({ name, text }) =>
    h("button", { type: "button", class: "tile", onclick: () => begin("Simulating…", { example: name }) },
      h("span", { class: "soft" }, name), text);
  const line = (study) =>
    h("li", {},
      h("a", { href: `#${study.id}` }, study.shown_title),
      badge(study.verdict ?? study.state),
      h("span", { class: "soft when" }, moment(study.made)),
      h("p", { class: "soft" }, study.answer ?? questions.find(({ name }) => name === study.question)?.text));
  return [
    h("h1", { tabindex: -1 }, "What do your files say?"),
    dropZone((files) => files.length && begin("Adding files…", {}, files)),
    studies.length > 0 && [h("h2", {}, "Your studies"), h("ul", { class: "card studies" }, studies.map(line))],
    h("h2", {}, "Try an example, on simulated data"),
    h("div", { class: "tiles" }, questions.filter((question) => question.example).map(example)),
  ];
}
