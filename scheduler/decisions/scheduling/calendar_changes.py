"""Which of a schedule's coming runs an edit of a calendar would move, skip or bring back."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.recurrence import Calendar
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, instant_of, utc_datetime
from scheduler.recurrence.moves import MovedSeries, Shift
from scheduler.recurrence.working_days import WorkingDays


class RunChange(NamedTuple):
    original: datetime
    through: datetime  # the last of the originals that change alike, which a rule with several in a day has
    before: datetime | None  # None if it is skipped
    after: datetime | None
    kept: bool  # It keeps its time, because the edit would move it into the past.


class DayComparison:
    """Two revisions of a calendar in one zone."""

    def __init__(self, old: Calendar, new: Calendar, zone: ZoneInfo) -> None:
        self._old, self._new = WorkingDays({"old": old}, zone), WorkingDays({"new": new}, zone)
        self.bands = sorted({*self._old.bands, *self._new.bands})

    def differing_days(self, days: range) -> list[int]:
        """Return the days on which one excludes a time that the other allows."""
        return [day for day in days if any(self._differ(day, band) for band in with_checkpoints(self.bands))]

    def _differ(self, day: int, band: int) -> bool:
        return self._old.is_working(day, band) != self._new.is_working(day, band)


def run_changes(old: MovedSeries, new: MovedSeries, days: Sequence[int], now: datetime) -> Iterator[RunChange | None]:
    """Compare the originals near the changed days, in order. Yield the change of each shift, or None if it has none.

    `new` has what the edit carries over.
    """
    edited, first = instant_of(now), None
    for day in days:
        windows = [series.window(day * DAY + DAY // 2) for series in (old, new)]
        start, end = min(window[0] for window in windows), max(window[1] for window in windows)
        first = start if first is None else max(first, start)
        while (original := old.original_from(first)) is not None and original < end:
            before, after = old.shift_from(original), new.shift_from(original)
            passes = edited + 1 - (before.seconds or 0)
            first = min(before.end, after.end, *([passes] if passes > original else []))
            kept = new.is_carried(original) and not old.is_carried(original) and after.seconds is not None
            times = _coming_run(before, edited), _coming_run(after, edited)
            if kept or times[0] != times[1]:
                yield RunChange(utc_datetime(original), utc_datetime(old.last_original(original, first)), *times, kept)
            else:
                yield None
        yield None


def _coming_run(shift: Shift, edited: int) -> datetime | None:
    if shift.seconds is None or shift.excluded_by or shift.first + shift.seconds <= edited:
        return None
    return utc_datetime(shift.first + shift.seconds)
