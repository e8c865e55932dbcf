// Draws each figure from the JSON that follows it, and again when its controls or width change.

const DRAWERS = { chart: chartDrawer, whatIf: whatIfDrawer, units: unitsDrawer, profiler: profilerDrawer, network: networkDrawer };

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
  await draw();
  new ResizeObserver(() => plot.clientWidth !== width && requestAnimationFrame(draw)).observe(plot);
}

const mounted = new Map();

// A chart is drawn when it first shows, since only then has it a width.
function* mountShown() {
  for (const plot of document.querySelectorAll(".plot:not([hidden] *, details:not([open]) *)")) {
    // One broken chart leaves the others standing.
    if (!mounted.has(plot)) mounted.set(plot, mount(plot).catch(console.error));
    yield mounted.get(plot);
  }
}

async function drawShown() {
  delete document.body.dataset.drawn;
  // The pause lets the page scroll.
  for await (const _ of mountShown()) await new Promise((resume) => setTimeout(resume));
  document.body.dataset.drawn = "true";
}

for (const gallery of document.querySelectorAll(".gallery")) {
  const frames = [...gallery.querySelectorAll(":scope > div")];
  gallery.querySelector("select").addEventListener("change", ({ target: { selectedIndex } }) => {
    frames.forEach((frame, i) => (frame.hidden = i !== selectedIndex));
    drawShown();
  });
}
addEventListener("toggle", drawShown, { capture: true });

// Paper has every part. Printing does not wait for a timer, so all charts start at once.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const fold of closed) fold.open = true;
  Array.from(mountShown());
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
drawShown();
