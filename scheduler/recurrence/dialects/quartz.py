"""Quartz's `CronExpression`: seconds first, then five fields and maybe a year. One day field is `?`. Sunday is 1."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthDays, MonthEnd, WeekDays
from scheduler.recurrence.dialects import syntax
from scheduler.recurrence.dialects.syntax import HOUR, MINUTE, MONTH, SECONDS, Field, values_of
from scheduler.recurrence.wording import quoted
from schemas.errors import InvalidInput

_DAY_OF_MONTH = syntax.DAY_OF_MONTH_WITH_LETTERS
_DAY_OF_WEEK = Field(
    "day-of-week", 1, 7, ", a name such as MON, L, nL or n#k", syntax.spellings(syntax.SUNDAY_FIRST, 1)
)
_YEAR = Field("year", 0, 9999)
_MONDAY = 2
_MIXED_RANGE = re.compile(r"[0-9]+-[a-z]|[a-z]{3}-(?![a-z]{3})")
_NAMES = re.compile(r"[a-z]{3}(-[a-z]{3}|#.*|l)?")
_LAST = re.compile(r"l(?:-([0-9]+))?(w?)")


def read(text: str, zone: ZoneInfo) -> CronFields:
    words = text.lower().split()
    if len(words) not in (6, 7):
        raise InvalidInput(FIELD, f"Quartz takes 6 fields with seconds first, or 7 with a year, but found {len(words)}")
    fields = read_fields(as_read([*words, "*"][:7]), _YEAR, expand)
    # Quartz takes the day after a short month's end for day n, and steps back if it is a Saturday. But after a fire
    # on 29 or 30 January, it goes on from that day of February, which is in March.
    nearest = fields.month_days.nearest_weekday_to
    if nearest == (31,) or (nearest and 1 not in fields.months):
        return replace(fields, month_days=replace(fields.month_days, month_end=MonthEnd.ADDS_FRIDAY))
    return fields


def as_read(words: Sequence[str]) -> list[str]:
    """Return seven fields without what Quartz ignores in them.

    Refuse `L`, `W` or `#` beside other days: Quartz refuses the first, and reads only one day of the others.
    """
    month_day, week_day = words[3], words[5]
    if "," in month_day and ("l" in month_day or "w" in month_day):
        raise _DAY_OF_MONTH.refuse(f"L and W take one day, not the list {quoted(month_day)}; use `any` for several")
    if "," in week_day and ("l" in week_day or "#" in week_day):
        raise _DAY_OF_WEEK.refuse(f"L and # take one weekday, not the list {quoted(week_day)}; use `any` for several")
    kept = [syntax.without_empty_items(word) for word in words]
    kept[4], kept[5] = _up_to_names(MONTH, kept[4]), _up_to_names(_DAY_OF_WEEK, kept[5])
    return kept


def read_fields(words: Sequence[str], year_field: Field, expand: Callable[[Field, str], Iterable[int]]) -> CronFields:
    """Read seven fields in lower case. AWS shares this syntax, and differs in the other arguments."""
    second, minute, hour, month_day, month, week_day, year = (re.sub(r"(^|,)/", r"\1*/", word) for word in words)
    fields = CronFields(
        seconds=values_of(SECONDS, second, expand),
        minutes=values_of(MINUTE, minute, expand),
        hours=values_of(HOUR, hour, expand),
        month_days=_month_days("*" if month_day == "?" else month_day, expand),
        months=values_of(MONTH, month, expand),
        week_days=_week_days("*" if week_day == "?" else week_day, expand),
        years=None if year == "*" else values_of(year_field, year, expand),
        fixed_time=syntax.is_fixed_time(minute, hour),
    )
    if (month_day == "?") == (week_day == "?"):
        raise InvalidInput(FIELD, "exactly one of the day-of-month and day-of-week fields must be ?")
    return fields


def expand(field: Field, item: str) -> Iterable[int]:
    """Return an item's values. A range may wrap, even with a step. A step of 0 leaves the first, or all of `*`."""
    first, last, step = field.split(item, least_step=0)
    if step == 0 and item[0] != "*":
        last = first
    elif last is None:
        last = field.high if step else first
    if field.name == "year":
        return _years(field, item, syntax.FIRST_YEAR if item[0] == "*" else first, last, step or 1)
    if step and step > field.high and "-" not in item:
        raise field.refuse(f"the step in {quoted(item)} must be at most {field.high}; for other intervals use `every`")
    size = field.high - field.low + 1
    return [field.low + (first - field.low + k) % size for k in range(0, (last - first) % size + 1, step or 1)]


def _years(field: Field, item: str, first: int, last: int, step: int) -> range:
    if first > last:
        raise field.refuse(f"the range {quoted(item)} runs backwards")
    if first < syntax.FIRST_YEAR:
        first = syntax.FIRST_YEAR + (first - syntax.FIRST_YEAR) % step
    return range(first, min(last, syntax.FINAL_YEAR) + 1, step)


def _up_to_names(field: Field, text: str) -> str:
    """Cut each item where Quartz stops reading it, which is after its names: `JAN/3` is `JAN` and `MONDAY` is `MON`."""
    items = []
    for item in text.split(","):
        if _MIXED_RANGE.match(item):
            raise field.refuse(f"the range {quoted(item)} must be two numbers or two names")
        names = _NAMES.match(item)
        items.append(item if not names else names[0] if field is _DAY_OF_WEEK or "-" in names[0] else item[:3])
    return ",".join(items)


def _month_days(text: str, expand: Callable[[Field, str], Iterable[int]]) -> MonthDays:
    if last := _LAST.fullmatch(text):
        day = _DAY_OF_MONTH.from_end(last[1] or "0", text, high=27 if last[2] else 30)
    elif text.endswith("w"):
        day = _DAY_OF_MONTH.value(text[:-1], text)
    else:
        return MonthDays(values_of(_DAY_OF_MONTH, text, expand))
    return MonthDays((), (day,)) if text.endswith("w") else MonthDays((day,))


def _week_days(text: str, expand: Callable[[Field, str], Iterable[int]]) -> WeekDays:
    return syntax.week_days(_DAY_OF_WEEK, "sat" if text == "l" else text, expand, monday=_MONDAY)
