"""The wall times of a rule from DTSTART to the end of its COUNT."""

from bisect import bisect_left

from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, LAST_YEAR, date_of, new_year, seconds_of
from scheduler.recurrence.rrule_days import bits
from scheduler.recurrence.rrule_periods import PERIOD_SECONDS, LongPeriods, Periods, ShortPeriods
from scheduler.recurrence.rrule_skip import SkipPeriods, can_lack_a_day
from scheduler.recurrence.rrule_text import Rule


class RuleWalls:
    """COUNT is spent a year at a time, only as far as someone has asked, and no list of times is kept."""

    def __init__(self, rule: Rule) -> None:
        self._periods = _periods_of(rule)
        self.footprint = self._periods.footprint
        self._start = seconds_of(rule.start)
        self._start_year = rule.start.year
        self._last: int | None = None
        self._last_year = min(rule.until.moment.year + 1, LAST_YEAR) if rule.until else LAST_YEAR
        # The first year not yet counted and what is left of COUNT, in one value so that threads cannot tear it.
        self._uncounted = (rule.start.year, rule.count + self._cut_from_first_day()) if rule.count else None

    def first_from(self, wall: int) -> int | None:
        if self._last is not None and wall > self._last:
            return None
        first_day, second = divmod(max(wall, self._start), DAY)
        for year in with_checkpoints(range(date_of(first_day).year, self._last_year + 1)):
            for day in bits(self._days_from(first_day, year)):
                day += new_year(year)
                times = self._periods.times(day)
                index = bisect_left(times, second) if day == first_day else 0
                if index < len(times):
                    found = day * DAY + times[index]
                    self._count_through(year)
                    return found if self._last is None or found <= self._last else None
        return None

    def _days_from(self, first_day: int, year: int) -> int:
        days = self._periods.days(year)
        if days and (passed := first_day - new_year(year)) > 0:
            return days >> passed << passed
        return days

    def _cut_from_first_day(self) -> int:
        """Count the times on DTSTART's day that precede it. Adding them to COUNT lets whole days be counted."""
        day, second = divmod(self._start, DAY)
        fires = self._periods.days(self._start_year) >> (day - new_year(self._start_year)) & 1
        return bisect_left(self._periods.times(day), second) if fires else 0

    def _count_through(self, last_year: int) -> None:
        if self._uncounted is None or self._last is not None:
            return
        first_year, left = self._uncounted
        for year in with_checkpoints(range(first_year, last_year + 1)):
            days = self._days_from(self._start // DAY, year)
            if (count := self._periods.count(year, days)) < left:
                left -= count
            else:
                first = new_year(year)
                for day in bits(days):
                    times = self._periods.times(first + day)
                    if left <= len(times):
                        self._last = (first + day) * DAY + times[left - 1]
                        return
                    left -= len(times)
            self._uncounted = (year + 1, left)


def _periods_of(rule: Rule) -> Periods:
    if rule.frequency in PERIOD_SECONDS:
        return ShortPeriods(rule)
    return SkipPeriods(rule) if rule.skip != "OMIT" and can_lack_a_day(rule) else LongPeriods(rule)
