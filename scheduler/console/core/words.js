// The API's vocabulary in plain words.

import { tenantStatus } from "./tenant-status.js";

export const RUN_STATES = ["pending", "running", "succeeded", "failed", "skipped", "cancelled", "unknown"];
export const ORIGINS = { sched: "Scheduled", manual: "Manual", backfill: "Backfill" };

const LEFT_OUT = "The schedule's policy for missed instants, or its horizon, then left it out. A backfill can run it.";

export const CAUSES = {
  missed: `It was not decided in time. ${LEFT_OUT}`,
  overlap: "An earlier run was still open.",
  calendar: "A calendar excludes this instant.",
  backlog_full: "Too many of the schedule's runs were already waiting. A backfill can run it.",
  tenant_suspended: `It came due while the tenant was suspended. ${LEFT_OUT}`,
  not_entitled: `It came due while the tenant was not entitled to schedules. ${LEFT_OUT}`,
  quota_exceeded: `It came due while the tenant was over its quota. ${LEFT_OUT}`,
  attempts_exhausted: "No attempt got through. Repair the target, then redrive the run.",
  rejected: "The target refused the delivery in a way that a retry would not change. Repair it, then redrive the run.",
  target_unverified: "It was not sent, because its target was not verified. Verify the target, then redrive the run.",
  deadline_exceeded: "It had not succeeded by the schedule's deadline. If it is a dead letter, a redrive delivers it.",
  reported: "The job reported a failure.",
  replaced: "A later run replaced it.",
  paused: "The schedule was paused before the run was delivered. A redrive delivers it.",
  deleted: "The schedule was deleted while the run waited.",
  requested: "Someone cancelled it.",
  outcome_unknown: "It was delivered, but no outcome or heartbeat came in time. A late report still settles it.",
};

/** Why a run ended as it did. Only a one-off fails as missed; other instants are skipped. */
export function causeSentence({ state, cause }) {
  if (state === "failed" && cause === "missed")
    return "It was not sent, because the one-off was missed and could no longer catch up. Redrive it to run it now.";
  return CAUSES[cause];
}

const SYSTEM_PAUSES = {
  breaker:
    "Too many runs failed in a row. Runs in retry go on, but no new instant runs. " +
    "Repair the target, then resume the schedule, catching up if you want those instants.",
  tenant_suspended:
    "The tenant is suspended, so its runs wait. When it is active again, the schedule resumes and catches up.",
  undecidable: "Its stored definition could not be read. Once it can, the schedule resumes and catches up by itself.",
};

export function pauseSentence({ actor, actor_name: name = actor, reason }) {
  if (actor === "system") return `Paused by Duecourse. ${SYSTEM_PAUSES[reason] ?? reason}`;
  return reason ? `Paused by ${name}: ${reason}` : `Paused by ${name}.`;
}

export function spaced(code) {
  return code.replaceAll("_", " ").replace(/^(http|tls)\b/, (acronym) => acronym.toUpperCase());
}

/** A name from the API, such as `max_runs`, stays as it is. */
export function capitalised(text) {
  if (/^[a-z]+_/.test(text)) return text;
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function number(value) {
  return value.toLocaleString("en");
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function ruleText({ any, cron, dialect, rrule, every, at }) {
  if (dialect) return `${cron} (${dialect})`;
  return any?.map(ruleText).join("; ") ?? cron ?? rrule ?? every ?? at;
}

/** For where the zone is shown beside it. */
export function ruleInWords({ summary, zone }) {
  return summary.replace(` (${zone})`, "");
}

/** The last of a finished one-off's `recent` runs, if it was never sent. */
export function unrunOneOff({ recurrence, finished, recent: [last] = [] }) {
  const unsent = last && (last.state === "skipped" || ["paused", "missed"].includes(last.cause));
  return finished && recurrence.at && unsent ? last : null;
}

export function scheduleState(schedule) {
  if (schedule.state !== "live") return schedule.state;
  if (schedule.finished) return unrunOneOff(schedule) ? "did_not_run" : "finished";
  return tenantStatus.barred ? "blocked" : "live";
}
