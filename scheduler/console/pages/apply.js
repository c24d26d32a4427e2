// Saving targets, calendars and schedules from one JSON document. Only the plan that was shown is ever applied.

import { Problem } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { JsonText, membersOf } from "../core/json.js";
import { counted, number } from "../core/words.js";
import { button } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { showSecret } from "../ui/dialog.js";
import { Form } from "../ui/form.js";
import { notice, warningNotices } from "../ui/notices.js";
import { badge, card, chips, facts, muted, pageHeader } from "../ui/parts.js";
import { movesTable } from "./calendar-edits.js";
import { showTargetSecret } from "./target-form.js";

const MAX_BYTES = 16 * 2 ** 20;
const LISTED = 100;
const CHANGES = ["created", "updated", "deleted", "paused", "resumed"];
const PLAN_CHANGED = "Something changed after the check, so nothing was saved. This is the new plan.";
const MAY_BE_APPLIED =
  "The first try may have gone through, and this one changed nothing. This is what is left to do. " +
  "If that try created a target, rotate its signing secret to see one.";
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
  hint:
    'It may also have "targets" and "calendars". ' +
    'With "prune", the schedules that have those labels and are not listed are deleted.',
};

export function applyPage(view) {
  const form = new Form([FIELD]);
  const result = h("div.stack", { "aria-live": "polite" });
  let applied = form.state();

  function reset() {
    show(result, h("p.muted", "Check the document to see what it would change. Nothing is saved until you apply it."));
  }

  async function check(remark) {
    form.clearFaults();
    const sent = form.state();
    let shown;
    try {
      const body = bodyOf(form.read().document);
      const answer = await view.api.at("apply").post({ ...body, dry_run: true, plan: undefined });
      const planned = { sent, body: { ...body, dry_run: false, plan: answer.plan } };
      if (!countOf(answer)) applied = sent;
      shown = [remark && notice("warn", null, remark), outcome(answer, () => apply(planned))];
    } catch (problem) {
      shown = [remark && notice("warn", null, remark), faults(problem, remark ? null : "Nothing was saved.")];
    }
    // A plan is only for the text that it was made from.
    if (sent === form.state()) show(result, shown);
  }

  /** A repeat is safe: once a plan has been applied, the API refuses it. */
  async function apply(planned, repeat = false) {
    try {
      const answer = await view.api.at("apply").post(planned.body);
      applied = planned.sent;
      show(result, outcome(answer));
      showNewSecrets(answer);
    } catch (problem) {
      if (problem.inDoubt) show(result, unanswered(problem, () => apply(planned, true)));
      else if (repeat) await check(MAY_BE_APPLIED);
      else if (problem.status === 409 && /plan has changed/.test(problem.message)) await check(PLAN_CHANGED);
      else show(result, faults(problem, "Nothing was saved."));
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
  const actions = h(
    "div.actions",
    button("Check", () => check(), { look: "primary" }),
  );
  return [
    pageHeader({
      title: "Apply JSON",
      trail: [["Schedules", view.href("schedules")]],
      lead: "Creates, updates, pauses and prunes schedules, targets and calendars, all or nothing.",
    }),
    h(
      "div.columns",
      h("div.card.stack", { oninput: reset }, form.elements(), file, form.faults, actions),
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

/** Each target and calendar of an answer, with a `title` that names its kind. */
function othersOf({ targets = [], calendars = [] }) {
  const titled = (kind) => (item) => ({ ...item, title: `${kind} ${item.name}` });
  return [...targets.map(titled("target")), ...calendars.map(titled("calendar"))];
}

function countOf(answer) {
  const others = othersOf(answer).filter((item) => item.outcome !== "unchanged");
  return others.length + new Set(CHANGES.flatMap((kind) => answer[kind])).size;
}

function outcome(answer, apply) {
  const count = countOf(answer);
  const others = othersOf(answer);
  const group = (kind) => {
    const named = (name, changed) => (kind === "updated" ? `${name}: ${changed.join(", ")}` : name);
    const names = [
      ...others.filter((item) => item.outcome === kind).map((item) => named(item.title, item.changed)),
      ...answer[kind].map((name) => named(name, answer.changed[name])),
    ];
    const caption = muted(" ", number(names.length), kind === "past" && " · Time is over, so applying runs nothing.");
    const rest = names.length > LISTED && muted(` and ${number(names.length - LISTED)} more`);
    return names.length > 0 && h("div", badge(kind), caption, h("div", chips(names.slice(0, LISTED)), rest));
  };
  const groups = [consequences(answer), [...CHANGES, "past", "unchanged"].map(group), others.map(movedRuns)];
  if (!answer.dry_run) return [notice("good", `Applied ${counted(count, "change")}.`), groups];
  if (!count) return [notice("good", "Nothing to change."), groups];
  const destroys = answer.deleted.length || answer.runs_cancelled || others.some((item) => item.outcome === "deleted");
  return [
    notice("info", "Nothing is saved yet."),
    groups,
    h("div.actions", button(`Apply ${counted(count, "change")}`, apply, { look: destroys ? "destructive" : "primary" })),
  ];
}

function movedRuns({ name, moves = [], truncated }) {
  if (!moves.length && !truncated) return null;
  return h("div.stack", h("strong", `The edit of ${name} changes coming runs.`), movesTable(moves, truncated));
}

function consequences(answer) {
  const { dry_run: dryRun, runs_cancelled: cancelled, warnings } = answer;
  const all = [
    ...othersOf(answer).flatMap((item) => item.warnings.map((text) => `${item.title}: ${text}`)),
    ...Object.entries(warnings).flatMap(([name, texts]) => texts.map((text) => `schedule ${name}: ${text}`)),
  ];
  return warningNotices([
    ...(cancelled ? [`It ${dryRun ? "would cancel" : "cancelled"} ${counted(cancelled, "waiting run")}.`] : []),
    ...all.slice(0, LISTED),
    ...(all.length > LISTED ? [`And ${counted(all.length - LISTED, "more warning")}.`] : []),
  ]);
}

function showNewSecrets({ targets = [] }) {
  const created = targets.filter((target) => target.secret);
  if (created.length === 1) showTargetSecret(created[0]);
  if (created.length < 2) return;
  const text = "Each endpoint needs its secret to check signatures and to answer the verification challenge.";
  showSecret("Signing secrets", text, created.map(({ name, secret }) => `${name} ${secret}`).join("\n"));
}

function unanswered({ message }, repeat) {
  return [notice("warn", null, message), h("div.actions", button("Try again", repeat, { look: "primary" }))];
}

function faults({ message, errors = [] }, title) {
  if (errors.length < 2) return notice("bad", title, message);
  const listed = errors.slice(0, LISTED).map(({ field, detail }) => [field, detail]);
  return [notice("bad", title, `The document has ${counted(errors.length, "fault")}.`), facts(listed)];
}
