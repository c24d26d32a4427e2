"""A schedule's occurrences: its instants, each with its version and the calendar that excludes it.

The tick, the search for `latest`, previews, `next_run_at`, dry runs, a resume's count, backfills, `explain` and
`verify` all get their instants from `occurrences`. Versions, pauses and bounds come in through the spans of a
`Timeline`, and so do the placements that move runs. Calendars exclude instants here and nowhere else.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from scheduler.decisions.scheduling.timeline import NEVER, ONE_MICROSECOND, Span
from scheduler.decisions.spec import Version
from scheduler.recurrence import Calendar, load_zone
from scheduler.recurrence.epoch_seconds import instant_of, utc_datetime

Calendars = Mapping[str, Calendar]
"""A tenant's calendars by name. One that is absent excludes nothing: a superseded version may name a deleted one."""

NO_CALENDARS: Calendars = MappingProxyType({})

_through = attrgetter("through")


class Occurrence(NamedTuple):
    instant: datetime
    span: Span
    excluded_by: str | None = None  # the name of a calendar
    moved_from: datetime | None = None  # the earliest original that lands here, unless this instant is one itself

    @property
    def version(self) -> Version:
        return self.span.version


def occurrences(
    spans: Sequence[Span],
    after: datetime,
    through: datetime = NEVER,
    calendars: Calendars = NO_CALENDARS,
    *,
    runs_counted: int = 0,
    one_per_exclusion: bool = False,
) -> Iterator[Occurrence]:
    """Yield in order the occurrences after `after`, up to and including `through`.

    A version whose `max_runs` is used up by `runs_counted` has none. With `one_per_exclusion`, only the first
    occurrence of each excluded period is yielded, so that a long period costs no more than a short one.
    """
    for index in range(bisect_right(spans, after, key=_through), len(spans)):
        span, moment = spans[index], after
        if span.after >= through:
            return
        if (limit := span.version.spec.max_runs) is not None and runs_counted >= limit:
            continue
        while moment < span.through and (instant := span.next_after(moment)) and instant <= through:
            yield (occurrence := occurrence_at(span, instant, calendars))
            moment = (
                _end_of_exclusion(occurrence, calendars) if one_per_exclusion and occurrence.excluded_by else instant
            )


def next_occurrence(spans: Sequence[Span], after: datetime, runs_counted: int = 0) -> Occurrence | None:
    """Return the first occurrence after a time, whether or not a calendar would exclude it."""
    return next(occurrences(spans, after, runs_counted=runs_counted), None)


def previous_occurrence(spans: Sequence[Span], before: datetime) -> Occurrence | None:
    """Return the last occurrence before a time, whether or not a calendar would exclude it."""
    for span in reversed(spans):
        if span.after < before and (instant := span.last_before(before)):
            return Occurrence(instant, span)
    return None


def last_instant_before(first: Occurrence, before: datetime) -> datetime | None:
    """Return the last instant before a time, among `first` and the later ones of its span."""
    if before <= first.instant:
        return None
    if (first.span.next_after(first.instant) or before) >= before:
        return first.instant
    return first.span.last_before(before, first.instant - ONE_MICROSECOND) or first.instant


def is_occurrence(spans: Sequence[Span], instant: datetime) -> bool:
    return any(occurrences(spans, instant - ONE_MICROSECOND, instant))


def stored_occurrence(spans: Sequence[Span], instant: datetime, calendars: Calendars) -> Occurrence | None:
    """Return the occurrence at an instant that was computed earlier, or None if no span contains it any more.

    The recurrence is not asked again, so an instant that other zone rules computed is accepted.
    """
    index = bisect_right(spans, instant - ONE_MICROSECOND, key=_through) if len(spans) > 1 else 0
    if index < len(spans) and (span := spans[index]).after < instant <= span.through:
        return occurrence_at(span, instant, calendars)
    return None


def included_instants(span: Span, calendars: Calendars, max_exclusions: int) -> Iterator[datetime]:
    """Yield the span's instants that no calendar excludes. Give up after `max_exclusions` excluded periods."""
    for occurrence in occurrences([span], span.after, calendars=calendars, one_per_exclusion=True):
        if not occurrence.excluded_by:
            yield occurrence.instant
        elif (max_exclusions := max_exclusions - 1) <= 0:
            return


def occurrence_at(span: Span, instant: datetime, calendars: Calendars) -> Occurrence:
    """Return the occurrence for an instant that is known to be one of the span's."""
    if span.placement is None:
        return Occurrence(instant, span, _excluded_by(span, instant, calendars))
    origins = span.placement.series.origins(instant_of(instant))
    if not span.version.spec.moves:  # Its placement knows only what was carried over, and no calendars.
        name = _excluded_by(span, instant, calendars)
        origins = [each if each.kept else each._replace(excluded_by=name) for each in origins]
    if running := [utc_datetime(each.original) for each in origins if not each.excluded_by]:
        return Occurrence(instant, span, None, None if instant in running else running[0])
    return Occurrence(instant, span, origins[0].excluded_by if origins else None)


def _excluded_by(span: Span, instant: datetime, calendars: Calendars) -> str | None:
    spec = span.version.spec
    for name in spec.calendars:
        if name in calendars and calendars[name].excludes(instant, load_zone(spec.zone)):
            return name
    return None


def _end_of_exclusion(occurrence: Occurrence, calendars: Calendars) -> datetime:
    """Return a time up to which every instant from this excluded one on is excluded too."""
    spec, instant = occurrence.version.spec, occurrence.instant
    if placement := occurrence.span.placement:
        if placement.series.keeps_any_after(instant_of(instant)):
            return instant
        if spec.moves:
            return utc_datetime(placement.series.shift_from(instant_of(instant)).end - 1)
    ends = (
        calendars[name].excluded_until(instant, load_zone(spec.zone)) for name in spec.calendars if name in calendars
    )
    return max([instant, *(end - ONE_MICROSECOND for end in ends if end)])
