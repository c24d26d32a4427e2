"""systemd's `OnCalendar=`: weekdays, a date, a time and a zone, each optional. A day must match weekday and date."""

import re
from dataclasses import replace
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthDays, WeekDays
from scheduler.recurrence.dialects import syntax
from scheduler.recurrence.dialects.syntax import HOUR, MINUTE, SECONDS, Field, OneOff, in_order, values_of
from scheduler.recurrence.epoch_seconds import DAY, new_year, utc_datetime
from scheduler.recurrence.wording import WEEKDAYS, quoted
from scheduler.recurrence.zones import require_same_zone
from schemas.errors import InvalidInput

_SHORTHANDS = {
    "minutely": "*:*",
    "hourly": "*:00",
    "daily": "00:00",
    "weekly": "Mon",
    "monthly": "*-01",
    "quarterly": "01,04,07,10-01",
    **dict.fromkeys(("semiannually", "semi-annually", "biannually", "bi-annually"), "01,07-01"),
    **dict.fromkeys(("yearly", "annually", "anually"), "01-01"),
}
_YEAR = Field("year", syntax.FIRST_YEAR, syntax.FINAL_YEAR)
_MONTH = Field("month", 1, 12)
_DAY_FROM_END = replace(syntax.DAY_OF_MONTH, high=28, forms=" after ~")
_WEEKDAYS = syntax.spellings(WEEKDAYS, 0, syntax.SHORT_OR_FULL)

_DATE = re.compile(r"(?:([^-~]+)-)?([^-~]+)([-~])([^-~]+)")
_ITEM = re.compile(r"([0-9]+)(?:\.\.([0-9]+))?(?:/([0-9]+))?")
_WEEKDAY_ITEM = re.compile(r"([a-z]+)(?:(?:\.\.|-)([a-z]+))?")
_ZERO_FRACTION = re.compile(r"(?<=[0-9])\.0+(?![0-9])")
_FRACTION = re.compile(r"[0-9]\.[0-9]")


def read(text: str, zone: ZoneInfo) -> CronFields | OneOff:
    words = text.strip().removeprefix("OnCalendar=").split()
    if len(words) > 1 and words[-1][0].isalpha() and words[-1].lower() not in _WEEKDAYS:
        require_same_zone(words.pop(), zone, FIELD, "its last word")
    if not words:
        raise InvalidInput(FIELD, "is empty")
    words = [_SHORTHANDS.get(words[0].lower(), words[0])] if len(words) == 1 else words
    if words[0][0] == "@":
        return _timestamp(" ".join(words))
    weekdays = _weekdays(words.pop(0)) if words[0][0].isalpha() else tuple(range(7))
    time = words.pop() if words and ":" in words[-1] else "00:00"
    date = _DATE.fullmatch(words[0] if words else "*-*")
    if not date or len(words) > 1 or time.count(":") > 2:
        example = "weekdays, a date and a time in that order, as in Mon..Fri *-*-* 09:00"
        raise InvalidInput(FIELD, f"systemd takes {example}, or a word such as daily, not {quoted(text)}")
    year, month, separator, day = date.groups("*")
    hour, minute, second = [*time.split(":"), "0"][:3]
    if _FRACTION.search(second := _ZERO_FRACTION.sub("", second)):
        raise SECONDS.refuse(f"{quoted(second)} has a fraction, and runs are due on whole seconds")
    return CronFields(
        years=None if year == "*" else _values(_YEAR, year),
        months=_values(_MONTH, month),
        month_days=_month_days(day, from_end=separator == "~"),
        week_days=WeekDays(weekdays),
        hours=_values(HOUR, hour),
        minutes=_values(MINUTE, minute),
        seconds=_values(SECONDS, second),
        fixed_time=syntax.is_fixed_time(minute, hour),
    )


def _weekdays(text: str) -> tuple[int, ...]:
    weekdays: set[int] = set()
    for item in text.lower().removesuffix(",").split(","):
        match = _WEEKDAY_ITEM.fullmatch(item)
        first, last = (_WEEKDAYS.get(name) for name in match.groups(match[1])) if match else (None, None)
        if first is None or last is None:
            raise InvalidInput(
                FIELD, f"{quoted(item)} is not a weekday, a range such as Mon..Fri, or a word such as daily"
            )
        if first > last:
            raise InvalidInput(FIELD, f"the range {quoted(item)} runs backwards; systemd's week starts on Monday")
        weekdays.update(range(first, last + 1))
    return in_order(weekdays)


def _timestamp(word: str) -> OneOff:
    """Read `@` and a number of seconds since 1970, which is the same instant in every zone."""
    if not syntax.is_number(word[1:]) or int(word[1:]) >= new_year(_YEAR.high + 1) * DAY:
        raise InvalidInput(
            FIELD, f"{quoted(word)} is not @ and the seconds from 1970 to a time before {_YEAR.high + 1}"
        )
    return OneOff(utc_datetime(int(word[1:])).isoformat())


def _month_days(text: str, *, from_end: bool) -> MonthDays:
    if from_end and text != "*":
        return MonthDays(in_order(-day for day in _values(_DAY_FROM_END, text)))
    return MonthDays(_values(syntax.DAY_OF_MONTH, text))


def _values(field: Field, text: str) -> tuple[int, ...]:
    return values_of(field, text, Field.forwards if text == "*" else _expand)


def _expand(field: Field, item: str) -> range:
    """Return the values of `a` or `a..b`, with or without `/n`. After `~`, `a/n` runs towards the month's end."""
    match = _ITEM.fullmatch(item)
    if not match:
        raise field.refuse(
            f"{quoted(item)} is not a number, a range such as 1..5, a repetition such as 0/15 or a lone *"
        )
    first, step = _number(field, match[1]), int(match[3] or 1)
    if not step:
        raise field.refuse(f"the repetition in {quoted(item)} must be at least 1")
    if match[2] or not match[3]:
        values = range(first, _number(field, match[2] or match[1]) + 1, step)
        if not values:
            raise field.refuse(f"the range {quoted(item)} runs backwards; write it as two ranges")
        if field is SECONDS and match[2] and not match[3] and len(values[:2]) < 2:
            raise field.refuse(f"the range {quoted(item)} is shorter than a second")
    else:
        values = range(first, 0, -step) if field is _DAY_FROM_END else range(first, field.high + 1, step)
    if not field.low <= first <= field.high or values[-1] > field.high:
        raise field.not_allowed(item)
    if match[3] and not match[2] and len(values[:2]) < 2:
        raise field.refuse(f"the repetition in {quoted(item)} is too long to happen; for other intervals use `every`")
    return values


def _number(field: Field, text: str) -> int:
    """Read a number. A year of two digits is from 1970 to 2069."""
    value = int(text)
    return value + (2000 if value < 70 else 1900) if field is _YEAR and value < 100 else value
