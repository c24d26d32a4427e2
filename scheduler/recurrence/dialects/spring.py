"""Spring's `CronExpression`: six fields, of which a day must match both day fields. Monday is 1, Sunday 0 or 7."""

import re
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthDays, MonthEnd
from scheduler.recurrence.dialects import syntax
from scheduler.recurrence.dialects.syntax import HOUR, MINUTE, MONTH, SECONDS, Field, in_order, values_of
from scheduler.recurrence.wording import WEEKDAYS, quoted
from schemas.errors import InvalidInput

_DAY_OF_MONTH = syntax.DAY_OF_MONTH_WITH_LETTERS
_DAY_OF_WEEK = Field("day-of-week", 0, 7, ", a name such as MON, nL or n#k", syntax.spellings(WEEKDAYS, 1))
_RANGE_FROM_SUNDAY = re.compile(r"^(0*7|sun)-")
# A larger `L-n` can fall in the month before, where Spring's answer depends on when it is asked.
_MAX_DAYS_BEFORE_LAST = 27


def read(text: str, zone: ZoneInfo) -> CronFields:
    words = text.split()
    if words and words[0].startswith("@"):
        words = ["0", *syntax.macro_fields(words, words[0].lower())]
    if words == ["-"]:
        raise InvalidInput(FIELD, "'-' turns a Spring job off, and never fires; pause the schedule instead")
    if len(words) != 6:
        raise InvalidInput(FIELD, f"Spring takes 6 fields, with seconds first, but found {len(words)}")
    second, minute, hour, month_day, month, week_day = words
    return CronFields(
        seconds=values_of(SECONDS, second, Field.forwards),
        minutes=values_of(MINUTE, minute, Field.forwards),
        hours=values_of(HOUR, hour, Field.forwards),
        month_days=_month_days("*" if month_day == "?" else month_day),
        months=values_of(MONTH, month, Field.forwards),
        week_days=syntax.week_days(_DAY_OF_WEEK, "*" if week_day == "?" else week_day.lower(), _weekdays),
        fixed_time=syntax.is_fixed_time(minute, hour),
    )


def _month_days(text: str) -> MonthDays:
    days: set[int] = set()
    nearest: set[int] = set()
    for item in text.split(","):
        if "l" in item or "w" in item:
            raise _DAY_OF_MONTH.refuse(f"in {quoted(item)}, Spring takes L and W only as capitals")
        if item in ("L", "LW"):
            (days if item == "L" else nearest).add(-1)
        elif item.startswith("L-"):
            days.add(_DAY_OF_MONTH.from_end(item[2:], item, 1, _MAX_DAYS_BEFORE_LAST))
        elif item.endswith("W"):
            nearest.add(_DAY_OF_MONTH.value(item[:-1], item))
        else:
            days.update(_DAY_OF_MONTH.forwards(item))
    return MonthDays(in_order(days), in_order(nearest), MonthEnd.DROPS_SUNDAY)


def _weekdays(field: Field, item: str) -> range:
    """Return an item's weekdays. `*` starts on Monday, and a range that starts on Sunday starts at 0."""
    if item.partition("/")[0] == "*":
        item = f"1-7{item[1:]}"
    return field.forwards(_RANGE_FROM_SUNDAY.sub("0-", item))
