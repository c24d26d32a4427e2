// A table that becomes a stack of cards on a phone.

import { h } from "../core/dom.js";

/** A column has a `title`, a `cell(item)` and perhaps a `look`. `keyOf` tells rows apart across refreshes. */
export function table(columns, items, keyOf = (item) => item.id ?? item.name) {
  const heads = columns.map(({ title, look }) => h("th", { scope: "col", class: look }, h("span", title)));
  const row = (item) => {
    const cells = columns.map(({ title, look, cell }) => h("td", { class: look, "data-label": title }, cell(item)));
    return h("tr", { "data-key": keyOf(item) }, cells);
  };
  return h("div.table", h("table", h("thead", h("tr", heads)), h("tbody", items.map(row))));
}
