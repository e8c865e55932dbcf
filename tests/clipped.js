// The visible texts that cannot be read whole, each with its fault.
() => {
  const SLACK = 1.5;
  const faults = new Set();
  const labels = new Map();
  const isInside = (box, frame) => box.left >= frame.left - SLACK && box.right <= frame.right + SLACK
    && box.top >= frame.top - SLACK && box.bottom <= frame.bottom + SLACK;
  const shared = (a, b) => Math.min(Math.min(a.right, b.right) - Math.max(a.left, b.left), Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  for (let node; (node = texts.nextNode()); ) {
    const [parent, text] = [node.parentElement, node.data.trim()];
    if (!text || parent.closest("title, #js-plotly-tester") || !parent.checkVisibility({ visibilityProperty: true })) continue;
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    if (!box.width) continue;
    for (let outer = parent; outer; outer = outer.parentElement) {
      const frame = outer.matches(".box") ? outer.querySelector(".frame") : outer;
      const isFrame = outer.matches("body, figure, td, th, .box") || getComputedStyle(outer).overflow !== "visible";
      if (isFrame && !isInside(box, frame.getBoundingClientRect())) faults.add(`cut: ${text}`);
    }
    if (!parent.closest("svg")) continue;
    if (/…\S/.test(text)) faults.add(`shortened: ${text}`);
    const [figure, label] = [parent.closest("figure"), parent.closest("text")];
    if (!labels.has(figure)) labels.set(figure, []);
    // The boxes of slanted labels overlap where their letters do not.
    if (Math.abs(label.getCTM().a * label.getCTM().b) > 0.01) continue;
    for (const other of labels.get(figure)) {
      if (other.label !== label && shared(box, other.box) > 2 * SLACK) faults.add(`covered: ${text} by ${other.text}`);
    }
    labels.get(figure).push({ label, box, text });
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.add("the page scrolls sideways");
  return [...faults];
}
