"""Reads the value of an RRULE into a checked rule. dateutil's own reader passes over too much that must be refused."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.wording import listed, quoted
from schemas.errors import InvalidInput

FIELD = "recurrence.rrule"
MAX_COUNT = 100_000
MAX_INTERVAL = 10**12

_FREQUENCIES = ("SECONDLY", "MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_RANGES = {
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYMONTH": (1, 12),
    "BYSETPOS": (-366, 366),
}
_PARTS = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", "RSCALE", "SKIP", "DTSTART", "TZID", *_RANGES}
_SKIPS = ("OMIT", "BACKWARD", "FORWARD")
_FORBIDDEN = {
    "BYWEEKNO": _FREQUENCIES[:-1],
    "BYYEARDAY": ("DAILY", "WEEKLY", "MONTHLY"),
    "BYMONTHDAY": ("WEEKLY",),
}
_STAMP = re.compile(r"\d{8}(T\d{6}Z?)?", re.ASCII)
_INTEGER = re.compile(r"([+-]?)0*(\d{1,13})", re.ASCII)


@dataclass(frozen=True, slots=True)
class Stamp:
    """An RFC 5545 date or date-time: aware if it ended in Z, and midnight if it is a bare date."""

    moment: datetime
    is_date: bool


@dataclass(frozen=True, slots=True)
class Rule:
    """A rule as it was written. A BY part that was not given is empty."""

    start: datetime
    frequency: str
    interval: int
    count: int | None
    until: Stamp | None
    week_start: int
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    weekdays: tuple[tuple[int, int], ...]
    """Pairs of a position (0 for every one) and a weekday (Monday is 0)."""
    month_days: tuple[int, ...]
    year_days: tuple[int, ...]
    weeks: tuple[int, ...]
    months: tuple[int, ...]
    positions: tuple[int, ...]
    skip: str
    given: dict[str, str]
    """The parts in the text."""


def read_rule(parts: dict[str, str], start: Stamp) -> Rule:
    if parts.get("RSCALE", "GREGORIAN") != "GREGORIAN":
        raise refuse(f"RSCALE takes only GREGORIAN, not {quoted(parts['RSCALE'])}")
    rule = Rule(
        start=start.moment.replace(tzinfo=None),
        frequency=_FREQUENCIES[_choice("FREQ", parts["FREQ"], _FREQUENCIES)],
        interval=_integer("INTERVAL", parts.get("INTERVAL", "1"), 1, MAX_INTERVAL),
        count=_integer("COUNT", parts["COUNT"], 1, MAX_COUNT) if "COUNT" in parts else None,
        until=read_stamp("UNTIL", parts["UNTIL"]) if "UNTIL" in parts else None,
        week_start=_choice("WKST", parts.get("WKST", "MO"), _WEEKDAYS),
        seconds=_integers("BYSECOND", parts),
        minutes=_integers("BYMINUTE", parts),
        hours=_integers("BYHOUR", parts),
        weekdays=tuple(sorted({_weekday(item) for item in _items(parts["BYDAY"])})) if "BYDAY" in parts else (),
        month_days=_integers("BYMONTHDAY", parts),
        year_days=_integers("BYYEARDAY", parts),
        weeks=_integers("BYWEEKNO", parts),
        months=_integers("BYMONTH", parts),
        positions=_integers("BYSETPOS", parts),
        skip=_SKIPS[_choice("SKIP", parts.get("SKIP", "OMIT"), _SKIPS)],
        given=parts,
    )
    _check_combination(rule, start)
    return rule


def refuse(cause: str) -> InvalidInput:
    return InvalidInput(FIELD, cause)


def read_stamp(name: str, text: str) -> Stamp:
    if not _STAMP.fullmatch(text):
        raise refuse(f"{name} takes a date and time such as 20270105T090000, not {quoted(text)}")
    try:
        return Stamp(datetime.fromisoformat(text), is_date="T" not in text)
    except ValueError as error:
        raise refuse(f"the {name} date or time {text} does not exist: {error}") from None


def read_parts(body: str) -> dict[str, str]:
    """Return the parts of an RRULE by name, without those that start with X-."""
    parts: dict[str, str] = {}
    for part in with_checkpoints(body.split(";") if body else ()):
        name, _, value = part.partition("=")
        if name.startswith("X-"):
            continue
        if name not in _PARTS:
            raise refuse(f"{quoted(part)} is not a supported part of an RRULE")
        if name in parts:
            raise refuse(f"{name} is given twice")
        parts[name] = value
    if "FREQ" not in parts:
        raise refuse("the RRULE needs a FREQ, such as FREQ=DAILY")
    return parts


def _choice(name: str, text: str, choices: tuple[str, ...]) -> int:
    if text not in choices:
        raise refuse(f"{name} takes {listed(choices, 'or')}, not {quoted(text)}")
    return choices.index(text)


def _integer(name: str, text: str, low: int, high: int) -> int:
    """Parse an integer in a range. Where `low` is negative, values count from either end and there is no zero."""
    if match := _INTEGER.fullmatch(text):
        value = int(match[1] + match[2])
        if low <= value <= high and (value or low == 0):
            return value
    allowed = f"1 to {high} or -1 to {low}" if low < 0 else f"{low} to {high:,}"
    raise refuse(f"{name} takes {allowed}, not {quoted(text)}")


def _integers(name: str, parts: dict[str, str]) -> tuple[int, ...]:
    if name not in parts:
        return ()
    return tuple(sorted({_integer(name, item, *_RANGES[name]) for item in _items(parts[name])}))


def _items(text: str) -> Iterator[str]:
    """Yield each distinct item of a comma-separated list."""
    return with_checkpoints(dict.fromkeys(text.split(",")))


def _weekday(item: str) -> tuple[int, int]:
    if item[-2:] not in _WEEKDAYS:
        raise refuse(f"BYDAY takes weekdays such as MO, 2TU or -1FR, not {quoted(item)}")
    position = _integer("the number in BYDAY", item[:-2], -53, 53) if item[:-2] else 0
    return position, _WEEKDAYS.index(item[-2:])


def _check_combination(rule: Rule, start: Stamp) -> None:
    if rule.count and rule.until:
        raise refuse("COUNT and UNTIL cannot be used together")
    for name, frequencies in _FORBIDDEN.items():
        if name in rule.given and rule.frequency in frequencies:
            raise refuse(f"{name} cannot be used with FREQ={rule.frequency}")
    if any(position for position, _ in rule.weekdays):
        if rule.frequency not in ("MONTHLY", "YEARLY"):
            raise refuse(f"a numbered BYDAY cannot be used with FREQ={rule.frequency}")
        if rule.weeks:
            raise refuse("a numbered BYDAY cannot be used with BYWEEKNO")
    if rule.positions and sum(name.startswith("BY") for name in rule.given) == 1:
        raise refuse("BYSETPOS needs another BY part to choose from")
    if rule.weeks and not (rule.weekdays or rule.month_days or rule.year_days):
        raise refuse("BYWEEKNO needs BYDAY, because calendars disagree on which days it means alone")
    if "SKIP" in rule.given and "RSCALE" not in rule.given:
        raise refuse("SKIP needs RSCALE=GREGORIAN beside it")
    if rule.skip != "OMIT" and 366 in map(abs, rule.year_days):
        raise refuse("SKIP moves only days of the month; for the year's last day write BYYEARDAY=-1")
    if rule.skip != "OMIT" and (rule.year_days or rule.weeks) and any(abs(day) > 28 for day in rule.month_days):
        raise refuse("SKIP cannot move a day that BYYEARDAY or BYWEEKNO also limits")
    if start.is_date and (rule.hours or rule.minutes or rule.seconds):
        raise refuse("BYHOUR, BYMINUTE and BYSECOND need a DTSTART with a time")
