// One run: why it ended as it did, its attempts, and what can still be done to it.

import { h } from "../core/dom.js";
import { between, now, relative, spelled, stamp } from "../core/time.js";
import { capitalised, causeSentence, ORIGINS, spaced } from "../core/words.js";
import { writeButton } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { notice, toast } from "../ui/notices.js";
import { badge, card, codeBlock, facts, muted, pageHeader, time, toneOf } from "../ui/parts.js";
import { timeTaken } from "./runs.js";

export const DISMISSAL_REASON = { name: "reason", label: "Reason", wide: true, hint: "Optional, for the audit trail." };
const OUTCOME_FIELDS = [
  {
    name: "state",
    label: "Outcome",
    control: controls.oneOf,
    wide: true,
    options: [
      ["succeeded", "Succeeded"],
      ["failed", "Failed"],
    ],
  },
  { name: "cause", label: "Cause", control: controls.paragraph, wide: true },
];

export async function runPage(view) {
  const api = view.api.at("runs", view.params.id);
  return view.live(async () => describe(view, api, await api.get()), { essential: true, everyMs: 1500 });
}

function describe(view, api, run) {
  const name = run.schedule_name;
  return [
    pageHeader({
      title: `Run of ${stamp(run.scheduled_at)}`,
      trail: [
        ["Runs", view.href("runs")],
        [name, view.scheduleHref(name, run.schedule_id)],
      ],
      badges: [badge(run.state), run.dead_letter && badge("dead_letter"), run.dismissed_at && badge("dismissed")],
      actions: actions(view, api, run),
    }),
    reason(view, run),
    h("div.columns", card("Attempts", attempts(run)), card("Details", details(view, run))),
  ];
}

function reason(view, run) {
  if (run.state === "pending") return waiting(run);
  if (!run.cause) return null;
  return notice(
    { failed: "bad", unknown: "warn" }[run.state] ?? "info",
    `${capitalised(run.state)}: ${spaced(run.cause)}.`,
    causeSentence(run),
    run.missed_through &&
      ` It stands for every instant from ${stamp(run.missed_from)} through ${stamp(run.missed_through)}.`,
    run.blocked_by && [" ", h("a", { href: view.href("runs", run.blocked_by) }, "See that run.")],
  );
}

function waiting({ waits_for: cause, next_attempt_at: retry, due_at: due }) {
  if (cause) return notice("info", "Waiting.", `${capitalised(cause)}.`);
  if (Date.parse(retry) > now()) return notice("warn", "It will be tried again", relative(retry), ".");
  if (Date.parse(due) > now()) return notice("info", "Waiting.", `Its jitter ends ${relative(due)}.`);
  return notice("info", "Waiting.", "It is ready, and a worker will send it next.");
}

function attempts(run) {
  if (run.attempts.length) return h("ol.steps", run.attempts.toReversed().map(attempt));
  const published = run.action === "event" && run.started_at;
  return h(
    "p.muted",
    published ? "It is delivered as a schedule.triggered event, which needs no attempt." : "None was made.",
  );
}

function attempt({
  n,
  endpoint,
  dispatched_at: sent,
  finished_at: ended,
  transport_result: result,
  http_status: status,
  error,
  response,
}) {
  const state = result ?? "running";
  const tone = ["delivered", "running"].includes(state) ? toneOf(state) : "bad";
  return h(
    `li.step.${tone}`,
    { "data-key": n },
    h("div.title", h("strong", `Attempt ${n}`), badge(state, tone), status && h("code", `HTTP ${status}`)),
    h("p.muted", time(sent), ended && ` · took ${between(sent, ended)}`, " · ", endpoint),
    error && codeBlock(error),
    response && [h("p.muted", "The start of its answer:"), codeBlock(response)],
  );
}

function details(view, run) {
  const { outcome, target } = run;
  const version = h(
    "a",
    { href: view.scheduleHref(run.schedule_name, run.schedule_id, "versions") },
    `version ${run.schedule_version}`,
  );
  return facts([
    ["Schedule", [run.schedule_name, ", ", version]],
    ["Origin", ORIGINS[run.origin]],
    ["Target", target ? h("a", { href: view.href("targets", target) }, target) : "None: an event"],
    ["Local time", [spelled(run.scheduled_local), muted(" ", run.zone)]],
    ["Moved from", run.moved_from && time(run.moved_from)],
    ["Decided", time(run.decided_at)],
    ["Due", time(run.due_at)],
    ["Started", run.started_at && [time(run.started_at), muted(` after ${between(run.due_at, run.started_at)}`)]],
    ["Finished", run.finished_at && [time(run.finished_at), run.started_at && muted(` took ${timeTaken(run)}`)]],
    ["Outcome", outcome && [badge(outcome.state), muted(` by ${outcome.reported_by} at `, time(outcome.reported_at))]],
    ["Reported cause", outcome?.cause],
    ["Dismissed", time(run.dismissed_at)],
    ["Redrives", run.redrives || null],
    ["Zone rules", `tzdata ${run.tzdata_version}`],
    ["Id", h("code", run.id)],
  ]);
}

function actions(view, api, run) {
  const open = ["pending", "running"].includes(run.state);
  const delivered =
    run.outcome ||
    run.attempts.some((each) => each.transport_result === "delivered") ||
    (run.action === "event" && run.started_at);
  const awaitsReport = run.state === "unknown" || (run.state === "running" && delivered);
  const canRedrive = run.dead_letter || run.dismissed_at || (run.state === "cancelled" && !delivered);

  async function heartbeat() {
    const { deadline } = await api.at("heartbeat").post();
    toast(deadline ? `It now has until ${stamp(deadline)} to report.` : "The run has already ended.");
  }

  return [
    canRedrive && redriveButton(view, run, { look: "primary", icon: "redrive" }),
    run.dead_letter && dismissButton(view, run),
    awaitsReport && writeButton("Report outcome", () => askForOutcome(view, api)),
    awaitsReport && open && writeButton("Send heartbeat", heartbeat),
    open && writeButton("Cancel run", () => askToCancel(view, api), { look: "danger" }),
  ];
}

export function redriveButton(view, run, options) {
  async function redrive() {
    await view.api.at("runs", run.id, "redrive").post();
    toast("Redriven. It keeps its id and gets a fresh budget of attempts.");
    await view.refresh();
  }
  return writeButton("Redrive", redrive, { ...options, look: `${options.look} starts-work` });
}

export function dismissButton(view, run, options) {
  const question = {
    title: "Dismiss this dead letter?",
    text: "It leaves the list without being delivered. Its record stays, and its page can still redrive it.",
    fields: [DISMISSAL_REASON],
    confirm: "Dismiss it",
    danger: true,
    async submit(values) {
      await view.api.at("runs", run.id, "dismiss").post(values);
      await view.refresh();
    },
  };
  return writeButton("Dismiss", () => ask(question), options);
}

function askForOutcome(view, api) {
  ask({
    title: "Report the outcome",
    text: "Use this when the job cannot report for itself. The first report is final.",
    fields: OUTCOME_FIELDS,
    confirm: "Report",
    async submit(outcome) {
      await api.at("outcome").post(outcome);
      await view.refresh();
    },
  });
}

function askToCancel(view, api) {
  ask({
    title: "Cancel this run?",
    text: "It is not tried again. A job that is already working learns of it at its next heartbeat.",
    confirm: "Cancel the run",
    danger: true,
    async submit() {
      await api.at("cancel").post();
      await view.refresh();
    },
  });
}
