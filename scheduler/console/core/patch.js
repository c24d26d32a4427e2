// Updates a part of the page in place. Nodes that stay are never replaced or moved, which is what keeps
// focus, selection and scroll position across a refresh. `data-key` tells the items of a list apart.

import { handlersOf, nodes } from "./dom.js";

// The user sets these, not the data.
const KEPT_ATTRIBUTES = new Set(["open", "aria-busy"]);

export function patch(parent, content) {
  const wanted = identify(nodes(content));
  const present = identify(parent.childNodes);
  for (const [identity, node] of present) {
    if (!wanted.has(identity)) node.remove();
  }
  let position = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const kept = present.get(identity);
    if (kept) update(kept, fresh);
    if (kept && kept === position) position = position.nextSibling;
    else parent.insertBefore(kept ?? fresh, position);
  }
}

function identify(siblings) {
  const counts = new Map();
  const identities = new Map();
  for (const node of siblings) {
    const kind = `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    identities.set(`${counts.get(kind)} ${kind}`, node);
  }
  return identities;
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.has(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value && !KEPT_ATTRIBUTES.has(name)) node.setAttribute(name, value);
  }
  for (const name of Object.keys(handlersOf.get(node))) node[name] = null;
  Object.assign(node, handlersOf.get(fresh));
  handlersOf.set(node, handlersOf.get(fresh));
  patch(node, [...fresh.childNodes]);
}
