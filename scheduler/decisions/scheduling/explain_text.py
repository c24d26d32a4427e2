"""The verdicts and sentences of `explain`, written for someone who will paste them into a ticket."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.blocks import Block, Blocks, Period
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.missed import why_missed
from scheduler.decisions.scheduling.occurrences import Occurrence
from scheduler.decisions.scheduling.timeline import NEVER, Pause
from scheduler.decisions.tenant_policy import BLOCKED_SENTENCES, TenantPolicy
from scheduler.recurrence import load_zone
from scheduler.recurrence.wording import counted
from schemas.times import format_instant
from schemas.vocabulary import SYSTEM_ACTOR

_SYSTEM_PAUSES = {
    "tenant_suspended": "for the tenant's suspension (tenant_suspended)",
    "breaker": "after too many runs had failed in a row (breaker)",
    "undecidable": "when its stored definition could not be read (undecidable)",
}
_ON_TIME = timedelta(seconds=2)  # a run that starts sooner than this is said to have run at its instant
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
_CAUSES: dict[str | None, str] = {
    **{
        blocked_reason: sentence.replace(" is ", " was ").replace(" has ", " had ")
        for blocked_reason, sentence in BLOCKED_SENTENCES.items()
    },
    "calendar": "a calendar excludes it",
    "backlog_full": "too many of the schedule's runs were already waiting",
    "attempts_exhausted": "no attempt got through",
    "rejected": "the target rejected it",
    "target_unverified": "its target was not verified",
    "reported": "the job reported a failure",
    "replaced": "a later run replaced it",
    "paused": "a pause stopped the schedule",
    "deleted": "the schedule was deleted",
    "requested": "someone asked for that",
}


class Verdict(NamedTuple):
    name: str  # a run's state, or why there is no run
    clause: str  # follows "it"
    run: Run | None = None


def clock(wall: datetime) -> str:
    return f"{wall:%H:%M:%S}" if wall.second else f"{wall:%H:%M}"


def day(wall: datetime) -> str:
    return f"{wall.day} {wall:%B} {wall.year}"


def local(instant: datetime, zone: ZoneInfo) -> str:
    wall = instant.astimezone(zone)
    return f"{clock(wall)} on {day(wall)} in {zone.key}"


def stamp(run: Run) -> str:
    return f"(version {run.version.number}, tzdata {run.tzdata_version})"


def of_pause(pause: Pause) -> str:
    if pause.actor == SYSTEM_ACTOR:
        who, why = "the service", " " + _SYSTEM_PAUSES.get(pause.reason or "", "")
    else:
        who, why = pause.actor, f' with the reason "{pause.reason}"' if pause.reason else ""
    end = f", until {format_instant(pause.until)}" if pause.until else ""
    if pause.resumed_at and pause.resumed_at != pause.until:
        end += f", and it was resumed at {format_instant(pause.resumed_at)}"
    return f"{who} paused the schedule at {format_instant(pause.paused_at)}{why}{end}"


def of_block(block: Block) -> str:
    return f"it waited for a block of the tenant ({block.cause})"


def _attempts(run: Run) -> str:
    return f"{run.attempt_count} attempt{'' if run.attempt_count == 1 else 's'}"


def duration(seconds: float) -> str:
    """Return a length of time in its largest whole unit, such as "3 days"."""
    unit, length = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return counted(int(seconds // length), unit)


def _beyond_horizon(run: Run, decided_at: datetime) -> str | None:
    late_s, horizon_s = (
        (decided_at - (run.missed_through or run.instant)).total_seconds(),
        run.version.spec.catchup_horizon_s,
    )
    if late_s <= horizon_s or run.version.spec.missed_policy == "skip":
        return None
    return f"by {duration(late_s)}, which is beyond catchup_horizon_s ({duration(horizon_s)})"


def _missed_one_off(run: Run, decided_at: datetime) -> str:
    """Return why a one-off became a dead letter without an attempt."""
    return "it was missed " + (_beyond_horizon(run, decided_at) or "while the tenant's catchup_rate_pct was 0")


def _why_missed(run: Run) -> str:
    spec, what = run.version.spec, "it was"
    if run.missed_through and run.missed_through > run.instant:
        what = f"the instants from {format_instant(run.instant)} through {format_instant(run.missed_through)} were"
    stop = "" if run.cause == "missed" else f"{_CAUSES[run.cause]}, so "
    if beyond := _beyond_horizon(run, run.finished_at or run.instant):
        return f"{stop}{what} missed {beyond}"
    policy = {
        "skip": "missed_policy=skip runs no missed instant",
        "latest": "missed_policy=latest runs only the last missed instant, unless an on-time one follows",
        "all": "the tenant's catchup_rate_pct left no room to catch up",
    }
    return f"{stop}{what} missed, and {policy[spec.missed_policy]}"


def why_ended(run: Run) -> str:
    """Return the cause of a run that failed, was skipped or was cancelled, as a clause that follows "because"."""
    spec = run.version.spec
    if (run.state, run.cause) == ("failed", "missed"):
        return _missed_one_off(run, run.finished_at or run.instant)
    if run.cause == "deadline_exceeded":
        what = "was delivered, but reported no success" if run.delivered_at else "was not delivered"
        return f"it {what} within deadline_s ({spec.deadline_s} s)"
    if run.missed_through:
        return _why_missed(run)
    if run.cause == "overlap":
        return f"run {run.blocked_by} was still open, under overlap_policy={spec.overlap_policy}"
    return _CAUSES[run.cause]


def of_run(run: Run) -> str:
    """Return what became of a run, as a clause that follows "it"."""
    zone = load_zone(run.version.spec.zone)
    how = {"sched": "", "backfill": " by a backfill", "manual": " by hand"}[run.origin]
    start = run.started_at if run.started_at and run.started_at - run.instant >= _ON_TIME else run.instant
    ran = f"ran{how} at {clock(start + timedelta(seconds=run.utc_offset_s))}"
    if start - run.instant >= timedelta(minutes=1):
        ran = f"ran{how} late, at {local(start, zone)},"
    match run.state:
        case "succeeded":
            return f"{ran} and succeeded" + (f" after {_attempts(run)}" if run.attempt_count > 1 else "")
        case "running":
            return f"{ran} and is still running"
        case "pending":
            return f"is pending after {_attempts(run)}" if run.attempt_count else "is pending"
        case "unknown":
            return f"{ran} but no outcome was reported within {run.version.spec.work_timeout_s} s (outcome_unknown)"
        case "failed":
            after = f" after {_attempts(run)}" if run.attempt_count else ""
            return f"failed{after} because {why_ended(run)} ({run.cause})"
    return f"was {run.state} because {why_ended(run)} ({run.cause})"


def verdict_without_run(
    occurrence: Occurrence,
    pauses: Sequence[Pause],
    due_row: DueRow | None,
    tenant: TenantPolicy,
    blocks: Blocks,
    now: datetime,
) -> Verdict:
    """Return why one of a schedule's occurrences has no record."""
    instant, blocked_reason = occurrence.instant, tenant.blocked_reason
    blocked = BLOCKED_SENTENCES[blocked_reason] if blocked_reason else None
    deferred_for = due_row.deferred_for if due_row and (due_row.deferred_after or NEVER) < instant else None
    spec = occurrence.version.spec
    waited_for_block = deferred_for in BLOCKED_SENTENCES and instant <= now
    if waited_for_block and not blocked and not any(pause.drops(instant) for pause in pauses):
        return _after_block(occurrence, blocks.covering(instant))
    afterwards = f"it counts as missed, and follows missed_policy={spec.missed_policy}"
    if waited_for_block and due_row and not why_missed(occurrence, blocks, due_row.deferred_through, now):
        afterwards = "it came due while the tenant was not blocked, so it runs when that ends, within catchup_horizon_s"
    if occurrence.excluded_by:
        afterwards = f"it will be skipped, because calendar {occurrence.excluded_by} excludes it"
    elif spec.deadline_s:
        deadline = instant + timedelta(seconds=spec.deadline_s)
        afterwards += f", unless its deadline passes first, at {format_instant(deadline)}"
    for pause in pauses:
        if pause.drops(instant):
            did = "will not run unless resumed" if instant > now else "did not run"
            return Verdict("paused", f"{did}, because {of_pause(pause)}")
        if pause.covers(instant) and pause.resumed_at is None:
            return Verdict("paused", f"waits, because {of_pause(pause)}; {afterwards}")
    if instant > now:
        caveat = f", and will not start as long as {blocked}" if blocked else ""
        if occurrence.excluded_by:
            caveat = f", and will be skipped because calendar {occurrence.excluded_by} excludes it"
        if spec.series.makes_up_for_gap(instant):
            time = clock(instant.astimezone(load_zone(spec.zone)))
            caveat = f" at {time}{caveat}" if caveat else f", and will run at {time}"
        return Verdict("upcoming", f"is still to come{caveat}")
    if deferred_for:
        why = f"{blocked} ({blocked_reason})" if blocked else "the schedule was stopped when it came due"
        return Verdict("deferred", f"waits, because {why}; {afterwards}")
    if due_row and due_row.next_instant <= instant:
        behind = f"the schedule's first undecided instant is {format_instant(due_row.next_instant)}"
        return Verdict("overdue", f"is overdue: no worker has decided it yet, and {behind}")
    return Verdict("overdue", "should have a record and has none; `duecourse verify` lists such holes")


def _after_block(occurrence: Occurrence, period: Period | None) -> Verdict:
    """Return the verdict on a due instant whose tenant is no longer blocked, before a worker has noticed that."""
    if period is None:
        return Verdict("overdue", "is overdue: the tenant was not blocked then, and no worker has decided it yet")
    policy = f"missed_policy={occurrence.version.spec.missed_policy}"
    why = f"{_CAUSES[period.cause]} ({period.cause}) until {format_instant(period.through)}"
    return Verdict("deferred", f"was missed because {why}; it will follow {policy}")
