"""The default dialect: five fields as in a crontab, or six with seconds first, with `L`, `W` and `#` added."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthDays, WeekDays
from scheduler.recurrence.dialects import syntax
from scheduler.recurrence.dialects.syntax import HOUR, MINUTE, SECONDS, Field, in_order, values_of
from scheduler.recurrence.wording import MONTHS, quoted
from scheduler.recurrence.zones import require_same_zone
from schemas.errors import InvalidInput

_AWS = re.compile(r"(cron|rate|at) ?\(", re.IGNORECASE)
_NUMBERED_WEEKDAY = re.compile(r"(^|[,-])[0-9]")
_UNRESTRICTED = ("*", "?", "*/1", "?/1")

_DAY_OF_MONTH = syntax.DAY_OF_MONTH_WITH_LETTERS
_MONTH = replace(syntax.MONTH, names=syntax.spellings(MONTHS, 1, syntax.SHORT_OR_FULL))
_DAY_OF_WEEK = Field(
    "day-of-week",
    0,
    7,
    ", a name such as MON, nL or n#k",
    syntax.spellings(syntax.SUNDAY_FIRST, 0, syntax.SHORT_OR_FULL),
)


def read(text: str, zone: ZoneInfo) -> CronFields:
    words = _words(text, zone)
    second, minute, hour, month_day, month, week_day = syntax.with_seconds(words)
    fields = CronFields(
        seconds=values_of(SECONDS, second, _expand),
        minutes=values_of(MINUTE, minute, _expand),
        hours=values_of(HOUR, hour, _expand),
        month_days=_month_days(month_day.replace("?", "*")),
        months=values_of(_MONTH, month, _expand),
        week_days=_week_days(week_day.replace("?", "*")),
        either_day=month_day[0] not in "*?" and week_day[0] not in "*?",
        fixed_time=syntax.is_fixed_time(minute, hour),
    )
    if len(words) == 6 and month_day == "?" and _NUMBERED_WEEKDAY.search(week_day):
        raise _DAY_OF_WEEK.refuse("Quartz and AWS number Sunday as 1 and cron as 0, so use names such as MON here")
    return fields


def restricts_both_days_in_six_fields(text: str) -> bool:
    """Tell whether a valid expression has six fields, of which neither day field stands for every day."""
    words = [word for word in text.split() if "=" not in word]
    return len(words) == 6 and words[3] not in _UNRESTRICTED and words[5] not in _UNRESTRICTED


def _words(text: str, zone: ZoneInfo) -> list[str]:
    words = text.split()
    if words and words[0].upper().startswith(("CRON_TZ=", "TZ=")):
        require_same_zone(words.pop(0).partition("=")[2], zone, FIELD, "the prefix")
    if _AWS.match(" ".join(words[:2])):
        raise InvalidInput(FIELD, "AWS's cron(...), rate(...) and at(...) are another dialect")
    if words and words[0].startswith("@"):
        return syntax.macro_fields(words, words[0].lower())
    if len(words) == 7:
        raise InvalidInput(FIELD, "7 fields: Unix cron has no year field")
    return [word.lower() for word in words]


def _expand(field: Field, item: str) -> Iterable[int]:
    span, slash, step = item.partition("/")
    first, last, _ = field.split(span)
    is_open = last is None
    if last is None:
        last = field.high if slash else first
    if not slash:
        if first > last:
            return [*range(first, field.high + 1), *range(field.low, last + 1)]
        return range(first, last + 1)
    size = 7 if field is _DAY_OF_WEEK else field.high - field.low + 1
    if not syntax.is_number(step) or not 1 <= int(step) <= size:
        raise field.refuse(f"the step in {quoted(item)} must be 1 to {size}; for other intervals use `every`")
    if first > last:
        raise field.refuse(f"the backwards range {quoted(item)} cannot have a step; list its values")
    values = range(first, last + 1, int(step))
    if field is _DAY_OF_WEEK and is_open and 0 < first < 7 and 7 in values:
        raise field.refuse(f"crons disagree on whether the step in {quoted(item)} reaches Sunday; give a range")
    return values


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
            days.add(_DAY_OF_MONTH.from_end(item[2:], item))
        elif item.endswith("w"):
            nearest.add(_DAY_OF_MONTH.value(item[:-1], item))
        else:
            days.update(_expand(_DAY_OF_MONTH, item))
    return MonthDays(in_order(days), in_order(nearest))


@lru_cache(maxsize=256)
def _week_days(text: str) -> WeekDays:
    if "l" in text.split(","):
        raise _DAY_OF_WEEK.refuse("a bare L names no weekday; write SAT, or FRIL for the last Friday")
    return syntax.week_days(_DAY_OF_WEEK, text, _expand)
