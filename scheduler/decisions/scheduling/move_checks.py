"""Whether a schedule's calendars leave its runs a day to move to."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from weakref import WeakKeyDictionary

from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, instant_of, naive_datetime
from scheduler.recurrence.moves import MovedSeries, Shift
from scheduler.recurrence.wording import long_moment
from schemas.errors import InvalidInput
from schemas.schedule_fields import MAX_MOVE_DAYS

MAX_BANDS = 500
_FIRST_SHIFTS = 32
_QUARTER_DAYS = 90
_SAMPLES = 20
_REACH_QUARTERS = 4

# Schedules that are alike share a series, so an `apply` of many samples it once.
_passed_on = WeakKeyDictionary[MovedSeries, int]()


def check_moves(series: MovedSeries, now: datetime, before: MovedSeries | None = None) -> None:
    """Raise if a coming run has no day to move to. What was as wrong `before` an edit does not count against it."""
    bands = len(series.days.bands)
    if bands > MAX_BANDS and (before is None or bands > len(before.days.bands)):
        why = f"begin or end exclusions at {bands:,} different times of day, and runs move only with up to {MAX_BANDS}"
        raise InvalidInput("calendars", f"{', '.join(series.days.calendars)} {why}")
    today = instant_of(now) // DAY
    if _passed_on.get(series) == today or (not series.only_instant and _has_room_everywhere(series, today)):
        return
    for shift in _samples(series, instant_of(now) + 1):
        if series.finds_no_day(shift) and not (before and before.finds_no_day(before.shift_from(shift.first))):
            when = long_moment(naive_datetime(series.wall_of(shift.first)))
            why = f"leaves no day to move to within {MAX_MOVE_DAYS} days of {when}"
            raise InvalidInput("calendars", f"the calendar {shift.excluded_by} {why}")
    if before is None:
        _passed_on[series] = today


def _has_room_everywhere(series: MovedSeries, today: int) -> bool:
    """Return whether each quarter has more working days than the offset, so that any original would find its day."""
    quarters = (today + number * _QUARTER_DAYS for number in range(-_REACH_QUARTERS, _SAMPLES + _REACH_QUARTERS))
    return all(series.days.has_in_every_band(abs(series.rule.offset_days) + 1, day, _QUARTER_DAYS) for day in quarters)


def _samples(series: MovedSeries, first: int) -> Iterator[Shift]:
    """Yield the next shifts, and a day's worth in each quarter after that. A closure that blocks a move is longer."""
    bands = min(len(series.days.bands), MAX_BANDS)
    for count in (_FIRST_SHIFTS + bands, *[bands] * _SAMPLES):
        shifts = list(islice(series.shifts(first, END_INSTANT), count))
        if not shifts:
            return
        yield from shifts
        first = max(first + _QUARTER_DAYS * DAY, shifts[-1].end)
