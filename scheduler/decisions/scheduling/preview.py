"""A definition's coming instants: for previews, dry runs and `next_run_at`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from scheduler.decisions.scheduling.anchors import with_anchors
from scheduler.decisions.scheduling.move_checks import check_moves
from scheduler.decisions.scheduling.move_text import describe
from scheduler.decisions.scheduling.new_rules import check_new_rules
from scheduler.decisions.scheduling.occurrences import (
    NO_CALENDARS,
    Calendars,
    Occurrence,
    included_instants,
    occurrences,
)
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.timeline import NEVER, ONE_MICROSECOND, Span, span_of
from scheduler.decisions.spec import RecurrenceRule, ScheduleSpec, Version, rule_from_json
from scheduler.recurrence import parse
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.surprises import surprises
from schemas.errors import DuecourseError, InvalidInput
from schemas.times import format_instant, format_time
from schemas.vocabulary import OnExcluded

MAX_EXCLUSIONS = 2000  # excluded periods that one search steps over before it gives up
MAX_EXCLUDED_SHOWN = 100
MAX_COUNTED_RUNS = 20_000  # the most instants that are counted to find where `max_runs` ends
_NEXT_RUN_EXCLUSIONS = 100  # fewer, because one page of schedules asks for `next_run_at` a thousand times


class Upcoming(NamedTuple):
    instant: datetime
    local: datetime
    note: str | None  # how a clock change bears on it
    due_by: datetime  # the latest dispatch under jitter
    moved_from: datetime | None


class Saving(NamedTuple):
    """When a definition would be saved, and what it would take over from the schedule that it replaces."""

    now: datetime
    rules: Sequence[RecurrenceRule] = ()
    runs_counted: int = 0


@dataclass
class Preview:
    description: str
    zone: str
    details: list[Upcoming]
    excluded: list[datetime]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        """Return it as both the API and the offline command show it."""
        return {
            "instants": [format_instant(each.instant) for each in self.details],
            "description": self.description,
            "zone": self.zone,
            "details": [
                {
                    "instant": format_instant(each.instant),
                    "local": each.local.isoformat(timespec="seconds"),
                    "note": each.note,
                    "due_by": format_time(each.due_by),
                    "moved_from": each.moved_from and format_instant(each.moved_from),
                }
                for each in self.details
            ],
            "excluded": [format_instant(instant) for instant in self.excluded],
            "warnings": self.warnings,
        }


def check_bounds(starts_at: datetime | None, ends_at: datetime | None) -> None:
    if starts_at and ends_at and ends_at < starts_at:
        raise InvalidInput("ends_at", "is before starts_at, so the schedule could never run")


def preview(
    recurrence: Mapping[str, Any],
    zone: str | None,
    after: datetime,
    count: int,
    *,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    max_runs: int | None = None,
    jitter_s: int = 0,
    calendars: Calendars = NO_CALENDARS,
    on_excluded: OnExcluded = "skip",
    offset_days: int = 0,
    saving: Saving | None = None,
) -> Preview:
    """Return the next `count` instants of a definition that is not stored, and the first few that calendars exclude.

    Without `saving`, it is taken to be created at `after`.
    """
    saving = saving or Saving(after)
    notes = ["nothing runs before it is saved, so these instants are from now"] if after < saving.now else []
    after = max(after, saving.now)
    series = parse(anchored := with_anchors(recurrence, saving.now, saving.rules, starts_at=starts_at), zone)
    rule, zone = rule_from_json(anchored), series.zone.key
    check_new_rules(rule, series.zone)
    spec = ScheduleSpec(
        recurrence=rule,
        zone=zone,
        starts_at=starts_at,
        ends_at=ends_at,
        calendars=tuple(calendars),
        on_excluded=on_excluded,
        offset_days=offset_days,
    )
    check_bounds(starts_at, ends_at)
    version = _unsaved_version(spec, saving.now)
    placement = Placement(version, calendars=dict(calendars)) if spec.moves else None
    if placement:
        check_moves(placement.series, after)
    if max_runs is not None:
        left = _runs_left(span_of(version, saving.now, after, placement), calendars, max_runs - saving.runs_counted)
        if left is None:
            notes.append("max_runs may be used up before these instants, which are too far ahead to count")
        elif left <= 0:
            return Preview(describe(spec), zone, [], [], [f"nothing more runs, as max_runs ({max_runs:,}) is used up"])
        count = min(count, left or count)
    span = span_of(version, after, placement=placement)
    runs, excluded = _coming(span, calendars, count)
    jitter = timedelta(seconds=jitter_s)
    details = [
        Upcoming(instant, instant.astimezone(series.zone), series.clock_note(instant), instant + jitter, moved_from)
        for instant, _, _, moved_from in runs
    ]
    why_none = "the calendars exclude every instant in sight" if excluded else "there are no further instants"
    warnings = surprises_of(spec, after) if runs else [why_none]
    return Preview(describe(spec), zone, details, excluded, notes + warnings)


def _coming(span: Span, calendars: Calendars, count: int) -> tuple[list[Occurrence], list[datetime]]:
    """Return the span's first runs, and the first few excluded instants among them.

    Finding moved runs is costly, so the span is searched again only if something is excluded.
    """
    runs, exclusions = list[Occurrence](), 0
    for each in occurrences([span], span.after, calendars=calendars, one_per_exclusion=True):
        if each.excluded_by:
            exclusions += 1
        else:
            runs.append(each)
        if len(runs) == count or exclusions == MAX_EXCLUSIONS + MAX_EXCLUDED_SHOWN:
            break
    through = runs[-1].instant if len(runs) == count else NEVER
    passed = occurrences([span], span.after, through, calendars) if exclusions else ()
    return runs, list(islice((each.instant for each in passed if each.excluded_by), MAX_EXCLUDED_SHOWN))


def _runs_left(passed: Span, calendars: Calendars, allowed: int) -> int | None:
    """Return how many of the allowed runs are left after a span, or None if it has too many to count."""
    if allowed <= 0 or passed.through <= passed.after:
        return allowed
    instants = islice(included_instants(passed, calendars, MAX_EXCLUSIONS), min(allowed, MAX_COUNTED_RUNS))
    used = sum(1 for _ in with_checkpoints(instants))
    return None if used == MAX_COUNTED_RUNS < allowed else allowed - used


def surprises_of(spec: ScheduleSpec, now: datetime) -> list[str]:
    """Return the warnings about rules that are legal but often not what was meant."""
    return list(surprises(spec.recurrence.to_json(), spec.zone, max(now, spec.starts_at or now), spec.ends_at))


def _unsaved_version(spec: ScheduleSpec, effective_at: datetime) -> Version:
    return Version(
        version_id="",
        trigger_id="",
        tenant_id="",
        name="",
        number=0,
        effective_at=effective_at,
        payload_bytes=0,
        description=None,
        labels="{}",
        spec=spec,
    )


def next_run_at(
    version: Version,
    next_instant: datetime,
    calendars: Calendars,
    placement: Placement | None = None,
    paused_until: datetime | None = None,
    *,
    deferred: bool = False,
) -> datetime | None:
    """Return the due row's instant or, if a calendar or the pause excludes that, the first later one that runs.

    A deferred row may be due at a time that is no instant.
    """
    if next_instant == NEVER:
        return None
    earliest = max(next_instant, paused_until or next_instant)
    if earliest == next_instant and not deferred and not any(name in calendars for name in version.spec.calendars):
        return next_instant
    try:
        span = span_of(version, earliest - ONE_MICROSECOND, placement=placement)
        return next(included_instants(span, calendars, _NEXT_RUN_EXCLUSIONS), None)
    except DuecourseError:
        return next_instant


def has_coming_instant(
    version: Version, after: datetime, calendars: Calendars, runs_counted: int, placement: Placement | None
) -> bool:
    """Return whether any later instant of the version would run. A damaged version has none."""
    if version.spec.max_runs is not None and version.spec.max_runs <= runs_counted:
        return False
    try:
        return any(included_instants(span_of(version, after, placement=placement), calendars, MAX_EXCLUSIONS))
    except DuecourseError:
        return False
