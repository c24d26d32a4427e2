// The small pieces that pages are made of.

import { h } from "../core/dom.js";
import { asLeft, returnTo } from "../core/locations.js";
import { relative, wallAndZone } from "../core/time.js";
import { capitalised, spaced } from "../core/words.js";

const TONES = {
  good: ["live", "succeeded", "verified", "delivered", "done", "active", "created", "resumed"],
  info: ["running", "upcoming", "updated", "write"],
  warn: ["paused", "pending", "held", "unknown", "overdue", "deferred", "did_not_run"],
  bad: ["failed", "revoked", "suspended", "blocked", "deleted"],
};

export function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
}

export function badge(state, tone = toneOf(state)) {
  return h(`span.badge.${tone}`, capitalised(spaced(state)));
}

/** `trail` holds the label and address of each page above this one. */
export function pageHeader({ title, trail = [], badges, lead, actions }) {
  const crumbs = trail.map(crumb);
  return h(
    "header.page-header",
    h(
      "div.heading",
      crumbs.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, crumbs),
      h("div.title", h("h1", { tabindex: -1 }, title), badges),
      lead && h("p.lead", lead),
    ),
    h("div.actions", actions),
  );
}

function crumb([label, address]) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    returnTo(address);
  }
  return h("a", { href: asLeft(address), onclick }, label);
}

export function card(title, content, aside) {
  return h("section.card", { "data-key": title }, h("header", h("h2", title), aside), content);
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value))),
  );
}

export function tile(label, value, detail, tone = "plain") {
  return h(`div.tile.${tone}`, h("div.label", label), h("div.value", value), h("div.detail", detail));
}

export function muted(...content) {
  return h("span.muted", content);
}

export function twoLines(first, second) {
  return h("div.two-lines", h("div", first), second && h("div.second", second));
}

/** In `zone`, or else in the display zone. */
export function time(instant, zone) {
  if (!instant) return instant;
  const [wall, name] = wallAndZone(instant, zone);
  return h("time", { datetime: instant, title: instant }, wall, " ", h("span.zone", name));
}

export function timeAndAge(instant) {
  return instant && twoLines(time(instant), relative(instant));
}

export function chips(texts) {
  return (
    texts.length > 0 &&
    h(
      "span.chips",
      texts.map((text) => h("span.chip", text)),
    )
  );
}

export function labelChips(labels) {
  return chips(Object.entries(labels).map(([key, value]) => `${key}=${value}`));
}

export function codeBlock(text) {
  return h("pre", { tabindex: 0 }, text);
}
