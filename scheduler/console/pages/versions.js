// A schedule's versions, each with its differences from the one before.

import { h } from "../core/dom.js";
import { stamp } from "../core/time.js";
import { listing } from "../ui/listing.js";
import { card, facts, muted } from "../ui/parts.js";
import { describeDefinition } from "./definition-fields.js";

const CONTEXT_LINES = 2;

export async function versionsTab(view, api) {
  async function load(query) {
    const page = await api.at("versions").get(query);
    // The last on the page is compared with the first of the next.
    const older = page.next ? (await api.at("versions").get({ cursor: page.next, limit: 1 })).items : [];
    const all = [...page.items, ...older];
    return { ...page, items: page.items.map((version, index) => [version, all[index + 1]]) };
  }
  const render = (pairs) => pairs.map(([version, previous]) => versionCard(version, previous));
  return (await listing(view, { load, render, empty: () => null, limit: 10, everyMs: 10_000 })).element;
}

function versionCard(version, previous) {
  const terms = describeDefinition(version);
  return card(
    `Version ${version.version}`,
    h(
      "div.stack",
      h("p", version.summary),
      previous && differences(previous, version),
      h("details", h("summary", "Whole definition"), facts(terms)),
    ),
    muted(`${version.created_by_name ?? version.created_by}, in force from ${stamp(version.effective_at)}`),
  );
}

/** Both show their times in the later one's zone, so that the same instant is no difference. */
export function differences(earlier, later) {
  const [before, after] = [earlier, later].map((definition) => describeDefinition(definition, later.zone));
  return facts(
    after.map(([label, text], index) => [label, text !== before[index][1] && lineDiff(before[index][1], text)]),
  );
}

/** What lies between the lines that both texts begin and end with. */
function lineDiff(before, after) {
  const [old, fresh] = [before, after].map((text) => (text ? text.split("\n") : []));
  const shortest = Math.min(old.length, fresh.length);
  let head = 0;
  while (head < shortest && old[head] === fresh[head]) head++;
  let tail = 0;
  while (head + tail < shortest && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const block = (tag, lines) => lines.length > 0 && h(tag, lines.join("\n"));
  return h(
    "div.diff",
    block("span", old.slice(Math.max(0, head - CONTEXT_LINES), head)),
    block("del", old.slice(head, old.length - tail)),
    block("ins", fresh.slice(head, fresh.length - tail)),
    block("span", old.slice(old.length - tail).slice(0, CONTEXT_LINES)),
  );
}
