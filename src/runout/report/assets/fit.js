// Keeps text whole where there is little room.

// A table that is too wide is set tighter. If that is not enough, each row becomes a list.
function fitTable(table) {
  const isTooWide = () => table.offsetWidth > table.parentElement.clientWidth;
  table.className = "";
  if (isTooWide()) table.className = "tight";
  if (!isTooWide()) return;
  table.className = "stacked";
  const names = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex];
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// Moves the labels of marks into the chart, and down until they are clear of each other.
function fitMarkLabels(plot) {
  const frame = plot.querySelector(".main-svg").getBoundingClientRect();
  const placed = [];
  for (const label of plot.querySelectorAll(".annotation")) {
    label.removeAttribute("transform");
    const { x, y, width, height } = label.getBoundingClientRect();
    const box = new DOMRect(Math.max(Math.min(x, frame.right - width), frame.left), Math.max(y, frame.top), width, height);
    for (let other; (other = placed.find((one) => overlap(one, box))); ) box.y = other.bottom + 1;
    // Where marks crowd, a label for which no room is left would cover another.
    label.style.visibility = box.bottom > frame.bottom ? "hidden" : "";
    label.setAttribute("transform", `translate(${box.x - x},${box.y - y})`);
    placed.push(box);
  }
}
