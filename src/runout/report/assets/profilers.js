// Drawings that follow their sliders: a prediction with its profiles, and curves with their bands.

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const plain = (series) => ({ axis: "linear", categories: [], marks: [], series });

function padded(values, share = 0.08) {
  const known = values.filter((value) => value !== null);
  const low = known.reduce((a, b) => Math.min(a, b), Infinity);
  const high = known.reduce((a, b) => Math.max(a, b), -Infinity);
  const margin = share * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

function whatIfDrawer(plot, { outputs, labels, numbers, colour }) {
  const isNamed = outputs.length > 1;
  plot.classList.toggle("dials", isNamed);
  const drawers = outputs.map((output) => outputDrawer(plot, { ...output, labels, numbers, colour, isNamed }));
  return (state) => Promise.all(drawers.map((draw) => draw(state)));
}

function outputDrawer(plot, { values, labels, numbers, colour, name, isNamed }) {
  const named = (parent, child) => {
    if (isNamed) parent.append(element("div", "axis", name));
    return parent.appendChild(child);
  };
  const prediction = named(plot.appendChild(element("div", "")), element("output", "prediction"));
  const profiles = [...plot.parentElement.querySelectorAll(".dial")].map((dial) => named(dial, element("div", "profile")));
  const range = padded(values);
  // Enough decimals to show a thousandth of the range.
  const decimals = Math.min(Math.max(3 - Math.round(Math.log10(range[1] - range[0])), 0), 20);
  const worded = new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  const at = (positions) => values[positions.reduce((index, position, i) => index * labels[i].length + position, 0)];
  return ({ positions }) => {
    const now = at(positions);
    prediction.textContent = now === null ? "not known" : worded.format(now);
    return Promise.all(profiles.map((profile, i) => {
      const y = labels[i].map((_, moved) => at(positions.map((position, j) => (j === i ? moved : position))));
      return paintProfile(profile, { name, colour, labels: labels[i], numbers: numbers[i], y, now: positions[i], range });
    }));
  };
}

// A prediction along one input, with the place `now` marked. Numbers are to scale; labels get no line between them.
function paintProfile(profile, { name, colour, labels, numbers, y, now, range }) {
  const x = numbers ?? labels.map((_, position) => position);
  const series = [{ name, kind: numbers ? "line" : "points", colour, x, y }, { name, kind: "points", colour: INK, x: [x[now]], y: [y[now]] }];
  const chart = numbers ? plain(series) : { ...plain(series), axis: "category", categories: labels };
  const look = layout(chart, profile.clientWidth || 200, 150);
  Object.assign(look, { dragmode: false, margin: { l: 8, r: 14, t: 4, b: 30 } });
  if (numbers) Object.assign(look.xaxis, { range: padded(numbers), nticks: 4 });
  look.yaxis.range = [...range];
  return paint(profile, traces(chart, new Set()), look);
}

function profiled(panel, terms) {
  const y = panel.shapes.map((shape) => dot(shape, terms));
  const series = { name: panel.name, kind: "line", colour: panel.colour, x: panel.x, y };
  if (!panel.band) return series;
  const parts = panel.band.covariances.map((matrix) => dot(matrix.map((row) => dot(row, terms)), terms));
  const half = panel.band.weights.map((weights, i) => Math.sqrt(Math.max(panel.band.floor[i] + dot(weights, parts), 0)));
  return { ...series, lower: y.map((value, i) => value - half[i]), upper: y.map((value, i) => value + half[i]) };
}

function profilerDrawer(plot, { factors, panels, presets }) {
  const termsAt = (positions) => factors[0][0].map((_, term) => positions.reduce((product, position, i) => product * factors[i][position][term], 1));
  const extent = (series) => series.flatMap((one) => [...one.y, ...(one.lower ?? []), ...(one.upper ?? [])]);
  // The axis must hold still while a slider moves, so it starts wide enough for each dial's ends.
  const probes = factors.flatMap((table, i) => [0, table.length - 1].map((end) => presets[0].map((position, j) => (j === i ? end : position))));
  plot.classList.add("panels");
  const frames = panels.map((panel) => {
    const canvas = element("div", "panel");
    plot.appendChild(element("div", "")).append(element("div", "axis", panel.yLabel), canvas, element("div", "axis across", panel.xLabel));
    const curves = [...probes, ...presets].map((positions) => profiled(panel, termsAt(positions)));
    return { panel, canvas, range: padded(extent([...panel.references, ...curves])) };
  });
  return ({ hidden, positions }) => Promise.all(frames.map(({ panel, canvas, range }) => {
    const curve = profiled(panel, termsAt(positions));
    const chart = plain([...panel.references, curve]);
    const look = layout(chart, canvas.clientWidth || 600);
    const values = extent([curve]);
    look.yaxis.range = [Math.min(range[0], ...values), Math.max(range[1], ...values)];
    return paint(canvas, traces(chart, hidden), look);
  }));
}
