// A directed graph: on a ring, evenly spaced in height so that labels never collide, or, where
// its nodes have beliefs, as boxes in layers.

const NODE_RADIUS = 5;
const ROW_HEIGHT = 36;
const BOX = { narrowest: 104, widest: 170, gap: 14, drop: 44, pad: 7, bar: 15 };
const SWINGS = [0, -0.4, 0.4, -0.8, 0.8, -1.2, 1.2];
const STOPS = Array.from({ length: 23 }, (_, i) => (i + 1) / 24);

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Down the right side and up the left.
function ring(count, radius, height) {
  const right = Math.ceil(count / 2);
  return Array.from({ length: count }, (_, i) => {
    const [side, row, rows] = i < right ? [1, i, right] : [-1, count - 1 - i, count - right];
    const level = (2 * (row + 0.5)) / rows - 1;
    return { side, x: side * radius * Math.sqrt(1 - 0.85 * level ** 2), y: (level * height) / 2 };
  });
}

// Bends towards the middle, and a little aside so that opposite arcs stay apart.
function arrow(from, to, strength, title) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const aside = 9 / (Math.hypot(dx, dy) || 1);
  const pull = Math.max(0.15, 0.42 - Math.hypot(dx, dy) / 1500);
  const bend = { x: (from.x + to.x) * pull * 0.8 - dy * aside, y: (from.y + to.y) * (pull + 0.06) + dx * aside };
  const angle = Math.atan2(to.y - bend.y, to.x - bend.x);
  const back = (distance, turn = 0) => `${to.x - distance * Math.cos(angle + turn)},${to.y - distance * Math.sin(angle + turn)}`;
  const head = NODE_RADIUS + 10 + 3 * strength;
  const opacity = 0.4 + 0.6 * strength;
  return svgElement("g", { class: "arc" },
    svgElement("title", {}, title),
    svgElement("path", { d: `M${from.x},${from.y} Q${bend.x},${bend.y} ${back(head - 2)}`, "stroke-width": 0.8 + 2.4 * strength, opacity }),
    svgElement("polygon", { points: `${back(NODE_RADIUS + 1)} ${back(head, 0.27)} ${back(head, -0.27)}`, opacity }));
}

function node(name, { side, x, y }, room) {
  const lines = wrapToWidth(name, room);
  const spans = lines.map((line, i) => svgElement("tspan", { x: x + side * 11, y: y + 4 + (i - (lines.length - 1) / 2) * 13 }, line.trim()));
  return svgElement("g", { class: "node", tabindex: 0 },
    svgElement("title", {}, name),
    svgElement("circle", { cx: x, cy: y, r: NODE_RADIUS }),
    svgElement("text", { "text-anchor": side > 0 ? "start" : "end" }, ...spans));
}

function ringLayout(width, { nodes }) {
  const margin = Math.min(0.3 * width, Math.max(...nodes.map((name) => name.length)) * CHARACTER_WIDTH + 22);
  const room = margin - 12;
  const rowHeight = Math.max(ROW_HEIGHT, ...nodes.map((name) => 13 * wrapToWidth(name, room).length + 8));
  const height = Math.max(Math.ceil(nodes.length / 2) * rowHeight, Math.min(0.6 * width, 70 * nodes.length, 340));
  const places = ring(nodes.length, Math.min(width / 2 - margin, 0.65 * height), height);
  const dots = nodes.map((name, i) => node(name, places[i], room));
  return { top: -height / 2, height, dots, link: (from, to, ...rest) => arrow(places[from], places[to], ...rest) };
}

// The lines of a box's name and of each of its states.
const boxLines = (name, { bars }, width) => [
  wrapToWidth(name, width - 12, "600 12px"),
  ...bars.map(([state]) => wrapToWidth(state, width - 44, "11px")),
];

function box(name, { bars, role }, { x, y, width, height }) {
  const worded = (share) => (share > 0 && share < 0.005 ? "<1" : share < 1 && share >= 0.995 ? ">99" : (100 * share).toFixed(0)) + "%";
  const spans = (lines, first) => lines.map((line, i) => svgElement("tspan", { x: 7, y: first + i * BOX.bar }, line.trim()));
  const lines = boxLines(name, { bars }, width);
  const rows = bars.flatMap(([, share], i) => {
    const top = BOX.pad + lines.slice(0, i + 1).flat().length * BOX.bar;
    return [
      svgElement("rect", { class: "share", x: 4, y: top, width: (width - 8) * share, height: lines[i + 1].length * BOX.bar - 2 }),
      svgElement("text", {}, ...spans(lines[i + 1], top + 10.5)),
      svgElement("text", { x: width - 6, y: top + 10.5, "text-anchor": "end" }, worded(share)),
    ];
  });
  return svgElement("g", { class: `box ${role}`, tabindex: 0, transform: `translate(${x - width / 2},${y})` },
    svgElement("title", {}, [name, ...bars.map(([state, share]) => `${state}: ${(100 * share).toFixed(1)}%`)].join("\n")),
    svgElement("rect", { class: "frame", width, height, rx: 5 }),
    svgElement("text", { class: "name" }, ...spans(lines[0], 15)),
    ...rows);
}

const bezier = (t, a, b, c, d) => (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t ** 3 * d;

// From the foot of one box to the top of another; arcs from different sides keep their heads apart.
function drop(from, to, places, strength, title) {
  const lean = Math.tanh((to.x - from.x) / 300);
  const [x0, y0, x1, y1] = [from.x + 0.3 * lean * from.width, from.y + from.height, to.x - 0.42 * lean * to.width, to.y];
  const pull = Math.min((y1 - y0) / 2, 70);
  // It swings aside if less of it then hides behind boxes.
  const between = places.filter(({ y, height }) => y + height > y0 && y < y1 - 8);
  const hidden = (swing) => STOPS.filter((t) => {
    const [x, y] = [bezier(t, x0, x0 + swing, x1 + swing, x1), bezier(t, y0, y0 + pull, y1 - 7 - pull, y1 - 7)];
    return Math.abs(x) > to.reach || between.some((one) => Math.abs(x - one.x) < one.width / 2 + 3 && y > one.y && y < one.y + one.height);
  }).length + Math.abs(swing) / to.width;
  const swing = SWINGS.map((share) => share * to.width).reduce((best, next) => (hidden(next) < hidden(best) ? next : best));
  const opacity = 0.3 + 0.5 * strength;
  return svgElement("g", { class: "arc" },
    svgElement("title", {}, title),
    svgElement("path", { d: `M${x0},${y0} C${x0 + swing},${y0 + pull} ${x1 + swing},${y1 - 7 - pull} ${x1},${y1 - 7}`, "stroke-width": 0.5 + 1.3 * strength, opacity }),
    svgElement("polygon", { points: `${x1},${y1} ${x1 - 4},${y1 - 8} ${x1 + 4},${y1 - 8}`, opacity }));
}

// A layer that is too wide for the page goes on in further rows.
function layeredLayout(width, { nodes, layers, boxes }) {
  const most = Math.min(Math.max(Math.floor(width / (BOX.narrowest + BOX.gap)), 1), Math.max(...layers));
  const boxWidth = Math.min(width / most - BOX.gap, BOX.widest);
  const places = [];
  let y = 2;
  for (const size of layers) {
    for (let left = size, rows = Math.ceil(size / most); rows; rows--) {
      const count = Math.ceil(left / rows);
      const pitch = Math.min(width / count, boxWidth + 5 * BOX.gap);
      const heights = boxes.slice(places.length, places.length + count)
        .map((own, i) => BOX.pad + boxLines(nodes[places.length + i], own, boxWidth).flat().length * BOX.bar + 3);
      places.push(...heights.map((height, i) => ({ x: (i - (count - 1) / 2) * pitch, y, width: boxWidth, height, reach: width / 2 })));
      y += Math.max(...heights) + BOX.drop;
      left -= count;
    }
  }
  const dots = nodes.map((name, i) => box(name, boxes[i], places[i]));
  return { top: 0, height: y - BOX.drop + 2, dots, link: (from, to, ...rest) => drop(places[from], places[to], places, ...rest) };
}

function networkDrawer(plot, data) {
  const { nodes, arcs, cuts } = data;
  return ({ positions: [position = 0] }) => {
    const width = plot.clientWidth || 600;
    const { top, height, dots, link } = (data.layers ? layeredLayout : ringLayout)(width, data);
    const shown = arcs.filter(([, , strength]) => strength >= cuts[position]);
    const arrows = shown.map(([from, to, strength]) => link(from, to, strength, `${nodes[from]} → ${nodes[to]}: ${strength.toFixed(2)}`));
    dots.forEach((dot, i) => {
      const touches = shown.map(([from, to]) => from === i || to === i);
      const single = (on) => () => arrows.forEach((one, j) => one.classList.toggle("faint", on && !touches[j]));
      dot.classList.toggle("alone", !touches.includes(true));
      for (const event of ["pointerenter", "focus"]) dot.addEventListener(event, single(true));
      for (const event of ["pointerleave", "blur"]) dot.addEventListener(event, single(false));
    });
    const viewBox = `${-width / 2} ${top} ${width} ${height}`;
    plot.replaceChildren(svgElement("svg", { class: "network", width, height, viewBox }, ...arrows, ...dots));
  };
}
