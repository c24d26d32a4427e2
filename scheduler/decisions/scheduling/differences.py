"""The first instants at which two versions of a schedule differ.

Two rules cannot be proved equal in general. So the first few thousand instants of each are looked up in the other,
which covers a daily rule for years. Beyond those, a rule is sampled at its bounds and at growing distances.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from scheduler.decisions.scheduling.occurrences import Calendars, included_instants, occurrence_at
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.preview import MAX_COUNTED_RUNS, MAX_EXCLUSIONS
from scheduler.decisions.scheduling.timeline import NEVER, ONE_MICROSECOND, Span, span_of
from scheduler.decisions.spec import Version
from scheduler.recurrence.effort import checkpoint
from schemas.errors import DuecourseError

MAX_LISTED = 20
COMPARED_IN_FULL = 3000
CPU_SECONDS_PER_PART = 0.4
_INSTANTS_PER_SAMPLE = 2
# A step of 23 hours meets every day, and every hour of the day in turn.
_SAMPLE_DISTANCES = [
    *(timedelta(hours=hours) for hours in range(1, 8 * 24)),
    *(timedelta(hours=hours) for hours in range(8 * 24, 400 * 24, 23)),
    *(timedelta(days=days) for days in range(400, 30 * 365, 27)),
]
_timing = attrgetter(
    "recurrence", "zone", "starts_at", "ends_at", "max_runs", "calendars", "on_excluded", "offset_days"
)


class Side(NamedTuple):
    """A version, and the time after which its instants count."""

    version: Version
    after: datetime
    placement: Placement | None = None


class Differences(NamedTuple):
    added: list[datetime]
    removed: list[datetime]
    compared_through: datetime | None = None  # later instants were only sampled


def differences(
    old: Side | None, new: Side, calendars: Calendars, runs_counted: int, cpu_seconds: Callable[[], float]
) -> Differences:
    """Return the first instants that only `new` would run, and those that only `old` would.

    `cpu_seconds` reads the clock by which each part of the search is bounded.
    """
    if old and old.after == new.after and _timing(old.version.spec) == _timing(new.version.spec):
        return Differences([], [])
    search = _Search(calendars, cpu_seconds)
    before, after = (search.span_that_runs(side, runs_counted) for side in (old, new))
    added, removed = search.missing(after, before), search.missing(before, after)
    return Differences(added, removed, None if search.compared_through == NEVER else search.compared_through)


class _Search:
    def __init__(self, calendars: Calendars, cpu_seconds: Callable[[], float]) -> None:
        self.calendars, self.cpu_seconds = calendars, cpu_seconds
        self.began = cpu_seconds()
        self.compared_through = NEVER
        self.known_through = NEVER  # whether `max_runs` is used up by a later time was not counted

    def has_time(self) -> bool:
        return self.cpu_seconds() - self.began < CPU_SECONDS_PER_PART

    def span_that_runs(self, side: Side | None, runs_counted: int) -> Span | None:
        """Return the span that ends with the last run under `max_runs`, or None if nothing runs or it is damaged."""
        if side is None:
            return None
        span, max_runs = span_of(side.version, side.after, placement=side.placement), side.version.spec.max_runs
        if max_runs is not None and max_runs <= runs_counted:
            return None
        try:
            span.next_after(span.after)
        except DuecourseError:
            return None
        if max_runs is None:
            return span
        for count, instant in enumerate(self._instants(span), 1):
            if count == max_runs - runs_counted:
                return span._replace(through=instant)
            if count == MAX_COUNTED_RUNS or (count > MAX_LISTED and not self.has_time()):
                self.known_through = min(self.known_through, instant)
                self.compared_through = min(self.compared_through, instant)
                break
        return span

    def missing(self, span: Span | None, other: Span | None) -> list[datetime]:
        """Return the first instants of `span` that `other` lacks."""
        if span is None:
            return []
        self.began = self.cpu_seconds()
        found, reached = self._compare(span, other, span.after, COMPARED_IN_FULL)
        if found or reached is None:
            return found
        self.compared_through = min(self.compared_through, reached)
        bounds = [other.through, other.version.spec.ends_at] if other else []
        samples = {reached + distance for distance in _SAMPLE_DISTANCES if distance < NEVER - reached}
        for moment in sorted(samples | {bound for bound in bounds if bound and reached < bound < NEVER}):
            if not self.has_time() or moment >= min(span.through, self.known_through):
                break
            if self._differs_after(span, other, moment):
                return self._compare(span, other, self._onset(span, other, reached, moment), COMPARED_IN_FULL)[0]
            reached = moment
        return []

    def _compare(
        self, span: Span, other: Span | None, after: datetime, most: int
    ) -> tuple[list[datetime], datetime | None]:
        """Return what `other` lacks of the next `most` instants, and the last one compared unless none is left."""
        found: list[datetime] = []
        instants = self._instants(span._replace(after=max(span.after, after)))
        theirs: datetime | None = after
        for count, instant in enumerate(takewhile(lambda each: each <= self.known_through, instants), 1):
            if other and theirs and theirs < instant:
                theirs = other.next_after(instant - ONE_MICROSECOND)
            if not other or theirs != instant or occurrence_at(other, instant, self.calendars).excluded_by:
                found.append(instant)
            if len(found) == MAX_LISTED or count == most or (count > MAX_LISTED and not self.has_time()):
                return found, instant
        return found, None

    def _differs_after(self, span: Span, other: Span | None, moment: datetime) -> bool:
        return bool(self._compare(span, other, moment, _INSTANTS_PER_SAMPLE)[0])

    def _onset(self, span: Span, other: Span | None, same: datetime, different: datetime) -> datetime:
        """Return a time just before the difference that lies between two samples begins."""
        while different - same > timedelta(seconds=1) and self.has_time():
            middle = same + (different - same) / 2
            same, different = (same, middle) if self._differs_after(span, other, middle) else (middle, different)
        return different

    def _instants(self, span: Span) -> Iterator[datetime]:
        for instant in included_instants(span, self.calendars, MAX_EXCLUSIONS):
            checkpoint()
            yield instant
