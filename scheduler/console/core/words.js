// The API's vocabulary in plain words.

export const RUN_STATES = ["pending", "running", "succeeded", "failed", "skipped", "cancelled", "unknown"];
export const ORIGINS = { sched: "Scheduled", manual: "Manual", backfill: "Backfill" };

export const CAUSES = {
  missed: "It was decided too late to run under the schedule's policy for missed instants.",
  overlap: "An earlier run was still open.",
  calendar: "A calendar excludes this instant.",
  backlog_full: "Too many of the schedule's runs were already waiting.",
  tenant_suspended: "The tenant was suspended.",
  not_entitled: "The tenant was not entitled to schedules.",
  quota_exceeded: "The tenant was over its quota.",
  attempts_exhausted: "No attempt got through. Repair the target, then redrive the run.",
  rejected: "The target refused the delivery in a way that a retry would not change. Repair it, then redrive the run.",
  target_unverified: "The target was not verified. Verify it, then redrive the run.",
  reported: "The job reported a failure.",
  replaced: "A later run replaced it.",
  paused: "The schedule was paused while the run waited.",
  deleted: "The schedule was deleted while the run waited.",
  requested: "Someone cancelled it.",
  outcome_unknown: "It was delivered, but no outcome or heartbeat came in time. A late report still settles it.",
};

const SYSTEM_PAUSES = {
  breaker: "Too many runs failed in a row. Repair the target, then resume the schedule.",
  tenant_suspended: "The tenant is suspended. The schedule resumes when the tenant is active again.",
  undecidable: "Its stored definition could not be read. Edit the schedule, then resume it.",
};

export function pauseSentence({ actor, reason }) {
  if (actor === "system") return `Paused by Duecourse. ${SYSTEM_PAUSES[reason] ?? reason}`;
  return reason ? `Paused by ${actor}: ${reason}` : `Paused by ${actor}.`;
}

export function spaced(code) {
  return code.replaceAll("_", " ").replace(/^(http|tls)\b/, (acronym) => acronym.toUpperCase());
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function number(value) {
  return value.toLocaleString("en");
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function ruleText({ cron, rrule, every, at }) {
  return cron ?? rrule ?? every ?? at;
}

/** For where the zone is shown beside it. */
export function ruleInWords({ summary, zone }) {
  return summary.replace(` (${zone})`, "");
}

export function scheduleState(schedule) {
  return schedule.state === "live" && schedule.finished ? "finished" : schedule.state;
}
