// The editor's live preview. The server computes it, so it is what will really happen.

import { h } from "../core/dom.js";
import { plainWords } from "../core/faults.js";
import { latestOnly } from "../core/latest.js";
import { patch } from "../core/patch.js";
import { relative, spelled, spelledIn } from "../core/time.js";
import { capitalised, counted } from "../core/words.js";
import { controls } from "../ui/controls.js";
import { Form } from "../ui/form.js";
import { notice, warningNotices } from "../ui/notices.js";
import { muted } from "../ui/parts.js";
import { TERM_FIELDS } from "./definition-fields.js";

const SHOWN = 6;
// Enough for a daily rule to meet both of a year's clock changes.
const SEARCHED = 400;
const CLOCK_CHANGES_SHOWN = 2;

export function previewPanel(view, draft) {
  const start = new Form([
    { name: "after", label: "Look ahead from another time", control: controls.time, zone: () => draft.zone },
  ]);
  const headline = h("div", { "aria-live": "polite" });
  const body = h("div.stack");

  async function ask() {
    await draft.followRuleZone();
    start.update();
    const terms = { ...draft.previewTerms(), ...start.read(), count: SEARCHED };
    // The instant at which a pause ends runs.
    const pauseEnd = draft.original?.pause?.until;
    if (pauseEnd) terms.after ??= new Date(Date.parse(pauseEnd) - 1).toJSON();
    const [preview, edit] = await Promise.all([view.api.at("preview").post(terms), dryRun(draft)]);
    return { preview, edit };
  }

  function showAnswer({ preview, edit }) {
    const warnings = new Set([...preview.warnings, ...edit.warnings]);
    patch(headline, h("p.rule-in-words", preview.description));
    patch(body, [
      warningNotices([...warnings]),
      instants(preview.details.slice(0, SHOWN), preview.zone),
      clockChanges(preview.details.slice(SHOWN)),
      draft.original && edit.outcome && effects(edit, preview.zone),
      instantList("excluded", "A calendar excludes", preview.excluded, preview.zone),
    ]);
  }

  function showFailure(problem) {
    patch(headline, notice("bad", null, capitalised(faultInWords(problem))));
    patch(body, null);
  }

  const update = latestOnly(ask, showAnswer, showFailure);
  update();
  const content = [h("header", h("h2", "Preview")), h("div.stack", headline, body, start.elements())];
  return { element: h("section.card.preview", { "aria-label": "Preview" }, content), update };
}

function faultInWords({ message, errors: [first] = [] }) {
  if (!first) return message;
  const labels = new Map(TERM_FIELDS.map(({ name, label }) => [name, label]));
  const named = labels.has(first.field) && message.startsWith(`${first.field}: `);
  return plainWords(named ? `${labels.get(first.field)}: ${first.detail}` : first.detail, labels);
}

/** A fault outside the rule must not hide the rule's preview. Saving reports it. */
async function dryRun(draft) {
  try {
    return await draft.send({ dry_run: true });
  } catch (problem) {
    if (problem.status === undefined) throw problem;
    const refusedByTenant = problem.status === 409;
    return { warnings: refusedByTenant ? [problem.message] : [] };
  }
}

function instants(details, zone) {
  if (!details.length) return null;
  const row = ({ instant, local, note, moved_from: original }) => [
    h(
      "tr",
      { class: note && "flagged" },
      h("td", { title: relative(instant) }, spelled(local)),
      h("td.muted", spelled(instant)),
    ),
    original && h("tr", h("td.muted", { colspan: 2 }, `Moved from ${spelledIn(original, zone)}`)),
    note && h("tr.flagged", h("td", { colspan: 2 }, h("strong", "Clock change. "), capitalised(note))),
  ];
  const head = h("thead", h("tr", h("th", { scope: "col" }, zone), h("th", { scope: "col" }, "UTC")));
  return h("table.instants", head, h("tbody", details.map(row)));
}

function clockChanges(details) {
  const flagged = details.filter(({ note }) => note).slice(0, CLOCK_CHANGES_SHOWN);
  return flagged.map(({ note }) => notice("warn", "Clock change ahead:", note));
}

function effects({ outcome, changed, added, removed, compared_through: through }, zone) {
  if (outcome === "unchanged") return h("div.effects", muted("Nothing is changed yet."));
  return h(
    "div.effects.stack",
    h("p", h("strong", `This edit changes ${counted(changed.length, "field")}: `), changed.map(labelOf).join(", ")),
    instantList("added", "It adds", added, zone),
    instantList("removed", "It removes", removed, zone),
    !added.length && !removed.length && muted(noDifference(through, zone)),
  );
}

function labelOf(name) {
  return name === "recurrence" ? "Rule" : (TERM_FIELDS.find((field) => field.name === name)?.label ?? name);
}

function noDifference(through, zone) {
  if (!through) return "The coming instants stay as they are.";
  return `No instant changes through ${spelledIn(through, zone)}. Later ones were only sampled.`;
}

function instantList(look, title, all, zone) {
  if (!all.length) return null;
  const first = all.slice(0, 3).map((instant) => h("li", spelledIn(instant, zone)));
  return h(
    `div.${look}.instant-list`,
    h("h3", title),
    h("ul", first),
    all.length > first.length && muted("and later ones"),
  );
}
