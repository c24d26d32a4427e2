"""Whether a schedule's calendars leave its runs a day to move to."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, instant_of, naive_datetime
from scheduler.recurrence.moves import MovedSeries, Shift
from scheduler.recurrence.wording import long_moment
from schemas.errors import InvalidInput
from schemas.schedule_fields import MAX_MOVE_DAYS

MAX_BANDS = 500
_FIRST_SHIFTS = 32
_SAMPLE_EVERY_S = 90 * DAY
_SAMPLES = 20


def check_moves(series: MovedSeries, now: datetime, before: MovedSeries | None = None) -> None:
    """Raise if a coming run has no day to move to. What was as wrong `before` an edit does not count against it."""
    bands = len(series.days.bands)
    if bands > MAX_BANDS and (before is None or bands > len(before.days.bands)):
        why = f"begin or end exclusions at {bands:,} different times of day, and runs move only with up to {MAX_BANDS}"
        raise InvalidInput("calendars", f"{', '.join(series.days.calendars)} {why}")
    for shift in _samples(series, instant_of(now) + 1):
        if series.finds_no_day(shift) and not (before and before.finds_no_day(before.shift_from(shift.first))):
            when = long_moment(naive_datetime(series.wall_of(shift.first)))
            why = f"leaves no day to move to within {MAX_MOVE_DAYS} days of {when}"
            raise InvalidInput("calendars", f"the calendar {shift.excluded_by} {why}")


def _samples(series: MovedSeries, first: int) -> Iterator[Shift]:
    """Yield the next shifts, and a day's worth in each quarter after that. A closure that blocks a move is longer."""
    bands = min(len(series.days.bands), MAX_BANDS)
    for count in (_FIRST_SHIFTS + bands, *[bands] * _SAMPLES):
        shifts = list(islice(series.shifts(first, END_INSTANT), count))
        if not shifts:
            return
        yield from shifts
        first = max(first + _SAMPLE_EVERY_S, shifts[-1].end)
