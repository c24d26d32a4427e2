// Saving many schedules from one JSON document, after showing what that would do.

import { Problem } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { JsonText, membersOf } from "../core/json.js";
import { counted, number } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { Form } from "../ui/form.js";
import { notice, warningNotices } from "../ui/notices.js";
import { badge, card, chips, facts, muted, pageHeader } from "../ui/parts.js";

const MAX_BYTES = 16 * 2 ** 20;
const LISTED = 100;
const CHANGES = ["created", "updated", "deleted", "paused", "resumed"];
const EXAMPLE = `{
  "schedules": [
    {"name": "nightly", "recurrence": {"cron": "0 2 * * *"}, "labels": {"team": "data"}}
  ],
  "prune": {"team": "data"}
}`;
const FIELD = {
  name: "document",
  label: "Document",
  control: controls.json,
  rows: 16,
  required: true,
  placeholder: EXAMPLE,
  hint: 'With "prune", the schedules that have those labels and are not listed are deleted.',
};

export function applyPage(view) {
  const form = new Form([FIELD]);
  const result = h("div.stack", { "aria-live": "polite" });
  let applied = form.state();

  function reset() {
    show(result, h("p.muted", "Check the document to see what it would change. Nothing is saved until you apply it."));
  }

  async function send(dryRun) {
    form.clearFaults();
    const sent = form.state();
    try {
      const answer = await view.api.at("apply").post({ ...bodyOf(form.read().document), dry_run: dryRun });
      if (!dryRun) applied = sent;
      // A plan is only for the text that it was made from.
      if (sent === form.state())
        show(
          result,
          outcome(answer, () => send(false)),
        );
    } catch (problem) {
      show(result, faults(problem));
    }
  }

  async function openFile({ target }) {
    const [file] = target.files;
    if (file?.size > MAX_BYTES) form.showProblem(new Problem(413, "The file is larger than the limit of 16 MiB."));
    else if (file) form.enter("document", await file.text());
  }

  reset();
  view.hasUnsavedWork = () => form.state() !== applied;
  const file = h("label.field", "Or open a file", h("input", { type: "file", accept: ".json", onchange: openFile }));
  const check = h(
    "div.actions",
    button("Check", () => send(true), { look: "primary" }),
  );
  return [
    pageHeader({
      title: "Apply JSON",
      trail: [["Schedules", view.href("schedules")]],
      lead: "Creates, updates, pauses and prunes many schedules, all or nothing.",
    }),
    h(
      "div.columns",
      h("div.card.stack", { oninput: reset }, form.elements(), file, form.faults, check),
      card("Changes", result),
    ),
  ];
}

function bodyOf({ text }) {
  if (text.startsWith("[")) return { schedules: new JsonText(text) };
  if (!text.startsWith("{"))
    throw new Problem(422, 'The document must be an object with "schedules", or a list of them.');
  const members = membersOf(text);
  const body = Object.fromEntries(members);
  if (Object.keys(body).length < members.length) throw new Problem(422, "The document has the same key twice.");
  return body;
}

function outcome(answer, apply) {
  const count = new Set(CHANGES.flatMap((kind) => answer[kind])).size;
  const group = (kind) => {
    const names = answer[kind];
    const named = (name) => (kind === "updated" ? `${name}: ${answer.changed[name].join(", ")}` : name);
    const caption = muted(" ", number(names.length), kind === "past" && " · Time is over, so applying runs nothing.");
    const rest = names.length > LISTED && muted(` and ${number(names.length - LISTED)} more`);
    return names.length > 0 && h("div", badge(kind), caption, h("div", chips(names.slice(0, LISTED).map(named)), rest));
  };
  const groups = [consequences(answer), [...CHANGES, "past", "unchanged"].map(group)];
  if (!answer.dry_run) return [notice("good", `Applied ${counted(count, "change")}.`), groups];
  if (!count) return [notice("good", "Nothing to change."), groups];
  const look = answer.deleted.length || answer.runs_cancelled ? "destructive" : "primary";
  return [
    notice("info", "Nothing is saved yet."),
    groups,
    h("div.actions", button(`Apply ${counted(count, "change")}`, apply, { look })),
  ];
}

function consequences({ dry_run: dryRun, runs_cancelled: cancelled, warnings }) {
  const all = Object.entries(warnings).flatMap(([name, texts]) => texts.map((text) => `schedule ${name}: ${text}`));
  return warningNotices([
    ...(cancelled ? [`It ${dryRun ? "would cancel" : "cancelled"} ${counted(cancelled, "waiting run")}.`] : []),
    ...all.slice(0, LISTED),
    ...(all.length > LISTED ? [`And ${counted(all.length - LISTED, "more warning")}.`] : []),
  ]);
}

function faults({ message, errors = [] }) {
  if (errors.length < 2) return notice("bad", "Nothing was saved.", message);
  const listed = errors.slice(0, LISTED).map(({ field, detail }) => [field, detail]);
  return [notice("bad", "Nothing was saved.", `The document has ${counted(errors.length, "fault")}.`), facts(listed)];
}
