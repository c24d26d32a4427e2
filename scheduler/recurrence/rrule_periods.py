"""Which days of a year a rule fires on, and at what times of each, worked out without walking from DTSTART.

A year costs a few operations on bit masks, so even a rule that never fires is settled in one pass over the
calendar's 9,999 years.
"""

from abc import ABC, abstractmethod
from array import array
from calendar import isleap
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import compress
from math import gcd
from typing import Protocol

from scheduler.recurrence.effort import checkpoint, with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, LAST_YEAR, date_of, day_of, new_year, seconds_of, weekday_of
from scheduler.recurrence.rrule_days import DayFilter, bits, model_year, month_masks, year_length
from scheduler.recurrence.rrule_text import Rule

PERIOD_SECONDS = {"DAILY": DAY, "HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}

_FIRST_DAY = new_year(1)
_ALL_DAYS = new_year(LAST_YEAR + 1) - _FIRST_DAY
_YEAR_BYTES = 47
_PAD = 7
_WEEK = 0b1111111
_COUNTS_KEPT = 200


class Times(Protocol):
    """Seconds of the day, in order."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> int: ...


class _Sums:
    """Each start plus each offset, in order, without storing what may be 86,400 of them."""

    def __init__(self, starts: Times, offsets: Times) -> None:
        self._starts = starts
        self._offsets = offsets
        self._width = len(offsets)

    def __len__(self) -> int:
        return len(self._starts) * self._width

    def __getitem__(self, index: int, /) -> int:
        return self._starts[index // self._width] + self._offsets[index % self._width]


class _DayCycle:
    """Days that recur every `length` days, as a bitmap from which any year can be cut."""

    def __init__(self, length: int, days: Iterable[int]) -> None:
        self._length = length
        span = min(length, _ALL_DAYS)
        marks = bytearray(span // 8 + 1)
        for day in with_checkpoints(days):
            if (place := (day - _FIRST_DAY) % length) < span:
                marks[place >> 3] |= 1 << (place & 7)
        pattern = int.from_bytes(marks, "little")
        size = span // 8 + 1 + _YEAR_BYTES
        while length < size * 8:
            pattern |= pattern << length
            length *= 2
        self.bitmap = (pattern & ((1 << size * 8) - 1)).to_bytes(size, "little")

    def days(self, year: int) -> int:
        byte, bit = divmod((new_year(year) - _FIRST_DAY) % self._length, 8)
        return int.from_bytes(self.bitmap[byte : byte + _YEAR_BYTES], "little") >> bit


class Periods(ABC):
    """The rule as if it had no beginning or end."""

    footprint: int

    @abstractmethod
    def days(self, year: int) -> int:
        """Return the days with at least one time. Bit 0 is 1 January."""

    @abstractmethod
    def times(self, day: int) -> Times:
        """Return the times of one of those days."""

    def count(self, year: int, days: int) -> int:
        """Return the number of times in some of a year's days, given as a mask."""
        checkpoint()
        first = new_year(year)
        return sum(len(self.times(first + day)) for day in bits(days))


class ShortPeriods(Periods):
    """DAILY and below. A day is cut into slots of one period each, and every INTERVAL-th slot is in the rule.

    A day's *phase* is its first such slot. Phases recur in a cycle of days, so the days whose phase meets a slot
    that BYHOUR, BYMINUTE and BYSECOND allow can be solved for.
    """

    def __init__(self, rule: Rule) -> None:
        self._filter = DayFilter(rule)
        self._unit = PERIOD_SECONDS[rule.frequency]
        self._slots = DAY // self._unit
        self._interval = rule.interval
        self._origin = seconds_of(rule.start) // self._unit
        self._allowed = _allowed_slots(rule, self._unit)
        self._offsets = times_in_period(rule, self._unit)
        if rule.positions:
            self._offsets = [self._offsets[index] for index in chosen_indexes(rule.positions, len(self._offsets))]
        self._starts: dict[int, Times] = {}
        self._cycle = self._solve_days()
        steady = self._slots % self._interval == 0
        if steady or self._interval >= self._slots:
            starts = len(self._period_starts(self._origin % self._interval)) if steady else 1
            self._starts_per_day: int | None = starts
        else:
            self._starts_per_day = None
        self._days_counted = 0
        self._digits: list[_DayCycle] | None = None
        self.footprint = len(self._cycle.bitmap) + (8 * self._slots if self._allowed else 0)
        if rule.count and self._starts_per_day is None:
            self.footprint += (self._slots // self._interval + 1).bit_length() * (self._interval // 8 + 200)

    def days(self, year: int) -> int:
        return self._filter.days(year) & self._cycle.days(year)

    def times(self, day: int) -> Times:
        return _Sums(self._period_starts((self._origin - day * self._slots) % self._interval), self._offsets)

    def count(self, year: int, days: int) -> int:
        if self._starts_per_day is not None or not days:
            return days.bit_count() * (self._starts_per_day or 0) * len(self._offsets)
        if self._digits is None:
            # Day by day, until that has cost about as much as solving for all days would.
            self._days_counted += days.bit_count()
            if self._days_counted < self._interval // 4:
                return super().count(year, days)
            self._digits = self._solve_digits()
        starts = sum((days & cycle.days(year)).bit_count() << digit for digit, cycle in enumerate(self._digits))
        return starts * len(self._offsets)

    def _period_starts(self, phase: int) -> Times:
        starts = range(phase * self._unit, DAY, self._interval * self._unit)
        if self._allowed is None:
            return starts
        if phase in self._starts:
            return self._starts[phase]
        allowed = array("i", compress(starts, self._allowed[phase :: self._interval]))
        if len(starts) > 64:
            self._starts[phase] = allowed
        return allowed

    def _solve_days(self) -> _DayCycle:
        if not len(self._offsets):
            return _DayCycle(1, [])
        if self._allowed is None and self._interval <= self._slots:
            return _EVERY_DAY
        phases: Iterable[int] = self._phases()
        if self._allowed is not None:
            phases = [phase for phase in with_checkpoints(phases) if 1 in self._allowed[phase :: self._interval]]
        return self._days_with(phases)

    def _solve_digits(self) -> list[_DayCycle]:
        """Return, for each binary digit, the days whose number of period starts has that digit set.

        A year's starts can then be added up with a few operations on masks, however they vary from day to day.
        """
        allowed, phases = self._allowed or b"\x01" * self._slots, self._phases()
        counts = [allowed[phase :: self._interval].count(1) for phase in with_checkpoints(phases)]
        return [
            self._days_with(compress(phases, (count >> digit & 1 for count in with_checkpoints(counts))))
            for digit in range(max(counts).bit_length())
        ]

    def _phases(self) -> range:
        """Return the phases that some day has."""
        common = gcd(self._interval, self._slots)
        return range(self._origin % common, min(self._interval, self._slots), common)

    def _days_with(self, phases: Iterable[int]) -> _DayCycle:
        common = gcd(self._interval, self._slots)
        length = self._interval // common
        # A day has this phase when day * slots + phase = origin, modulo the interval.
        inverse = pow(self._slots // common, -1, length)
        return _DayCycle(length, ((self._origin - phase) // common * inverse for phase in phases))


class LongPeriods(Periods):
    """WEEKLY and above. Every day has the same times, unless BYSETPOS chooses among a period's."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._filter = DayFilter(rule)
        self._times = times_in_period(rule, DAY)
        self._chosen_days: dict[int, int] = {}
        self._chosen_times: dict[int, dict[int, list[int]]] = {}
        self._weeks = _EVERY_DAY
        if rule.frequency == "WEEKLY" and rule.interval > 1:
            first = self._week_start(day_of(rule.start))
            self._weeks = _DayCycle(7 * rule.interval, range(first, first + 7))
        self._counts: dict[tuple[int, int], int] = {}
        self.footprint = len(self._weeks.bitmap) + 4_000 * len(rule.positions)
        if rule.count and rule.positions:
            self.footprint += 200 * _COUNTS_KEPT

    def days(self, year: int) -> int:
        in_step = self._days_in_step(year)
        if not in_step or not self._rule.positions:
            return in_step and in_step & self._filter.days(year)
        model = model_year(year)
        if model not in self._chosen_days:
            periods = _period_masks(self._rule.frequency, model, self._rule.week_start)
            chosen = _chosen_days(self._padded_days(model), periods, self._rule.positions, len(self._times))
            self._chosen_days[model] = chosen >> _PAD & ((1 << year_length(model)) - 1)
        return in_step & self._chosen_days[model]

    def times(self, day: int) -> Times:
        if not self._rule.positions:
            return self._times
        period, place = self._period_around(day)
        size = period.bit_count()
        if size not in self._chosen_times:
            checkpoint()
            by_rank: dict[int, list[int]] = {}
            for index in chosen_indexes(self._rule.positions, size * len(self._times)):
                rank, time = divmod(index, len(self._times))
                by_rank.setdefault(rank, []).append(self._times[time])
            self._chosen_times[size] = by_rank
        return self._chosen_times[size].get(size - (period >> place).bit_count(), ())

    def count(self, year: int, days: int) -> int:
        if not self._rule.positions or not days:
            return days.bit_count() * len(self._times)
        # Years of one shape have the same times on the same days.
        key = (model_year(year), days)
        if (count := self._counts.get(key)) is None:
            count = super().count(year, days)
            if len(self._counts) < _COUNTS_KEPT:
                self._counts[key] = count
        return count

    def _days_in_step(self, year: int) -> int:
        """Return the days of the periods that INTERVAL does not skip."""
        rule = self._rule
        if rule.frequency == "WEEKLY" or rule.interval == 1:
            return self._weeks.days(year)
        if rule.frequency == "YEARLY":
            return 0 if (year - rule.start.year) % rule.interval else (1 << year_length(year)) - 1
        first = ((rule.start.year - year) * 12 + rule.start.month - 1) % rule.interval
        return sum(month_masks(isleap(year))[first :: rule.interval])

    def _period_around(self, day: int) -> tuple[int, int]:
        """Return a mask of the allowed days in the whole of this day's period, and the day's bit in it."""
        when = date_of(day)
        allowed = self._padded_days(when.year)
        place = day - new_year(when.year) + _PAD
        if self._rule.frequency == "WEEKLY":
            return allowed & _WEEK << (place - day + self._week_start(day)), place
        if self._rule.frequency == "MONTHLY":
            return allowed & month_masks(isleap(when.year))[when.month - 1] << _PAD, place
        return allowed, place

    def _padded_days(self, year: int) -> int:
        """Return the allowed days, shifted to make room for those of a week that lies partly in another year."""
        allowed = self._filter.days(year) << _PAD
        if self._rule.frequency == "WEEKLY":
            allowed |= self._filter.days(year - 1) >> (year_length(year - 1) - _PAD)
            allowed |= (self._filter.days(year + 1) & _WEEK) << (year_length(year) + _PAD)
        return allowed

    def _week_start(self, day: int) -> int:
        return day - (weekday_of(day) - self._rule.week_start) % 7


_EVERY_DAY = _DayCycle(1, [0])


@cache
def _period_masks(frequency: str, year: int, week_start: int) -> tuple[int, ...]:
    """Return the padded days of each period that touches a model year."""
    if frequency == "WEEKLY":
        first = _PAD - (weekday_of(new_year(year)) - week_start) % 7
        return tuple(_WEEK << start for start in range(first, _PAD + year_length(year), 7))
    months = tuple(month << _PAD for month in month_masks(isleap(year)))
    return months if frequency == "MONTHLY" else (sum(months),)


@lru_cache(maxsize=64)
def _chosen_days(allowed: int, periods: tuple[int, ...], positions: tuple[int, ...], times_per_day: int) -> int:
    """Return the days on which BYSETPOS picks a time."""
    ranks: dict[int, set[int]] = {}
    chosen = 0
    for period in periods:
        days = list(bits(allowed & period))
        if len(days) not in ranks:
            ranks[len(days)] = {
                index // times_per_day for index in chosen_indexes(positions, len(days) * times_per_day)
            }
        chosen |= sum(1 << days[rank] for rank in ranks[len(days)])
    return chosen


def chosen_indexes(positions: Sequence[int], size: int) -> list[int]:
    """Return the indexes that BYSETPOS picks from a set of this size."""
    return sorted(
        {position - 1 if position > 0 else size + position for position in positions if abs(position) <= size}
    )


def times_in_period(rule: Rule, length: int) -> Times:
    """Return the times that the parts finer than the period add to it. They default to DTSTART's."""
    times: Times = (rule.seconds or (rule.start.second,)) if length > 1 else (0,)
    for unit, values in ((60, rule.minutes or (rule.start.minute,)), (3600, rule.hours or (rule.start.hour,))):
        if length > unit:
            times = _Sums([value * unit for value in values], times)
    return [times[index] for index in range(len(times))] if len(times) <= 24 else times


def _allowed_slots(rule: Rule, length: int) -> bytes | None:
    """Return a byte for each slot of the day, from the parts no finer than the period; None allows all."""
    parts = [(1, 60, rule.seconds), (60, 60, rule.minutes), (3600, 24, rule.hours)]
    limits = [(size, values) for unit, size, values in parts if unit >= length]
    if not any(values for _, values in limits):
        return None
    slots = b"\x01"
    for size, values in limits:
        closed = bytes(len(slots))
        slots = b"".join(slots if not values or value in values else closed for value in range(size))
    return slots
