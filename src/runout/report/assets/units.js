// Looks up one unit: its figures, its reasons as a waterfall, and its prediction along each of its main inputs.

function fallOf(base, steps, directions) {
  let total = base;
  const bars = steps.map(([label, size], place) => ({ label, size, place, start: (total += size) - size }));
  const amount = ({ size }) => size.toLocaleString("en", { maximumSignificantDigits: 3, signDisplay: "always" });
  const series = directions.map(([name, colour, sign]) => {
    const own = bars.filter(({ size }) => size >= 0 === sign > 0);
    const [x, y, starts] = ["place", "size", "start"].map((key) => own.map((bar) => bar[key]));
    return { name, colour, kind: "hbars", x, y, starts, texts: own.map(amount), hovers: own.map(({ label }) => label) };
  });
  const mark = (name, at) => ({ axis: "x", ends: [at], label: `${name} ${Number(at.toPrecision(4))}` });
  const range = padded([total, ...bars.map(({ start }) => start)], 0.35);
  return { axis: "category", sideways: true, categories: bars.map(({ label }) => label), series, range, marks: [mark("base", base), mark("total", total)] };
}

function unitsDrawer(plot, { names, units, inputs, directions, colour, reasonLabel, valueLabel, floor }) {
  const search = Object.assign(element("input", ""), { type: "search", autocomplete: "off" });
  const choices = Object.assign(element("datalist", ""), { id: `units-${document.querySelectorAll("datalist").length}` });
  for (const name of names) choices.append(new Option(name));
  search.setAttribute("list", choices.id);
  const label = element("label", "lookup", "Unit ");
  label.append(search);
  const [summary, view, fall, profiles] = [element("p", "unit"), element("div", ""), element("div", "fall"), element("div", "dials")];
  summary.role = "status";
  view.append(fall, element("div", "axis across", reasonLabel), profiles);
  plot.append(label, choices, summary, view);

  function draw() {
    // The whole name in any case, or else whole words of it: "W1" must not show the unit "W12".
    const typed = search.value.trim().toLowerCase();
    const tests = [(name) => name === search.value, (name) => name.toLowerCase() === typed, (name) => !typed || ` ${name.toLowerCase()} `.includes(` ${typed} `)];
    const place = tests.map((test) => names.findIndex(test)).find((found) => found >= 0);
    view.hidden = !units[place]?.[2].length;
    if (place === undefined) return (summary.textContent = "No unit in this list has that name.");
    const [words, base, steps, own, changes] = units[place];
    summary.replaceChildren(element("strong", "", names[place]), `: ${words}`);
    if (view.hidden) return;
    for (const old of profiles.querySelectorAll(".profile")) Plotly.purge(old);
    profiles.replaceChildren();
    const range = padded([floor, own, ...changes.flatMap((change) => change[2])]);
    // Every panel must stand in the grid before any is measured.
    const panels = changes.map(([input]) => {
      const panel = element("div", "profile");
      profiles.appendChild(element("div", "dial")).append(element("div", "axis", valueLabel), panel, element("div", "axis across", inputs[input].name));
      return panel;
    });
    const drawn = changes.map(([input, value, y], i) => {
      const { labels, numbers } = inputs[input];
      const points = (numbers ?? labels).map((x, k) => [x, y[k]]).filter(([x]) => x !== value);
      if (value !== null) points.push([value, own]);
      points.sort(([a], [b]) => (a < b ? -1 : 1));
      const x = points.map((point) => point[0]);
      const profile = { labels: x, numbers: numbers && x, y: points.map((point) => point[1]), now: x.indexOf(value) };
      return paintProfile(panels[i], { ...profile, name: valueLabel, colour, range });
    });
    return Promise.all([chartDrawer(fall, fallOf(base, steps, directions))({ hidden: new Set() }), ...drawn]);
  }
  search.addEventListener("input", draw);
  return draw;
}
