"""Amazon EventBridge: `rate(...)`, `at(...)`, and `cron(...)`, which is Quartz's with a year and without seconds."""

import re
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields
from scheduler.recurrence.dialects import quartz, syntax
from scheduler.recurrence.dialects.syntax import Field, Interval, OneOff, Reading
from scheduler.recurrence.epoch_seconds import DAY
from scheduler.recurrence.wording import MONTHS, WEEKDAYS, quoted
from schemas.errors import InvalidInput

_CALL = re.compile(r"(cron|rate|at)\((.*)\)", re.DOTALL)
_RATE = re.compile(r"([0-9]{1,9})\s+(minute|hour|day)s?")
_AT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", re.ASCII)
_FULL_NAME = re.compile("|".join((*MONTHS, *WEEKDAYS)).lower())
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
    given = ["0", *words]
    kept = quartz.as_read(given)
    for word, as_read in zip(given, kept, strict=True):
        if _FULL_NAME.sub(lambda name: name[0][:3], word) != as_read:
            cause = "Quartz would ignore a part of it; write a list or range of numbers"
            raise InvalidInput(FIELD, f"AWS does not say what {quoted(word)} means, and {cause}")
    return quartz.read_fields(kept, _YEAR, _expand)


def _expand(field: Field, item: str) -> Iterable[int]:
    field.split(item)  # Unlike Quartz, it refuses a step of 0.
    return quartz.expand(field, item)
