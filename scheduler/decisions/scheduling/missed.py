"""Which missed instants never run. The cost does not grow with their number."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Due, Span, Timeline
from scheduler.recurrence import Calendar, load_zone
from schemas.vocabulary import MissedPolicy

_MOST_EXCLUSIONS = 4000  # excluded stretches that the search for one `latest` steps over
_SECOND = timedelta(seconds=1)


def last_from(due: Due, before: datetime) -> datetime | None:
    """Return the last instant of `due`'s span from `due` up to just before the given time."""
    if before <= due.instant:
        return None
    if (due.span.next_after(due.instant) or before) >= before:
        return due.instant
    return due.span.last_before(before, due.instant - ONE_MICROSECOND) or due.instant


def lost_through(
    due: Due,
    timeline: Timeline,
    policy: MissedPolicy,
    *,
    missed_before: datetime,
    now: datetime,
    calendars: Mapping[str, Calendar],
    runs_counted: int,
) -> datetime | None:
    """Return the last of the lost instants that start at `due`, a missed one, or None if `due` itself still runs.

    A stretch stays within one span, so that its record names the one version that governed it.
    """
    horizon = now - timedelta(seconds=due.version.spec.catchup_horizon_s)
    if policy == "all":
        return last_from(due, min(horizon, missed_before))
    last = last_from(due, missed_before) or due.instant
    if policy == "skip" or last < horizon:
        return last
    search = _IncludedInstants(calendars)
    if search.any_after(timeline, last, now, runs_counted):
        return last
    latest = search.last(due.span, max(due.instant, horizon) - ONE_MICROSECOND, last)
    return last_from(due, latest) if latest else last


class _IncludedInstants:
    """Finds instants that no calendar excludes, stepping over a whole excluded stretch at a time."""

    def __init__(self, calendars: Mapping[str, Calendar]) -> None:
        self._calendars = calendars
        self._steps_left = _MOST_EXCLUSIONS

    def first(self, span: Span, after: datetime, through: datetime) -> datetime | None:
        spec = span.version.spec
        zone = load_zone(spec.zone)
        own = [self._calendars[name] for name in spec.calendars if name in self._calendars]
        while (instant := span.next_after(after)) and instant <= through:
            ends = [end for calendar in own if (end := calendar.excluded_until(instant, zone))]
            if not ends:
                return instant
            if (steps_left := self._steps_left - 1) < 0:
                return None
            self._steps_left, after = steps_left, max(instant, max(ends) - ONE_MICROSECOND)
        return None

    def last(self, span: Span, after: datetime, through: datetime) -> datetime | None:
        """Halves the range. `through` is an instant, and most often the answer."""
        found = self.first(span, through - ONE_MICROSECOND, through)
        probe = after
        while found != through and after < through:
            if instant := self.first(span, probe, through):
                found = after = instant
            else:
                through = probe
            probe = after if through - after <= _SECOND else after + (through - after) / 2
        return found

    def any_after(self, timeline: Timeline, after: datetime, through: datetime, runs_counted: int) -> bool:
        while (due := timeline.next_after(after, runs_counted)) and due.instant <= through:
            if self.first(due.span, after, through):
                return True
            after = due.span.through
        return False
