"""Monthly and yearly rules whose SKIP moves a day that a month lacks, as RFC 7529 has it."""

from calendar import monthrange
from collections import defaultdict
from dataclasses import replace
from datetime import date

from scheduler.recurrence.effort import checkpoint
from scheduler.recurrence.epoch_seconds import DAY, date_of, day_of, new_year
from scheduler.recurrence.rrule_days import ALL_MONTHS, DayFilter, bits, date_parts, model_year
from scheduler.recurrence.rrule_periods import Periods, Times, chosen_indexes, times_in_period
from scheduler.recurrence.rrule_text import Rule

_Shape = tuple[int, tuple[int, ...]]  # a model year, and its months that are in the rule


class SkipPeriods(Periods):
    """A moved day belongs to the period of the month that lacks it. BYDAY and then BYSETPOS apply after the move.

    No day moves into another year, because December and January lack none.
    """

    footprint = 300_000

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        months, self._month_days, _ = date_parts(rule)
        self._months = months or ALL_MONTHS
        by_weekday = replace(rule, month_days=(), months=months and ALL_MONTHS)
        self._weekdays = DayFilter(by_weekday) if rule.weekdays else None
        self._times = times_in_period(rule, DAY)
        self._totals: dict[_Shape, tuple[int, int]] = {}  # the days, and the number of times on them
        self._latest: tuple[_Shape | None, dict[int, Times]] = (None, {})
        if rule.interval == 1 and not rule.positions:
            self.footprint = 40_000

    def days(self, year: int) -> int:
        return self._total(year)[0]

    def times(self, day: int) -> Times:
        if not self._rule.positions:
            return self._times
        year = date_of(day).year
        return self._times_by_day(self._shape(year))[day - new_year(year)]

    def count(self, year: int, days: int) -> int:
        all_days, count = self._total(year)
        return count if days == all_days else super().count(year, days)

    def _total(self, year: int) -> tuple[int, int]:
        shape = self._shape(year)
        if shape not in self._totals:
            by_day = self._times_by_day(shape)
            self._totals[shape] = sum(1 << day for day in by_day), sum(map(len, by_day.values()))
        return self._totals[shape]

    def _shape(self, year: int) -> _Shape:
        start, interval = self._rule.start, self._rule.interval
        if self._rule.frequency == "YEARLY":
            return model_year(year), () if (year - start.year) % interval else self._months
        before_start = (start.year - year) * 12 + start.month
        in_step = ALL_MONTHS[before_start - 1 if before_start > 0 else (before_start - 1) % interval :: interval]
        return model_year(year), tuple(month for month in in_step if month in self._months)

    def _times_by_day(self, shape: _Shape) -> dict[int, Times]:
        """Return the times of each day of such a year, counted from 0."""
        known, by_day = self._latest
        if known == shape:
            return by_day
        checkpoint()
        year, months = shape
        masks = [self._days_of_month(year, month) for month in months]
        if self._rule.frequency == "YEARLY":
            periods = [sorted({day for mask in masks for day in bits(mask)})]
        else:
            periods = [list(bits(mask)) for mask in masks]
        if self._rule.positions:
            chosen = defaultdict(set)
            for days in periods:
                for index in chosen_indexes(self._rule.positions, len(days) * len(self._times)):
                    rank, time = divmod(index, len(self._times))
                    chosen[days[rank]].add(self._times[time])
            by_day = {day: sorted(times) for day, times in chosen.items()}
        else:
            by_day = {day: self._times for days in periods for day in days}
        self._latest = (shape, by_day)
        return by_day

    def _days_of_month(self, year: int, month: int) -> int:
        length = monthrange(year, month)[1]
        lowest, highest = (1, length + 1) if self._rule.skip == "FORWARD" else (0, length)
        days = {min(max(day if day > 0 else length + 1 + day, lowest), highest) for day in self._month_days}
        first = day_of(date(year, month, 1)) - new_year(year)
        mask = sum(1 << (first + day - 1) for day in days)
        return mask & self._weekdays.days(year) if self._weekdays else mask


def can_lack_a_day(rule: Rule) -> bool:
    """Tell whether the rule asks each month for a day that some months do not have."""
    return rule.frequency in ("MONTHLY", "YEARLY") and any(abs(day) > 28 for day in date_parts(rule)[1])
