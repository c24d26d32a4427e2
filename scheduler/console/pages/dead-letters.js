// The runs that could not be delivered, and redriving or dismissing them in bulk.

import { h } from "../core/dom.js";
import { capitalised, causeSentence, counted, spaced } from "../core/words.js";
import { writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState, notice, toast } from "../ui/notices.js";
import { pageHeader, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { DISMISSAL_REASON, dismissButton, redriveButton } from "./run.js";
import { attemptResult, PERIOD_FIELDS, scheduleColumn, scheduledColumn } from "./runs.js";

const FILTERS = [
  { name: "target", label: "Target", placeholder: "Any" },
  { name: "schedule", label: "Schedule", placeholder: "Any" },
  ...PERIOD_FIELDS,
];
const INCLUDE_PAUSED = {
  name: "include_paused",
  label: "Also the runs that a pause cancelled",
  control: controls.checkbox,
  wide: true,
};
const SMALL = { look: "small" };

export async function deadLettersPage(view) {
  const columns = [
    scheduledColumn(view),
    scheduleColumn(view),
    {
      title: "Target",
      look: "name",
      cell: ({ target }) => target && h("a.plain", { href: view.href("targets", target) }, target),
    },
    { title: "Why", look: "reason", cell: why },
    { title: "Actions", look: "buttons", cell: (run) => rowActions(view, run) },
  ];
  const list = await listing(view, {
    filters: FILTERS,
    load: (query) => load(view, query),
    render: (runs) => table(columns, runs),
    empty: () =>
      emptyState("good", "No dead letters", "An undelivered run waits here until you redrive or dismiss it."),
  });
  const redriveAll = () => askToRedrive(view, list.filters());
  const dismissAll = () => askToDismiss(view, list.filters());
  return [
    pageHeader({
      title: "Dead letters",
      lead: "Runs that could not be delivered. Repair the target, then redrive them under their own ids.",
      actions: [
        writeButton("Dismiss in bulk…", dismissAll),
        writeButton("Redrive in bulk…", redriveAll, { look: "primary starts-work", icon: "redrive" }),
      ],
    }),
    list.element,
  ];
}

/** A schedule's name that is only half typed matches nothing. */
async function load(view, query) {
  try {
    return await view.api.at("dead-letters").get(query);
  } catch (problem) {
    if (problem.status === 404 && query.schedule) return { items: [], next: null };
    throw problem;
  }
}

function rowActions(view, run) {
  return [redriveButton(view, run, SMALL), dismissButton(view, run, SMALL)];
}

/** A run that failed without being sent has no attempt that says why. */
function why(run) {
  const last = run.attempts.at(-1);
  const detail = last && run.cause !== "target_unverified" ? (last.error ?? attemptResult(last)) : causeSentence(run);
  const answer = run.cause !== "target_unverified" && last?.response?.slice(0, 100);
  return twoLines(capitalised(spaced(run.cause)), answer ? `${detail}: ${answer}` : detail);
}

/** `onAllRedriven` is called if no matching run is left. */
export function askToRedrive(view, filters, onAllRedriven) {
  const redrive = view.api.at("redrive");
  ask({
    title: "Redrive dead letters",
    text: "The oldest go first, paced so that runs that are on time are not held up.",
    fields: [...FILTERS, INCLUDE_PAUSED],
    values: filters,
    confirm: "Redrive them",
    async preview(scope) {
      const answer = await redrive.post({ ...scope, dry_run: true });
      const refusals = answer.refused.map(({ count, detail }) =>
        notice("warn", `${counted(count, "run")} would be refused:`, `${detail}.`),
      );
      return h("div.stack", outlook(answer, "run", "redriven"), refusals);
    },
    async submit(scope) {
      const { count, more, refused } = await redrive.post(scope);
      const rest = more ? " More remain: redrive again once these have gone." : "";
      if (count || !refused.length) toast(`Redrove ${counted(count, "run")}.${rest}`);
      if (refused.length) toast(refusalSentence(refused), "bad");
      else if (!more) onAllRedriven?.();
      await view.refresh();
    },
  });
}

function refusalSentence([first, ...others]) {
  const rest = others.reduce((sum, { count }) => sum + count, 0);
  const more = rest ? ` Refused ${counted(rest, "run")} for other causes.` : "";
  return `Refused ${counted(first.count, "run")}: ${first.detail}.${more}`;
}

function askToDismiss(view, filters) {
  const dismiss = view.api.at("dismiss");
  ask({
    title: "Dismiss dead letters",
    text: "They leave this list without being delivered. Their records stay, and each can still be redriven by itself.",
    fields: [...FILTERS, DISMISSAL_REASON],
    values: filters,
    confirm: "Dismiss them",
    danger: true,
    preview: async (scope) => outlook(await dismiss.post({ ...scope, dry_run: true }), "dead letter", "dismissed"),
    async submit(scope) {
      const { count, more } = await dismiss.post(scope);
      toast(`Dismissed ${counted(count, "dead letter")}.${more ? " More remain: dismiss again." : ""}`);
      await view.refresh();
    },
  });
}

function outlook({ count, more }, noun, verb) {
  return notice("info", `${counted(count, noun)} would be ${verb}.`, more && "More match than one request takes.");
}
