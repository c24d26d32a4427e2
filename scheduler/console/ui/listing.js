// A live list that the server filters and pages. The filters and the page are kept in the address.

import { h } from "../core/dom.js";
import { latestOnly } from "../core/latest.js";
import { rememberQuery } from "../core/locations.js";
import { button } from "./buttons.js";
import { Form } from "./form.js";
import { emptyState } from "./notices.js";

const REPEATABLE = { look: "repeatable" };
// The cursors of the pages before each page that was shown, by its address, so that Previous works after Back.
const trails = new Map();

/**
 * `load(query)` asks for a page, `render(items)` shows it, and `empty()` explains a list with nothing in it.
 * Gives the `element`, and the current `filters()`. One that cannot be read is given as it was typed, so that an
 * action on all that match is refused and not widened.
 */
export async function listing(view, { filters = [], load, render, empty, limit = 50, everyMs }) {
  const given = filters.filter(({ name }) => view.query.has(name));
  let chosen = Object.fromEntries(given.map(({ name }) => [name, view.query.get(name)]));
  let cursor = view.query.get("cursor");
  let earlierCursors = [...(trails.get(location.hash) ?? [])];
  let unreadable = {};
  const form = new Form(filters, chosen);

  async function reload() {
    if (view.closed) return;
    rememberQuery({ ...chosen, cursor });
    trails.set(location.hash, [...earlierCursors]);
    await view.refresh({ anew: true });
  }

  async function turnTo(next) {
    cursor = next;
    await reload();
    element.scrollIntoView({ block: "start" });
  }

  function applyFilters(values) {
    [chosen, cursor, earlierCursors] = [values, null, []];
    reload();
  }

  function pager(next) {
    if (!cursor && !next) return null;
    const back = () => turnTo(earlierCursors.pop() ?? null);
    const forward = () => {
      earlierCursors.push(cursor);
      return turnTo(next);
    };
    return h(
      "nav.pager",
      { "aria-label": "Pages" },
      cursor && button(earlierCursors.length ? "Previous" : "First page", back, REPEATABLE),
      next && button("Next", forward, REPEATABLE),
    );
  }

  function nothing() {
    if (!cursor && !Object.values(chosen).some(Boolean)) return empty();
    const clear = () => {
      for (const { name } of filters) form.enter(name, "");
      applyFilters({});
    };
    return emptyState(
      "search",
      "Nothing matches",
      "Try other words, or fewer filters.",
      button("Clear filters", clear),
    );
  }

  async function showPage() {
    const { items, next } = await load({ ...chosen, cursor, limit });
    return [items.length || next ? render(items) : nothing(), pager(next)];
  }

  // A filter that cannot be read says so, and the others apply.
  function onRead(read) {
    unreadable = read.unreadable;
    applyFilters(read.values);
  }
  const oninput = latestOnly(() => form.readEach(), onRead, console.error);
  const bar = filters.length > 0 && filterBar(form, oninput, given.length > 0);
  const element = h("div.stack.listing", bar, await view.live(showPage, { everyMs }));
  return { element, filters: () => ({ ...chosen, ...unreadable }) };
}

/** On a phone the filters fold away, except a search box. */
function filterBar(form, oninput, open) {
  function onclick() {
    toggle.setAttribute("aria-expanded", bar.classList.toggle("open"));
  }
  const toggle = h("button.button.filter-toggle", { onclick, "aria-expanded": String(open) }, "Filters");
  const bar = h("div.filters", { role: "search", class: open && "open", oninput }, toggle, form.elements());
  return bar;
}
