// Text inside drawings.

const INK = "#1b2430";
const SOFT = "#566170";
const CHARACTER_WIDTH = 6.6;
const LINE_HEIGHT = 15;

// Plotly reads tags, %{templates} and $maths$ in its labels; entities are shown as text.
const asText = (text) => text.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

// Breaks a label into at most `most` lines, by default enough for a name of 160 characters. The end
// of a name often tells it from its neighbours, so a label that is still too long loses its middle.
function wrap(label, width, most = Math.ceil(240 / width)) {
  const lines = label.match(new RegExp(`.{1,${width}}$|.{1,${width}}[\\s_/-]|.{${width}}`, "gsu")) ?? [];
  if (lines.length <= most) return lines;
  return [...lines.slice(0, most - 1), "…" + [...label].slice(1 - width).join("")];
}

const RULER = document.createElement("canvas").getContext("2d");

// As `wrap`, for a width in pixels: capitals and some scripts are wider than the usual character.
function wrapToWidth(label, width, font = "12px") {
  RULER.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  let length = Math.max(Math.floor(width / 5), 1);
  while (length > 1 && wrap(label, length).some((line) => RULER.measureText(line.trim()).width > width)) length--;
  return wrap(label, length);
}

const asLabel = (lines) => lines.map((line) => asText(line.trim())).join("<br>");

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}
