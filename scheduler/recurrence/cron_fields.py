"""Reads a cron expression into the values that each field allows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from zoneinfo import ZoneInfo

from scheduler.recurrence.wording import MONTHS, WEEKDAYS, listed, quoted
from scheduler.recurrence.zones import require_same_zone
from schemas.errors import InvalidInput

FIELD = "recurrence.cron"

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_AWS = re.compile(r"(cron|rate) ?\(", re.IGNORECASE)
_NUMBERED_WEEKDAY = re.compile(r"(^|[,-])[0-9]")


@dataclass(frozen=True, slots=True)
class MonthDays:
    days: tuple[int, ...]
    """Negative days count from the end: -1 is `L`."""
    nearest_weekday_to: tuple[int, ...]
    """The `n` of each `nW`, with -1 for `LW`."""


@dataclass(frozen=True, slots=True)
class WeekDays:
    weekdays: tuple[int, ...]
    """Monday is 0."""
    numbered: tuple[tuple[int, int], ...]
    """Pairs of a position in the month (-1 is the last) and a weekday."""


@dataclass(frozen=True, slots=True)
class CronFields:
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    month_days: MonthDays
    months: tuple[int, ...]
    week_days: WeekDays
    either_day: bool
    """Whether one of the two day fields is enough for a match."""
    fixed_time: bool


@dataclass(frozen=True, eq=False)
class _Field:
    name: str
    low: int
    high: int
    size: int
    forms: str
    names: Sequence[str] = ()

    def refuse(self, cause: str) -> InvalidInput:
        return InvalidInput(FIELD, f"bad {self.name} field: {cause}")

    def value(self, text: str, item: str) -> int:
        if _is_number(text) and self.low <= int(text) <= self.high:
            return int(text)
        for value, name in enumerate(self.names, self.low):
            if text in (name.lower(), name[:3].lower()):
                return value
        raise self.refuse(f"{quoted(item)} is not allowed; it takes {self.low} to {self.high}{self.forms}")

    def expand(self, item: str) -> Iterable[int]:
        span, slash, step_text = item.partition("/")
        first_text, dash, last_text = span.partition("-")
        if span == "*":
            first, last = self.low, self.high
        else:
            first = self.value(first_text, item)
            last = self.value(last_text, item) if dash else self.high if slash else first
        if not slash:
            if first > last:
                return [*range(first, self.high + 1), *range(self.low, last + 1)]
            return range(first, last + 1)
        if not _is_number(step_text) or not 1 <= int(step_text) <= self.size:
            raise self.refuse(f"the step in {quoted(item)} must be 1 to {self.size}; for other intervals use `every`")
        if first > last:
            raise self.refuse(f"the backwards range {quoted(item)} cannot have a step; list its values")
        values = range(first, last + 1, int(step_text))
        if self is _DAY_OF_WEEK and not dash and 0 < first < 7 and 7 in values:
            raise self.refuse(f"crons disagree on whether the step in {quoted(item)} reaches Sunday; give a range")
        return values


_SECONDS = _Field("seconds", 0, 59, 60, "")
_MINUTE = _Field("minute", 0, 59, 60, "")
_HOUR = _Field("hour", 0, 23, 24, "")
_DAY_OF_MONTH = _Field("day-of-month", 1, 31, 31, ", L, L-n, LW or nW")
_MONTH = _Field("month", 1, 12, 12, " or a name such as JAN", MONTHS)
_DAY_OF_WEEK = _Field("day-of-week", 0, 7, 7, ", a name such as MON, nL or n#k", (WEEKDAYS[6], *WEEKDAYS[:6]))


def read_cron(text: str, zone: ZoneInfo) -> CronFields:
    words = _words(text, zone)
    second, minute, hour, month_day, month, week_day = words if len(words) == 6 else ["0", *words]
    fields = CronFields(
        seconds=_values(_SECONDS, second),
        minutes=_values(_MINUTE, minute),
        hours=_values(_HOUR, hour),
        month_days=_month_days(month_day.replace("?", "*")),
        months=_values(_MONTH, month),
        week_days=_week_days(week_day.replace("?", "*")),
        either_day=month_day[0] not in "*?" and week_day[0] not in "*?",
        fixed_time=minute[0] != "*" and hour[0] != "*",
    )
    if len(words) == 6 and month_day == "?" and _NUMBERED_WEEKDAY.search(week_day):
        raise _DAY_OF_WEEK.refuse("Quartz and AWS number Sunday as 1 and cron as 0, so use names such as MON here")
    return fields


def _words(text: str, zone: ZoneInfo) -> list[str]:
    words = text.split()
    if words and words[0].upper().startswith(("CRON_TZ=", "TZ=")):
        require_same_zone(words.pop(0).partition("=")[2], zone, FIELD, "the prefix")
    if _AWS.match(" ".join(words[:2])):
        raise InvalidInput(FIELD, "AWS cron(...) and rate(...) are another dialect; write plain cron, or use `every`")
    if words and words[0].startswith("@"):
        macro = _MACROS.get(words[0].lower())
        if macro is None:
            raise InvalidInput(FIELD, f"{quoted(words[0])} is not a macro; use {listed(_MACROS, 'or')}")
        if len(words) > 1:
            raise InvalidInput(FIELD, f"{words[0]} stands for all five fields, so nothing may follow it")
        return macro.split()
    if len(words) == 7:
        raise InvalidInput(FIELD, "7 fields: a year field is not supported; bound the schedule or use rrule")
    if len(words) not in (5, 6):
        raise InvalidInput(FIELD, f"expected 5 fields, or 6 with seconds first, but found {len(words)}")
    return [word.lower() for word in words]


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()


@lru_cache(maxsize=512)
def _values(field: _Field, text: str) -> tuple[int, ...]:
    return tuple(sorted({value for item in text.split(",") for value in field.expand(item)}))


@lru_cache(maxsize=256)
def _month_days(text: str) -> MonthDays:
    days: set[int] = set()
    nearest: set[int] = set()
    for item in text.split(","):
        if item == "l":
            days.add(-1)
        elif item == "lw":
            nearest.add(-1)
        elif item.startswith("l-"):
            if not _is_number(item[2:]) or int(item[2:]) > 30:
                raise _DAY_OF_MONTH.refuse(f"in {quoted(item)}, L-n takes a number from 0 to 30")
            days.add(-1 - int(item[2:]))
        elif item.endswith("w"):
            nearest.add(_DAY_OF_MONTH.value(item[:-1], item))
        else:
            days.update(_DAY_OF_MONTH.expand(item))
    return MonthDays(tuple(sorted(days)), tuple(sorted(nearest)))


@lru_cache(maxsize=256)
def _week_days(text: str) -> WeekDays:
    weekdays: set[int] = set()
    numbered: set[tuple[int, int]] = set()
    for item in text.split(","):
        name, mark, position = item.partition("#")
        if mark:
            if not _is_number(position) or not 1 <= int(position) <= 5:
                raise _DAY_OF_WEEK.refuse(f"in {quoted(item)}, the number after # must be 1 to 5")
            numbered.add((int(position), (_DAY_OF_WEEK.value(name, item) - 1) % 7))
        elif item == "l":
            raise _DAY_OF_WEEK.refuse("a bare L names no weekday; write SAT, or FRIL for the last Friday")
        elif item.endswith("l"):
            numbered.add((-1, (_DAY_OF_WEEK.value(item[:-1], item) - 1) % 7))
        else:
            weekdays.update((value - 1) % 7 for value in _DAY_OF_WEEK.expand(item))
    return WeekDays(tuple(sorted(weekdays)), tuple(sorted(numbered)))
