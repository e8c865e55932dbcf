// An input's card: its size, its first rows and the grade of each column.
import { badge, counted, figure, fill, h, notes, sampleTable, table } from "./parts.js";

const KINDS = {
  table: "A table", maps: "Wafer maps", images: "Pictures", signals: "Vibration or sound", model: "A saved model",
  network: "A network or decision model",
};
const GRADES = ["poor", "fair", "good"];
const MOST_GRADES = 300;

const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

function gradeTable(name, grades) {
  const worstFirst = [...grades].sort((a, b) => GRADES.indexOf(a.grade) - GRADES.indexOf(b.grade));
  const rows = worstFirst.slice(0, MOST_GRADES).map((column) => [
    column.name, badge(column.grade), column.holds, `${figure(Math.round(1000 * column.missing) / 10)}%`,
    figure(column.low), figure(column.high), h("span", { class: "prose" }, column.remarks.map(({ text }) => text).join("; ")),
  ]);
  const header = ["Column", "Grade", "Holds", "Missing", "Lowest", "Highest", "Remarks"];
  return [
    table(`Grades of ${name}`, header, rows, [0, 0, 0, 1, 1, 1, 0]),
    grades.length > MOST_GRADES && h("p", { class: "soft" }, `The worst ${MOST_GRADES} columns are shown.`),
  ];
}

export function inputCard(input, { open, remove }) {
  const facts = h("span", { class: "soft" }, "Reading…");
  const [tally, body] = [h("span", { class: "tally" }), h("div")];
  const card = h("div", { class: "card input" },
    h("details", { open }, h("summary", {}, h("strong", {}, input.name), facts, tally), body),
    h("button", { type: "button", class: "quiet", "aria-label": `Remove ${input.file}`, onclick: remove }, input.file === input.name ? "Remove" : "Remove all"));
  const show = ({ kind, problem, sample, grades = [], findings, variables = [] }) => {
    const shape = sample ? `${counted(sample.height, "row")}, ${counted(sample.width, "column")}` : !problem && KINDS[kind];
    fill(facts, [shape, input.files > 1 && counted(input.files, "file"), size(input.bytes)].filter(Boolean).join(" · "));
    fill(tally, [...GRADES].reverse().map((grade) => {
      const count = grades.filter((column) => column.grade === grade).length;
      return count > 0 && h("span", { class: `badge ${grade}` }, `${count} ${grade}`);
    }));
    if (problem) card.firstChild.open = true;
    if (sample) {
      fill(body, sampleTable(`First rows of ${input.name}`, sample), notes(findings), gradeTable(input.name, grades));
    } else if (variables.length) {
      fill(body, table(`Variables of ${input.name}`, ["Variable", "States"], variables.map(([name, states]) => [name, states.join(", ")])));
    } else {
      fill(body, h("p", { class: problem ? "error" : "soft" }, problem ?? "This is read when the study runs."));
    }
  };
  return { card, show };
}
