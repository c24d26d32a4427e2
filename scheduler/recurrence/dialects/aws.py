"""Amazon EventBridge: `rate(...)`, `at(...)`, and `cron(...)`, which is Quartz's with a year and without seconds."""

import re
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthEnd
from scheduler.recurrence.dialects import quartz, syntax
from scheduler.recurrence.dialects.syntax import Field, Interval, OneOff, Reading
from scheduler.recurrence.epoch_seconds import DAY
from scheduler.recurrence.wording import quoted
from schemas.errors import InvalidInput

_CALL = re.compile(r"(cron|rate|at)\((.*)\)", re.DOTALL)
_RATE = re.compile(r"([0-9]{1,9})\s+(minute|hour|day)s?")
_AT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", re.ASCII)
_UNITS = {"minute": 60, "hour": 3600, "day": DAY}
_YEAR = Field("year", syntax.FIRST_YEAR, syntax.FINAL_YEAR)


def read(text: str, zone: ZoneInfo) -> Reading:
    call = _CALL.fullmatch(text.strip())
    if not call and ("(" in text or ")" in text):
        raise InvalidInput(FIELD, f"AWS takes cron(...), rate(...) or at(...), written just so, not {quoted(text)}")
    name, inside = (call[1], call[2].strip()) if call else ("cron", text)
    if name == "rate":
        if not (rate := _RATE.fullmatch(inside)) or not int(rate[1]):
            raise InvalidInput(FIELD, f"rate takes a number from 1 and minutes, hours or days, not {quoted(inside)}")
        return Interval(int(rate[1]) * _UNITS[rate[2]])
    if name == "at":
        if not _AT.fullmatch(inside):
            raise InvalidInput(FIELD, f"at takes a date and time such as 2027-01-05T09:00:00, not {quoted(inside)}")
        return OneOff(inside)
    return _cron(inside.lower().split())


def _cron(words: list[str]) -> CronFields:
    if len(words) != 6:
        raise InvalidInput(FIELD, f"AWS takes 6 fields, from the minute to the year, but found {len(words)}")
    return quartz.read_fields(["0", *words], _YEAR, _expand, MonthEnd.STAYS_WITHIN)


def _expand(field: Field, item: str) -> Iterable[int]:
    """Return an item's values as Quartz does, but refuse the forms whose meaning at AWS is not known."""
    if field.split(item).step and any(map(str.isalpha, item)):
        raise field.refuse(f"AWS does not say what a step after a name means; write {quoted(item)} with numbers")
    return quartz.expand(field, item)
