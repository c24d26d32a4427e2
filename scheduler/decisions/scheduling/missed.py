"""Which missed instants never run. The cost does not grow with their number."""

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

_MAX_EXCLUSIONS = 4000  # excluded periods that one search for `latest` steps over
_ONE_SECOND = timedelta(seconds=1)


def lost_through(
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
    search = _IncludedSearch(calendars)
    if search.any_after(timeline, last, now, runs_counted):
        return last
    latest = search.last(first.span, max(first.instant, horizon) - ONE_MICROSECOND, last)
    return last_instant_before(first, latest) if latest else last


class _IncludedSearch:
    """Finds instants that no calendar excludes. All its searches share one limit on excluded periods."""

    def __init__(self, calendars: Calendars) -> None:
        self._calendars = calendars
        self._exclusions_left = _MAX_EXCLUSIONS

    def first(self, span: Span, after: datetime, through: datetime) -> datetime | None:
        for occurrence in occurrences([span], after, through, self._calendars, one_per_exclusion=True):
            if not occurrence.excluded_by:
                return occurrence.instant
            if not self._exclusions_left:
                return None
            self._exclusions_left -= 1
        return None

    def last(self, span: Span, after: datetime, through: datetime) -> datetime | None:
        """Find the last one by bisection. `through` must be an instant, and is most often the answer."""
        found = self.first(span, through - ONE_MICROSECOND, through)
        probe = after
        while found != through and after < through:
            if instant := self.first(span, probe, through):
                found = after = instant
            else:
                through = probe
            probe = after if through - after <= _ONE_SECOND else after + (through - after) / 2
        return found

    def any_after(self, timeline: Timeline, after: datetime, through: datetime, runs_counted: int) -> bool:
        while (found := next_occurrence(timeline.spans, after, runs_counted)) and found.instant <= through:
            if self.first(found.span, after, through):
                return True
            after = found.span.through
        return False
