"""Working days, and the day to which a run moves.

A day is a working day *for a time of day*: one on which no calendar excludes that wall time. The calendars' windows
cut the day into *bands*, and all the times of one band have the same working days. With whole days only, there is
one band.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import islice
from zoneinfo import ZoneInfo

from scheduler.recurrence.calendars import Calendar
from scheduler.recurrence.clock_changes import first_instant_from
from scheduler.recurrence.effort import checkpoint, with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, FIRST_INSTANT, date_of, utc_datetime
from schemas.schedule_fields import MAX_MOVE_DAYS
from schemas.vocabulary import OnExcluded

_BLOCK_DAYS = 32  # so many days are looked up at once, and kept as one bit each
_BLOCKS_PER_BAND = 96
_MAX_BLOCKS = 16_384
_BLOCK_BYTES = 150


class WorkingDays:
    """The working days that some calendars leave in a zone. A band is given by its first second of the day."""

    def __init__(self, calendars: Mapping[str, Calendar], zone: ZoneInfo) -> None:
        self.calendars = calendars
        self._zone = zone
        self.bands = sorted({0, *(time for each in calendars.values() for time in each.times_of_day(zone))})
        self._blocks: dict[tuple[int, int], int] = {}
        self._most_blocks = min(_MAX_BLOCKS, _BLOCKS_PER_BAND * len(self.bands))
        self.footprint = self._most_blocks * _BLOCK_BYTES + sum(each.footprint for each in calendars.values())

    def band_around(self, time_of_day: int) -> tuple[int, int]:
        """Return the first second of the band that has this time, and the second after its last."""
        index = bisect_right(self.bands, time_of_day)
        return self.bands[index - 1], self.bands[index] if index < len(self.bands) else DAY

    def excluded_by(self, day: int, band: int) -> str | None:
        """Return the name of the first calendar that excludes the band on that day."""
        if not FIRST_INSTANT < day * DAY < END_INSTANT:
            return None
        instant = utc_datetime(first_instant_from(day * DAY + band, self._zone))
        return next((name for name, each in self.calendars.items() if each.excludes(instant, self._zone)), None)

    def is_working(self, day: int, band: int) -> bool:
        block, bit = divmod(day, _BLOCK_DAYS)
        if (working := self._blocks.get((band, block))) is None:
            checkpoint()
            first = block * _BLOCK_DAYS
            working = sum(1 << each for each in range(_BLOCK_DAYS) if self.excluded_by(first + each, band) is None)
            if len(self._blocks) >= self._most_blocks:
                self._blocks.clear()
            self._blocks[band, block] = working
        return bool(working >> bit & 1)

    def move(self, day: int, band: int, on_excluded: OnExcluded, offset_days: int) -> int | None:
        """Return the day after rolling to a working day and then counting working days from there.

        Return None if `skip` drops the day, or if there is no such day within `MAX_MOVE_DAYS`.
        """
        moved = day if self.is_working(day, band) else self._roll(day, band, on_excluded)
        if moved is not None and offset_days:
            moved = self._count(moved, band, offset_days)
        return moved if moved is not None and abs(moved - day) <= MAX_MOVE_DAYS else None

    def furthest_source(self, day: int, offset_days: int, step: int) -> int:
        """Return a day beyond which, in the direction of `step`, no run moves to `day` or past it.

        A roll never passes a working day, so a run crosses at most as many of them as its offset has.
        """
        distance = 0
        for band in with_checkpoints(self.bands):
            barrier = self._count(day, band, step * (1 + max(0, -step * offset_days)))
            if barrier is not None:
                distance = max(distance, abs(barrier - day))
            elif self._count(day + step, band, -step) is not None:
                return day + step * MAX_MOVE_DAYS
        return day + step * distance

    def has_in_every_band(self, count: int, day: int, within: int) -> bool:
        """Return whether each band has so many working days in the `within` days after this one."""
        lasts = (self._count(day, band, count) for band in with_checkpoints(self.bands))
        return all(last is not None and last - day <= within for last in lasts)

    def _roll(self, day: int, band: int, on_excluded: OnExcluded) -> int | None:
        if on_excluded == "skip":
            return None
        step = 1 if on_excluded.endswith("next") else -1
        found = self._count(day, band, step)
        if on_excluded.startswith("modified") and (found is None or _month(found) != _month(day)):
            return self._count(day, band, -step)
        return found

    def _count(self, day: int, band: int, count: int) -> int | None:
        """Return the working day that is so many after this day, or before it if `count` is negative."""
        return next(islice(self._working_days_from(day, band, 1 if count > 0 else -1), abs(count) - 1, None), None)

    def _working_days_from(self, day: int, band: int, step: int) -> Iterator[int]:
        days = range(day + step, day + step * (MAX_MOVE_DAYS + 1), step)
        return (each for each in with_checkpoints(days) if self.is_working(each, band))


def _month(day: int) -> tuple[int, int]:
    when = date_of(day)
    return when.year, when.month
