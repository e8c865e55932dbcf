// Turns a chart's data into Plotly's traces and layout.

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
const SHADES = [[0, "#0072b2"], [0.5, "#cc79a7"], [1, "#d55e00"]];

const isBar = (series) => series.kind.endsWith("bars");

function band(series, shared) {
  const known = series.x.map((_, i) => i).filter((i) => series.lower[i] !== null && series.upper[i] !== null);
  const back = [...known].reverse();
  return {
    ...shared,
    x: [...known, ...back].map((i) => series.x[i]),
    y: [...known.map((i) => series.upper[i]), ...back.map((i) => series.lower[i])],
    mode: "lines",
    line: { width: 0 },
    fill: "toself",
    fillcolor: series.colour + "2b",
    hoverinfo: "skip",
  };
}

function errorBars(series) {
  const reach = (ends) => ends.map((end, i) => (end === null ? 0 : Math.abs(end - series.y[i])));
  const color = isBar(series) ? INK : series.colour;
  return { array: reach(series.upper), arrayminus: reach(series.lower), color, thickness: 1, width: 3 };
}

// Bars that start where another ends, each with its own words.
function steps(series) {
  return {
    base: series.starts,
    width: 0.7,
    text: series.texts.map(asText),
    textposition: series.inside ? "inside" : "outside",
    constraintext: series.inside ? "both" : "none",
    insidetextanchor: "middle",
    textangle: 0,
    cliponaxis: false,
    marker: { color: series.colour, line: { color: "#fff", width: series.inside ? 1.5 : 0 } },
    hovertext: series.hovers.map((text) => asLabel(wrap(text, 40, 4))),
    hovertemplate: "%{hovertext}<extra></extra>",
  };
}

function traces(chart, hidden) {
  const [along, value] = chart.sideways ? ["y", "x"] : ["x", "y"];
  return chart.series.flatMap((series) => {
    const crowd = chart.series.filter((other) => other.name === series.name).length > 3;
    const shared = { name: asText(series.name), visible: !hidden.has(series.name) };
    const place = chart.axis === "category" ? "%{customdata}" : series.xTrue ? "%{customdata:,.6~g}" : `%{${along}}`;
    const trace = {
      ...shared,
      [along]: series.x,
      [value]: series.y,
      customdata: series.xTrue,
      text: series.yTrue,
      textposition: isBar(series) ? "none" : undefined,
      hovertemplate: `${asLabel(wrap(series.name, 40, 3))}<br>${place}: <b>%{${series.yTrue ? "text" : value}:,.6~g}</b><extra></extra>`,
      marker: { color: series.colour },
    };
    if (chart.axis === "category") trace.customdata = series.x.map((x) => asLabel(wrap(chart.categories[Math.round(x)], 40, 8)));
    if (series.shades) trace.marker = { color: series.shades, colorscale: SHADES, cmin: 0, cmax: 1 };
    if (isBar(series)) {
      Object.assign(trace, { type: "bar", orientation: chart.sideways ? "h" : "v" });
      if (series.starts) Object.assign(trace, steps(series));
    } else if (series.kind === "points" || series.x.length === 1) {
      const many = chart.series.some((other) => other.kind === "points" && other.x.length > 200);
      trace.mode = "markers";
      Object.assign(trace.marker, { size: many ? 4 : 7, opacity: many ? 0.6 : 0.9 });
    } else {
      const dash = series.kind === "dashed" ? "5px,4px" : "solid";
      const width = crowd || series.x.length > 400 ? 1 : 2;
      Object.assign(trace, { mode: "lines", line: { color: series.colour, dash, width }, opacity: crowd ? 0.55 : 1 });
      if (series.lower && !chart.sideways) return [band(series, shared), trace];
    }
    if (series.lower) trace[`error_${value}`] = errorBars(series);
    return [trace];
  });
}

function shape({ axis, ends }) {
  const other = axis === "x" ? "y" : "x";
  const look = ends.length === 2
    ? { type: "rect", fillcolor: "#e69f002e", line: { width: 0 }, layer: "below" }
    : { type: "line", line: { color: SOFT, width: 1, dash: "3px,3px" } };
  return {
    ...look,
    [`${axis}0`]: ends[0],
    [`${axis}1`]: ends.at(-1),
    [`${other}ref`]: "paper",
    [`${other}0`]: 0,
    [`${other}1`]: 1,
  };
}

// Labels of upright marks step down, so that close neighbours do not overprint.
function annotations(marks, raised) {
  let upright = 0;
  return marks.filter((mark) => mark.label).map(({ axis, ends, label }) => {
    const look = { text: asLabel(wrap(label, 32)), showarrow: false, bgcolor: "#ffffffcc", font: { size: 11 } };
    if (axis === "y") return { ...look, xref: "paper", x: 1, xanchor: "right", y: ends.at(-1), yanchor: "bottom" };
    const x = typeof ends[0] === "number" ? (ends[0] + ends.at(-1)) / 2 : ends[0];
    return { ...look, x, yref: "paper", y: 1, yanchor: "bottom", yshift: (raised ? 17 : -17) * (upright++ % 3) };
  });
}

// How many bars stand side by side in the fullest place.
function barsAbreast(chart) {
  const counts = new Map();
  for (const series of chart.series.filter(isBar)) {
    series.x.forEach((x, i) => series.y[i] !== null && counts.set(x, (counts.get(x) ?? 0) + 1));
  }
  return Math.max(1, ...counts.values());
}

// Labels that have no room side by side stand on end, in as many lines as fit.
function categoryLabels({ categories, sideways }, width) {
  const slot = sideways ? 0.44 * width : (width - 60) / categories.length;
  const room = Math.max(Math.floor(slot / CHARACTER_WIDTH) - !sideways, 1);
  const wrapped = (length) => categories.map((label) => wrap(label, length));
  const isLevel = (label) => label.length <= 3 * room && label.split(/[\s_/-]/).every((word) => word.length <= room);
  if (sideways || categories.every(isLevel)) return { labels: categories.map((label) => wrapToWidth(label, slot - 2)), every: 1, rise: 0 };
  const every = Math.ceil(LINE_HEIGHT / slot);
  let length = 18;
  while (length < 160 && wrapped(length).some((lines) => lines.length * (LINE_HEIGHT + 1) > slot * every && lines.length > 1)) length += 6;
  const labels = wrapped(length);
  return { labels, every, rise: CHARACTER_WIDTH * Math.max(...labels.flat().map((line) => line.length)) };
}

function layout(chart, width, height = width < 420 ? 240 : 280) {
  const axis = () => ({
    automargin: true,
    gridcolor: "#eceef1",
    zerolinecolor: "#b9c0c9",
    ticklabelstandoff: 4,
    exponentformat: "SI",
    minexponent: 5,
    separatethousands: true,
  });
  const along = { ...axis(), type: chart.axis === "date" ? "date" : "linear", showgrid: false, zeroline: false };
  const abreast = chart.range ? 1 : barsAbreast(chart);
  const count = chart.categories.length;
  if (count) {
    const { labels, every, rise } = categoryLabels(chart, width);
    along.tickvals = labels.map((_, i) => i).filter((i) => i % every === 0);
    along.ticktext = along.tickvals.map((i) => asLabel(labels[i]));
    along.tickangle = rise ? -90 : 0;
    along.range = chart.sideways ? [count - 0.5, -0.5] : [-0.5, count - 0.5];
    const lines = Math.max(...labels.map((label) => label.length), abreast);
    if (chart.sideways) height = (chart.range ? 70 : 50) + count * Math.max(lines * LINE_HEIGHT + 11, chart.rowHeight ?? 0);
    height += rise;
  }
  const beside = chart.series.flatMap((series) => (series.inside ? [] : series.texts ?? []));
  return {
    width,
    height,
    margin: { l: 8, r: Math.max(14, ...beside.map((text) => text.length * CHARACTER_WIDTH)), t: chart.range ? 38 : 18, b: 26 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: SOFT },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#b9c0c9", font: { color: INK }, align: "left" },
    hovermode: "closest",
    // On a touch screen, dragging must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    showlegend: false,
    barmode: abreast > 1 ? "group" : "overlay",
    bargap: count ? 0.3 : 0.08,
    uniformtext: { mode: "hide", minsize: 11 },
    xaxis: chart.sideways ? { ...axis(), range: chart.range } : { ...along, ...chart.xTicks, showline: true, linecolor: "#b9c0c9" },
    yaxis: chart.sideways ? along : { ...axis(), ...chart.yTicks },
    shapes: chart.marks.map(shape),
    annotations: annotations(chart.marks, chart.range),
  };
}

async function paint(plot, data, look) {
  await Plotly.react(plot, data, look, CONFIG);
  for (const svg of plot.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
  fitMarkLabels(plot);
}

function chartDrawer(plot, chart) {
  return ({ hidden }) => paint(plot, traces(chart, hidden), layout(chart, plot.clientWidth || 600));
}
