// Builds elements. A string always becomes a text node, so nothing that a tenant wrote can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** The event handlers of each element, for `patch` to carry over. */
export const handlersOf = new WeakMap();

/** `h("a.button", { href }, "Text")`. The attributes are optional, and children that are null or false are left out. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, parts);
}

export function nodes(content) {
  return [content]
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

export function show(container, ...content) {
  container.replaceChildren(...nodes(content));
}

let lastId = 0;

export function newId() {
  return `id-${++lastId}`;
}

function fill(element, classes, parts) {
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  const handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element[name] = handlers[name] = value;
    } else if (value != null && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  handlersOf.set(element, handlers);
  if (classes.length) element.classList.add(...classes);
  for (const child of nodes(parts)) element.append(child);
  return element;
}
