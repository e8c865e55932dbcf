// What a refit's pages say and ask.
import { h } from "./parts.js";

const earlier = ({ refit }) => h("a", { href: `#${refit.of}` }, refit.title);

export function refitNote(study) {
  if (!study.refit) return null;
  const words = study.state !== "done"
    ? ["Add the newer files, and remove those that they replace. A new model is fitted with the options of ", earlier(study), ", and compared with the model of that study."]
    : study.winner === "new"
      ? ["The new model is better than that of ", earlier(study), ". Score with this study from now on."]
      : ["Go on scoring with ", earlier(study), ". The new model is not clearly better, and was not kept."];
  return h("p", { class: "card refit" }, words);
}

// A refit has one question, and asks only for files and how to read them.
export const questionsOf = (study, questions) => (!study.refit || study.state === "done" ? questions : questions
  .filter(({ name }) => name === study.question)
  .map((own) => ({ ...own, fields: own.fields.filter(({ name }) => study.refit.fields.includes(name)) })));
