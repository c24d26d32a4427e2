"""Which missed instants never run. The cost grows with the excluded periods among them, not with their number."""

from datetime import datetime, timedelta

from scheduler.decisions.scheduling.occurrences import (
    Calendars,
    Occurrence,
    last_instant_before,
    next_occurrence,
    occurrences,
)
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Span, Timeline
from schemas.vocabulary import MissedPolicy

_ONE_SECOND = timedelta(seconds=1)


def last_dropped_instant(
    first: Occurrence,
    timeline: Timeline,
    policy: MissedPolicy,
    *,
    missed_before: datetime,
    now: datetime,
    calendars: Calendars,
    runs_counted: int,
) -> datetime | None:
    """Return the last instant of the lost stretch that starts at `first`, or None if `first` still runs.

    `first` is a missed occurrence. A stretch stays within one span, so that its record names the one version that
    governed it.
    """
    horizon = now - timedelta(seconds=first.version.spec.catchup_horizon_s)
    if policy == "all":
        return last_instant_before(first, min(horizon, missed_before))
    last = last_instant_before(first, missed_before) or first.instant
    if policy == "skip" or last < horizon:
        return last
    if _any_included_after(timeline, last, now, calendars, runs_counted):
        return last
    latest = _last_included(first.span, max(first.instant, horizon) - ONE_MICROSECOND, last, calendars)
    return last_instant_before(first, latest) if latest else last


def is_wholly_excluded(first: Occurrence, last: datetime, calendars: Calendars) -> bool:
    """Return whether calendars exclude every instant of the stretch from `first` through `last`."""
    return bool(first.excluded_by) and not _first_included(first.span, first.instant, last, calendars)


def _first_included(span: Span, after: datetime, through: datetime, calendars: Calendars) -> datetime | None:
    """Return the first instant that no calendar excludes."""
    found = occurrences([span], after, through, calendars, one_per_exclusion=True)
    return next((occurrence.instant for occurrence in found if not occurrence.excluded_by), None)


def _last_included(span: Span, after: datetime, through: datetime, calendars: Calendars) -> datetime | None:
    """Find the last instant that no calendar excludes, by bisection. `through` is an instant, and often the answer."""
    found = _first_included(span, through - ONE_MICROSECOND, through, calendars)
    probe = after
    while found != through and after < through:
        if instant := _first_included(span, probe, through, calendars):
            found = after = instant
        else:
            through = probe
        probe = after if through - after <= _ONE_SECOND else after + (through - after) / 2
    return found


def _any_included_after(
    timeline: Timeline, after: datetime, through: datetime, calendars: Calendars, runs_counted: int
) -> bool:
    while (found := next_occurrence(timeline.spans, after, runs_counted)) and found.instant <= through:
        if _first_included(found.span, after, through, calendars):
            return True
        after = found.span.through
    return False
