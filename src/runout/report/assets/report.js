// Draws each figure from the JSON that follows it, and again when its controls or width change.

const DRAWERS = { chart: chartDrawer, whatIf: whatIfDrawer, units: unitsDrawer, profiler: profilerDrawer, network: networkDrawer };
const mounted = new Map();
const redraws = [];

async function mount(plot) {
  const data = JSON.parse(plot.nextElementSibling.textContent);
  const figure = plot.parentElement;
  const sliders = [...figure.querySelectorAll(".dial input")];
  const hidden = new Set();
  const drawer = DRAWERS[data.type](plot, data);
  let width;
  function draw() {
    width = plot.clientWidth;
    const positions = sliders.map((slider) => slider.valueAsNumber);
    sliders.forEach((slider, i) => {
      slider.previousElementSibling.textContent = data.labels[i][positions[i]];
      slider.setAttribute("aria-valuetext", data.labels[i][positions[i]]);
    });
    return drawer({ hidden, positions });
  }
  for (const button of figure.querySelectorAll(".legend button")) {
    button.addEventListener("click", () => {
      if (!hidden.delete(button.value)) hidden.add(button.value);
      button.setAttribute("aria-pressed", !hidden.has(button.value));
      draw();
    });
  }
  for (const slider of sliders) slider.addEventListener("input", draw);
  figure.querySelectorAll(".presets button").forEach((button, preset) => {
    button.addEventListener("click", () => {
      sliders.forEach((slider, i) => (slider.value = data.presets[preset][i]));
      draw();
    });
  });
  const redraw = () => plot.clientWidth && plot.clientWidth !== width && draw();
  redraws.push(redraw);
  await draw();
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(plot);
}

// A chart is drawn when it first shows, since only then has it a width.
function* mountShown() {
  for (const plot of document.querySelectorAll(".plot:not([hidden] *, details:not([open]) *)")) {
    // One broken chart leaves the others standing.
    if (!mounted.has(plot)) mounted.set(plot, mount(plot).catch(console.error));
    yield mounted.get(plot);
  }
}

const fitTables = () => document.querySelectorAll(".scroll > table").forEach(fitTable);

async function drawShown() {
  fitTables();
  delete document.body.dataset.drawn;
  // The pause lets the page scroll.
  for await (const _ of mountShown()) await new Promise((resume) => setTimeout(resume));
  document.body.dataset.drawn = "true";
}

addEventListener("change", ({ target }) => {
  if (!target.matches(".gallery select")) return;
  const frames = target.closest(".gallery").querySelectorAll(":scope > div");
  frames.forEach((frame, i) => (frame.hidden = i !== target.selectedIndex));
  drawShown();
});
addEventListener("toggle", drawShown, { capture: true });

addEventListener("resize", fitTables);

// Paper has every part, laid out for its own width. Printing waits for no timer, so this is done at once.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const fold of closed) fold.open = true;
  document.documentElement.classList.add("paper");
  fitTables();
  for (const redraw of redraws) redraw();
  Array.from(mountShown());
  addEventListener("afterprint", () => {
    document.documentElement.classList.remove("paper");
    for (const fold of closed) fold.open = false;
    fitTables();
  }, { once: true });
});
drawShown();
