// Jobs that act on many schedules: starting one after a dry run, following it, and cancelling it.

import { h } from "../core/dom.js";
import { capitalised, counted, number, spaced } from "../core/words.js";
import { button, writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { listing } from "../ui/listing.js";
import { emptyState, notice, toast } from "../ui/notices.js";
import { badge, chips, pageHeader, time, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

const NAMES_SHOWN = 8;
const REASON = { name: "reason", label: "Reason", wide: true, hint: "Optional. It is kept in the audit trail." };
export const UNTIL = {
  name: "until",
  label: "Until",
  control: controls.time,
  hint: "Optional. The pause then ends by itself.",
};

export const ACTIONS = {
  pause: {
    verb: "Pause",
    done: "Paused",
    text: "Runs that still wait are cancelled. An earlier pause and its reason stay. You can undo this under Bulk jobs.",
    fields: [REASON, UNTIL],
  },
  resume: {
    verb: "Resume",
    done: "Resumed",
    look: "starts-work",
    text: "They continue from now, unless you catch up. Those that Duecourse itself paused stay paused.",
    fields: [REASON, { name: "catch_up", label: "Catch up", control: controls.checkbox, wide: true }],
  },
  run: {
    verb: "Run",
    done: "Ran",
    look: "starts-work",
    text: "Each runs once, behind the runs that are on time.",
    fields: [REASON],
  },
  backfill: {
    verb: "Backfill",
    done: "Began to backfill",
    look: "starts-work",
    text: "Each runs the instants in this range that never ran.",
    fields: [
      { name: "from", label: "From", control: controls.time, required: true },
      { name: "to", label: "Through", control: controls.time, through: true, past: true, required: true },
      REASON,
    ],
  },
  delete: {
    verb: "Delete",
    done: "Deleted",
    look: "danger",
    text: "This cannot be undone. Their history stays, but their dead letters can no longer be redriven.",
    fields: [REASON],
  },
};

/** The job is refused if the number of matches is no longer the one that the dialog shows. */
export async function askForBulkJob(view, action, select, onStart) {
  const { verb, text, fields, look } = ACTIONS[action];
  const bulk = view.api.at("bulk");
  // The range does not bear on the count, so a dry run of `run` stands in for a backfill that has none yet.
  const found = await bulk.post({ action: action === "backfill" ? "run" : action, select, dry_run: true });
  const title = `${verb} ${number(found.changed)} of ${counted(found.matched, "schedule")}`;
  const more = found.matched > NAMES_SHOWN ? [`and ${number(found.matched - NAMES_SHOWN)} more`] : [];
  ask({
    title,
    text,
    content: [
      chips([...found.sample.slice(0, NAMES_SHOWN), ...more]),
      [...found.pauses.map(lifted), ...exceptions(found)].map((each) => h("p", each)),
    ],
    fields,
    danger: look === "danger",
    confirm: `${verb} ${counted(found.changed, "schedule")}`,
    async submit(values) {
      const job = await bulk.post({ action, select, expect_matched: found.matched, ...values });
      const follow = h("a", { href: view.href("bulk") }, "See bulk jobs");
      const heading = job.state === "running" ? "The job has started." : outcome(job);
      onStart(notice(job.refused ? "warn" : "good", heading, exceptions(job).join(" "), " ", follow));
      await view.refresh();
    },
  });
}

function lifted({ reason, schedules }) {
  return `Lifts ${counted(schedules, "pause")} with ${reason ? `the reason “${reason}”` : "no reason"}.`;
}

function outcome({ action, changed, matched }) {
  return `${ACTIONS[action].done} ${number(changed)} of ${counted(matched, "schedule")}.`;
}

function exceptions({ causes, unknown_names: unknown, refusals = [] }) {
  const left = Object.entries(causes).map(([cause, count]) => `${number(count)} ${spaced(cause)}`);
  return [
    left.length > 0 && `Not acted on: ${left.join(", ")}.`,
    causes.earlier_pause && "To lift an earlier pause, tick its schedule.",
    unknown.length > 0 && `Not found: ${unknown.slice(0, NAMES_SHOWN).join(", ")}.`,
    ...refusals.slice(0, 3).map(({ name, detail }) => `${name}: ${detail}.`),
  ].filter(Boolean);
}

export async function bulkJobsPage(view) {
  const text = "Select schedules in their list, to pause, resume, run, backfill or delete them together.";
  const list = await listing(view, {
    load: view.api.at("bulk").get,
    render: (jobs) => table(columns(view), jobs),
    empty: () => emptyState("schedules", "No bulk jobs", text, button("Schedules", view.href("schedules"))),
    everyMs: 1500,
  });
  return [pageHeader({ title: "Bulk jobs" }), list.element];
}

function columns(view) {
  return [
    { title: "Action", look: "lead", cell: actionCell },
    { title: "State", look: "tight", cell: (job) => badge(job.state) },
    { title: "Progress", look: "roomy", cell: progress },
    { title: "Started", cell: (job) => twoLines(time(job.created_at), job.created_by_name ?? job.created_by) },
    { title: "Actions", look: "buttons", cell: (job) => buttons(view, job) },
  ];
}

function actionCell(job) {
  return [twoLines(capitalised(job.action), job.reason), chips(selected(job))];
}

function selected({ select: { labels = {}, names, ...others } }) {
  return [
    ...Object.entries(labels).map((pair) => pair.join("=")),
    ...Object.entries(others).map(([key, value]) => `${key === "q" ? "search" : spaced(key)}: ${value}`),
    ...(names ? [counted(names.length, "name")] : []),
  ];
}

function progress(job) {
  const bar = h("progress", { value: job.progress, "aria-label": "Progress" });
  return twoLines(bar, [outcome(job), ...exceptions(job)].join(" "));
}

function buttons(view, { id, action, state, changed }) {
  async function cancel() {
    await view.api.at("bulk", id).delete();
    toast("Cancelled. What it has done stays.");
    await view.refresh();
  }
  const undoable = action === "pause" && (changed > 0 || state === "running");
  const undo = () => askForBulkJob(view, "resume", { pause_job: id }, () => {});
  return [
    state === "running" && writeButton("Cancel job", cancel, { look: "small" }),
    undoable && writeButton("Undo…", undo, { look: "small starts-work" }),
  ];
}
