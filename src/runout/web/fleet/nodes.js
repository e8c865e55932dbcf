// Builds and updates the page's nodes. Names, reasons and comments only ever become text nodes.
const TIMEOUT_MS = 10000;

export const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
export const byId = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const stamp = (time) => String(time ?? "").replace("T", " ");
export const badge = (kind, words = kind) => element("span", `badge ${kind}`, words.replaceAll("_", " "));

export function element(tag, className, ...content) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...content.filter((part) => part));
  return node;
}

export function shape(tag, attributes, ...content) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...content);
  return node;
}

// Only what differs is changed, so that selected text and the focus stay while the page goes on.
export const show = (id, ...content) => update(byId(id), element("div", "", ...content));

function update(shown, wanted) {
  const keyOf = (node, place) => `${node.nodeName} ${node.dataset?.key ?? place}`;
  const left = new Map([...shown.childNodes].map((node, place) => [keyOf(node, place), node]));
  const nodes = [...wanted.childNodes].map((node, place) => {
    const old = left.get(keyOf(node, place));
    if (!left.delete(keyOf(node, place))) return node;
    if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    if (!old.isEqualNode(node)) {
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      update(old, node);
    }
    return old;
  });
  left.forEach((node) => node.remove());
  // Moving a node ends a selection in it, so the others move around that one.
  const selected = nodes.findIndex((node) => node.contains(getSelection().anchorNode));
  let next = shown.firstChild;
  nodes.forEach((node, place) => {
    if (node === next || place === selected) next = node.nextSibling;
    else shown.insertBefore(node, next);
  });
}

export async function fetched(address, options = {}) {
  const response = await fetch(address, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}
