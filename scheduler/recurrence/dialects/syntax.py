"""What the dialects have in common: fields with their bounds and names, lists, ranges, steps and macros."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthDays, WeekDays
from scheduler.recurrence.wording import MONTHS, WEEKDAYS, listed, quoted
from schemas.errors import InvalidInput

FIRST_YEAR, FINAL_YEAR = 1970, 2199  # of a year field, in every dialect that has one
SUNDAY_FIRST = (WEEKDAYS[6], *WEEKDAYS[:6])

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Interval(NamedTuple):
    """An expression that fires at a fixed interval, counted from the recurrence's `anchor`."""

    seconds: int


class OneOff(NamedTuple):
    """An expression that fires once, at an ISO 8601 date and time."""

    moment: str


Reading = CronFields | Interval | OneOff


class Item(NamedTuple):
    """One item of a field's list. Both ends of `*` are the field's own."""

    first: int
    last: int | None
    step: int | None


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    low: int
    high: int
    forms: str = ""
    """What it takes besides numbers, as the end of a sentence."""
    names: Mapping[str, int] = field(default_factory=dict)

    def refuse(self, cause: str) -> InvalidInput:
        return InvalidInput(FIELD, f"bad {self.name} field: {cause}")

    def not_allowed(self, item: str) -> InvalidInput:
        return self.refuse(f"{quoted(item)} is not allowed; it takes {self.low} to {self.high}{self.forms}")

    def value(self, text: str, item: str) -> int:
        value = int(text) if is_number(text) else self.names.get(text.lower())
        if value is None or not self.low <= value <= self.high:
            raise self.not_allowed(item)
        return value

    def split(self, item: str, *, least_step: int = 1) -> Item:
        """Read `*`, `a` or `a-b`, each with or without `/n`."""
        span, slash, step = item.partition("/")
        first, dash, last = span.partition("-")
        ends = (
            (self.low, self.high)
            if span == "*"
            else (self.value(first, item), self.value(last, item) if dash else None)
        )
        if slash and not (is_number(step) and int(step) >= least_step):
            raise self.refuse(f"the step in {quoted(item)} must be a number from {least_step}")
        return Item(*ends, int(step) if slash else None)

    def forwards(self, item: str) -> range:
        """Return the values of an item, where `a/n` runs to the field's end and a range cannot wrap."""
        first, last, step = self.split(item)
        if last is None:
            last = self.high if step else first
        if first > last:
            raise self.refuse(f"the range {quoted(item)} runs backwards; write it as two ranges")
        return range(first, last + 1, step or 1)

    def position(self, text: str, item: str) -> int:
        """Read the `k` of `n#k`."""
        if not is_number(text) or not 1 <= int(text) <= 5:
            raise self.refuse(f"in {quoted(item)}, the number after # must be 1 to 5")
        return int(text)

    def from_end(self, text: str, item: str, low: int = 0, high: int = 30) -> int:
        """Read the `n` of `L-n`, and return the day counted from the month's end."""
        if not is_number(text) or not low <= int(text) <= high:
            raise self.refuse(f"in {quoted(item)}, L-n takes a number from {low} to {high}")
        return -1 - int(text)


def spellings(names: Sequence[str], first: int, lengths: Iterable[int] = (3,)) -> dict[str, int]:
    """Return the value of each name, cut to each of the lengths. Of two that then look alike, the earlier wins."""
    numbered = list(enumerate(names, first))
    return {name[:length].lower(): value for length in lengths for value, name in reversed(numbered)}


SHORT_OR_FULL = (3, len("September"))
SECONDS = Field("seconds", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY_OF_MONTH = Field("day-of-month", 1, 31)
DAY_OF_MONTH_WITH_LETTERS = replace(DAY_OF_MONTH, forms=", L, L-n, LW or nW")
MONTH = Field("month", 1, 12, " or a name such as JAN", spellings(MONTHS, 1))


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()


def in_order(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))


@lru_cache(maxsize=512)
def values_of(field: Field, text: str, expand: Callable[[Field, str], Iterable[int]]) -> tuple[int, ...]:
    """Return the values of a comma list in order. `expand` gives those of one item, as the dialect reads it."""
    return in_order(value for item in dict.fromkeys(text.split(",")) for value in expand(field, item))


def from_monday(weekdays: Iterable[int], *, monday: int = 1) -> tuple[int, ...]:
    """Renumber a dialect's weekdays so that Monday is 0."""
    return in_order((weekday - monday) % 7 for weekday in weekdays)


def is_fixed_time(minute: str, hour: str) -> bool:
    """Tell whether the job keeps to its wall times across a clock change: neither field starts with `*`."""
    return minute[0] != "*" and hour[0] != "*"


def macro_fields(words: Sequence[str], name: str) -> list[str]:
    """Return the five fields of the macro that the words start with. `name` is that word as the dialect looks it up."""
    if name not in _MACROS:
        raise InvalidInput(FIELD, f"{quoted(words[0])} is not a macro; use {listed(_MACROS, 'or')}")
    if len(words) > 1:
        raise InvalidInput(FIELD, f"{words[0]} stands for all five fields, so nothing may follow it")
    return _MACROS[name].split()


def with_seconds(words: Sequence[str]) -> list[str]:
    """Return six fields, given five or six."""
    if len(words) not in (5, 6):
        raise InvalidInput(FIELD, f"expected 5 fields, or 6 with seconds first, but found {len(words)}")
    return list(words) if len(words) == 6 else ["0", *words]


def plain_fields(
    words: Sequence[str], month: Field, day_of_week: Field, expand: Callable[[Field, str], Iterable[int]]
) -> CronFields:
    """Read six fields that have no `L`, `W` or `#`. Sunday is 0, and a day must match both day fields."""
    fields = (SECONDS, MINUTE, HOUR, DAY_OF_MONTH, month, day_of_week)
    seconds, minutes, hours, days, months, weekdays = (
        values_of(each, word, expand) for each, word in zip(fields, words, strict=True)
    )
    fixed_time = is_fixed_time(words[1], words[2])
    return CronFields(seconds, minutes, hours, MonthDays(days), months, WeekDays(from_monday(weekdays)), fixed_time)


def week_days(field: Field, text: str, expand: Callable[[Field, str], Iterable[int]], *, monday: int = 1) -> WeekDays:
    """Read a day-of-week field in lower case, whose items may also be `nL` or `n#k`."""
    weekdays: set[int] = set()
    numbered: set[tuple[int, int]] = set()
    for item in text.split(","):
        name, mark, position = item.partition("#")
        if mark:
            numbered.add((field.position(position, item), (field.value(name, item) - monday) % 7))
        elif item.endswith("l"):
            numbered.add((-1, (field.value(item[:-1], item) - monday) % 7))
        else:
            weekdays.update(expand(field, item))
    return WeekDays(from_monday(weekdays, monday=monday), tuple(sorted(numbered)))


def without_empty_items(text: str) -> str:
    """Drop the stray commas of a list, unless it has nothing else."""
    return ",".join(filter(None, text.split(","))) or text
