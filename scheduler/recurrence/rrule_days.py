"""The days of a year that a rule's BY parts allow, as a mask whose bit 0 is 1 January.

Years come in few shapes (the weekday they start on, and which year nearby is a leap year), so dateutil expands
each part once per shape and never walks from DTSTART. It is asked about one part at a time, which keeps plain and
numbered weekdays apart: together it would intersect them. Week numbers are ours, as it miscounts at New Year.
"""

from calendar import isleap
from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from dateutil import rrule

from scheduler.recurrence.effort import checkpoint
from scheduler.recurrence.epoch_seconds import LAST_YEAR, lowest_bit, new_year, weekday_of
from scheduler.recurrence.rrule_text import Rule

ALL_MONTHS = tuple(range(1, 13))


class DayFilter:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._months, self._month_days, self._weekdays = date_parts(rule)
        self._masks: dict[int, int] = {}

    def days(self, year: int) -> int:
        model = model_year(year)
        if model not in self._masks:
            self._masks[model] = self._expand(model)
        return self._masks[model]

    def _expand(self, year: int) -> int:
        checkpoint()
        mask = (1 << year_length(year)) - 1
        if self._months:
            mask &= sum(month_masks(isleap(year))[month - 1] for month in self._months)
        if self._month_days:
            mask &= _ask_dateutil(year, bymonthday=self._month_days)
        if self._rule.year_days:
            mask &= _ask_dateutil(year, byyearday=self._rule.year_days)
        if self._rule.weeks:
            mask &= _days_in_weeks(year, self._rule.weeks, self._rule.week_start)
        if self._weekdays:
            mask &= self._days_on_weekdays(year)
        return mask

    def _days_on_weekdays(self, year: int) -> int:
        in_month = numbers_weekdays_by_month(self._rule)
        mask = 0
        numbered = []
        for position, weekday in self._weekdays:
            if position == 0:
                mask |= _ask_dateutil(year, byweekday=weekday)
            elif abs(position) <= 5 or not in_month:
                numbered.append(rrule.weekday(weekday, position))
        if numbered:
            mask |= _ask_dateutil(year, byweekday=tuple(numbered), bymonth=ALL_MONTHS if in_month else None)
        return mask


def date_parts(rule: Rule) -> tuple[tuple[int, ...], tuple[int, ...], tuple[tuple[int, int], ...]]:
    """Return BYMONTH, BYMONTHDAY and BYDAY, with what a rule that names no day takes from DTSTART."""
    if not (rule.weekdays or rule.month_days or rule.year_days):
        if rule.frequency == "YEARLY":
            return rule.months or (rule.start.month,), (rule.start.day,), ()
        if rule.frequency == "MONTHLY":
            return rule.months, (rule.start.day,), ()
        if rule.frequency == "WEEKLY":
            return rule.months, (), ((0, rule.start.weekday()),)
    return rule.months, rule.month_days, rule.weekdays


def numbers_weekdays_by_month(rule: Rule) -> bool:
    return rule.frequency == "MONTHLY" or bool(rule.months)


def year_length(year: int) -> int:
    return 366 if isleap(year) else 365


def bits(mask: int) -> Iterator[int]:
    while mask:
        yield lowest_bit(mask)
        mask &= mask - 1


@cache
def month_masks(leap: bool) -> tuple[int, ...]:
    lengths = (31, 29 if leap else 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    return tuple(((1 << length) - 1) << sum(lengths[:month]) for month, length in enumerate(lengths))


def model_year(year: int) -> int:
    """Return one fixed year of the same shape."""
    return _model_years()[year % 400]


@cache
def _model_years() -> tuple[int, ...]:
    models: dict[tuple[int, ...], int] = {}
    return tuple(
        models.setdefault((weekday_of(new_year(year)), isleap(year - 1), isleap(year), isleap(year + 1)), year)
        for year in range(2000, 2400)
    )


@lru_cache(maxsize=2048)
def _remembered_expansion(year: int, **part: Any) -> int:
    return _expansion(year, part)


def _ask_dateutil(year: int, **part: Any) -> int:
    # Long lists are rare, and would make the cache large.
    is_long = any(isinstance(values, tuple) and len(values) > 12 for values in part.values())
    return _expansion(year, part) if is_long else _remembered_expansion(year, **part)


def _expansion(year: int, part: dict[str, Any]) -> int:
    checkpoint()
    first = datetime(year, 1, 1)
    # This interval ends the search after one year, whether or not anything matched.
    matches = rrule.rrule(rrule.YEARLY, dtstart=first, interval=LAST_YEAR, **part)
    return sum(1 << (match - first).days for match in matches)


def _days_in_weeks(year: int, weeks: tuple[int, ...], week_start: int) -> int:
    """Return the days of the weeks in BYWEEKNO. A week is numbered within the year of its fourth day."""
    first = new_year(year)
    mask = 0
    for start in range(-((weekday_of(first) - week_start) % 7), year_length(year), 7):
        owner = year - 1 if start + 3 < 0 else year + 1 if start + 3 >= year_length(year) else year
        fourth = first + start + 3 - new_year(owner)
        if fourth // 7 + 1 in weeks or (fourth - year_length(owner)) // 7 in weeks:
            mask |= 0b1111111 << (start + 7)
    return mask >> 7
