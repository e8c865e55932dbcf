// Shows the page that the address names: all studies, or the one after the #.
import { answerPage } from "./answer.js";
import { draftPage } from "./draft.js";
import { homePage } from "./home.js";
import { call, copyButton, fill, follow, h } from "./parts.js";
import { questionsOf, refitNote } from "./refit.js";

const [main, trouble] = [document.querySelector("main"), document.getElementById("trouble")];
const catalogue = call("GET", "questions");

function heading(study) {
  const path = `studies/${study.id}`;
  const title = h("h1", { tabindex: -1 }, study.shown_title);
  const rename = async () => {
    const name = prompt("The study's name", title.textContent);
    if (name !== null) fill(title, (await call("PATCH", path, { title: name.trim() })).shown_title);
  };
  const erase = async () => {
    if (!confirm("Delete this study, with its results and its copies of your files?")) return;
    await call("DELETE", path);
    location.hash = "";
  };
  const button = (text, onclick) => h("button", { type: "button", class: "quiet", onclick }, text);
  return [
    h("div", { class: "heading" }, title, study.state !== "damaged" && button("Rename", rename), button("Delete", erase)),
    study.story && h("p", { class: "story" }, study.story),
    refitNote(study),
  ];
}

function runningPage(study) {
  const holder = h("div");
  setTimeout(() => follow(study, holder).then(() => holder.isConnected && show()));
  return holder;
}

const damagedPage = (study) => [
  h("p", { class: "error" }, study.answer), h("p", {}, "Its files are in ", h("code", {}, study.folder), "."),
  h("p", { class: "buttons" }, copyButton("Start again with its data", "studies", { like: study.id })),
];

async function show() {
  main.inert = true; // the page that is being left takes no more clicks
  const [id, questions] = [location.hash.slice(1), await catalogue];
  // In place of a study that is gone, the list of studies shows.
  const study = id && (await call("GET", `studies/${encodeURIComponent(id)}`).catch(({ message }) => void (trouble.textContent = message)));
  const pages = { draft: draftPage, running: runningPage, done: answerPage, damaged: damagedPage };
  main.inert = false;
  const content = study ? [heading(study), pages[study.state](study, questionsOf(study, questions), show)] : await homePage(questions);
  if (id !== location.hash.slice(1)) return;
  fill(main, content);
  document.title = study ? `${study.shown_title} · Runout` : "Runout";
  main.querySelector("h1").focus();
  scrollTo(0, 0);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  trouble.textContent = event.reason.message;
});
trouble.addEventListener("click", () => (trouble.textContent = ""));
// A file dropped beside the zone would otherwise replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.target.type === "file" || event.preventDefault());
// The second click of a double click would act again, or on whatever has taken the button's place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button, .button")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
addEventListener("hashchange", () => ((trouble.textContent = ""), show()));
show();
