"""The words of `explain`: what became of a run, for someone who will paste it into a ticket."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from scheduler.decisions.runs import Run
from scheduler.decisions.standing import BAR_SENTENCES
from scheduler.decisions.timeline import Pause
from scheduler.recurrence import load_zone
from schemas.times import format_instant
from schemas.vocabulary import SYSTEM_ACTOR

_SYSTEM_PAUSES = {
    "tenant_suspended": "because the tenant was suspended (tenant_suspended)",
    "breaker": "because too many runs failed in a row (breaker)",
    "undecidable": "because its stored definition could not be read (undecidable)",
}
_CAUSES: dict[str | None, str] = {
    **{bar: sentence.replace(" is ", " was ").replace(" has ", " had ") for bar, sentence in BAR_SENTENCES.items()},
    "calendar": "a calendar excludes it",
    "backlog_full": "too many of the schedule's runs were already waiting",
    "attempts_exhausted": "no attempt got through",
    "rejected": "the target rejected it",
    "target_unverified": "its target was not verified",
    "reported": "the job reported a failure",
    "replaced": "a later run replaced it",
    "paused": "the schedule was paused",
    "deleted": "the schedule was deleted",
    "requested": "someone asked for that",
}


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
        why = " " + _SYSTEM_PAUSES.get(pause.reason or "", "")
    else:
        why = f' with the reason "{pause.reason}"' if pause.reason else ""
    until = f", and it was resumed at {format_instant(pause.resumed_at)}" if pause.resumed_at else ""
    return f"{pause.actor} paused the schedule at {format_instant(pause.paused_at)}{why}{until}"


def _attempts(run: Run) -> str:
    return f"{run.attempt_count} attempt{'' if run.attempt_count == 1 else 's'}"


def _why(run: Run) -> str:
    rules = run.version.rules
    if run.missed_through:
        stretch = f"{format_instant(run.instant)} through {format_instant(run.missed_through)}"
        return f"the instants from {stretch} were decided too late to run under missed_policy={rules.missed_policy}"
    if run.cause == "overlap":
        return f"run {run.blocked_by} was still open, under overlap_policy={rules.overlap_policy}"
    return _CAUSES[run.cause]


def of_run(run: Run) -> str:
    """A clause that follows "it"."""
    zone = load_zone(run.version.rules.zone)
    how = {"sched": "", "backfill": " by a backfill", "manual": " by hand"}[run.origin]
    ran = f"ran{how} at {clock(run.instant + timedelta(seconds=run.utc_offset_s))}"
    if run.started_at and (run.started_at - run.instant).total_seconds() >= 60:
        ran = f"ran{how} late, at {local(run.started_at, zone)},"
    match run.state:
        case "succeeded":
            return f"{ran} and succeeded" + (f" after {_attempts(run)}" if run.attempt_count > 1 else "")
        case "running":
            return f"{ran} and is still running"
        case "pending":
            return f"is pending after {_attempts(run)}" if run.attempt_count else "is pending"
        case "unknown":
            return f"{ran} but no outcome was reported within {run.version.rules.work_timeout_s} s (outcome_unknown)"
        case "failed":
            after = f" after {_attempts(run)}" if run.attempt_count else ""
            return f"failed{after} because {_why(run)} ({run.cause})"
    return f"was {run.state} because {_why(run)} ({run.cause})"
