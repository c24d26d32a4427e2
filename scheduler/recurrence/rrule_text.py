"""Reads RFC 5545 text into a checked rule. dateutil's own reader passes over too much that must be refused."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.wording import listed, quoted
from scheduler.recurrence.zones import require_same_zone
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
_PARTS = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_RANGES}
_FORBIDDEN = {
    "BYWEEKNO": _FREQUENCIES[:-1],
    "BYYEARDAY": ("DAILY", "WEEKLY", "MONTHLY"),
    "BYMONTHDAY": ("WEEKLY",),
}
# An indented property is a line of its own, not the rest of a folded one.
_FOLD = re.compile(r"\r?\n[ \t](?!\s|(?:DTSTART|RRULE|EXDATE|RDATE|EXRULE)[:;])", re.IGNORECASE)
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
    exclusions: tuple[Stamp, ...]
    given: tuple[str, ...]
    """The names of the parts in the text."""


def read_rrule(text: str, zone: ZoneInfo) -> Rule:
    lines = _lines(text)
    for name in ("DTSTART", "RRULE"):
        if len(lines[name]) != 1:
            example = "DTSTART:20270105T090000 RRULE:FREQ=DAILY"
            raise _refuse(f"needs exactly one {name} line, as in {example}, but has {len(lines[name])}")
    start = _start(lines["DTSTART"][0], zone)
    parts = _parts(lines["RRULE"][0])
    rule = Rule(
        start=start.moment.replace(tzinfo=None),
        frequency=_FREQUENCIES[_choice("FREQ", parts["FREQ"], _FREQUENCIES)],
        interval=_integer("INTERVAL", parts.get("INTERVAL", "1"), 1, MAX_INTERVAL),
        count=_integer("COUNT", parts["COUNT"], 1, MAX_COUNT) if "COUNT" in parts else None,
        until=_stamp("UNTIL", parts["UNTIL"]) if "UNTIL" in parts else None,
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
        exclusions=tuple(
            stamp for line in with_checkpoints(lines["EXDATE"]) for stamp in _stamps("EXDATE", line, zone)
        ),
        given=tuple(parts),
    )
    _check_combination(rule, start)
    return rule


def _refuse(cause: str) -> InvalidInput:
    return InvalidInput(FIELD, cause)


def _lines(text: str) -> dict[str, list[str]]:
    lines: dict[str, list[str]] = {"DTSTART": [], "RRULE": [], "EXDATE": []}
    for line in with_checkpoints(_FOLD.sub("", text).split()):
        name = line.partition(":")[0].partition(";")[0].upper()
        if name not in lines:
            raise _refuse(f"{quoted(line)} is not supported: each line starts with DTSTART, RRULE or EXDATE")
        if not line.isascii() or ":" not in line:
            raise _refuse(f"cannot read the {name} line {quoted(line)}")
        lines[name].append(line.upper().removesuffix(";"))
    return lines


def _start(line: str, zone: ZoneInfo) -> Stamp:
    start, *others = _stamps("DTSTART", line, zone)
    if others:
        raise _refuse("DTSTART takes one date and time")
    if start.moment.tzinfo:
        require_same_zone("UTC", zone, FIELD, "the Z of DTSTART")
    return start


def _stamps(name: str, line: str, zone: ZoneInfo) -> list[Stamp]:
    head, _, values = line.rpartition(":")
    parameters = head.split(";")
    if parameters.pop(0) != name:
        raise _refuse(f"cannot read the {name} line {quoted(line)}")
    for parameter in with_checkpoints(parameters):
        if parameter.startswith("TZID="):
            require_same_zone(parameter.removeprefix("TZID=").strip('"'), zone, FIELD, f"the TZID of {name}")
        elif parameter not in ("VALUE=DATE", "VALUE=DATE-TIME"):
            raise _refuse(f"{name} does not take the parameter {quoted(parameter)}")
    stamps = [_stamp(name, value) for value in with_checkpoints(values.split(","))]
    if "VALUE=DATE" in parameters and not all(stamp.is_date for stamp in stamps):
        raise _refuse(f"{name} has VALUE=DATE, so it cannot have a time")
    return stamps


def _stamp(name: str, text: str) -> Stamp:
    if not _STAMP.fullmatch(text):
        raise _refuse(f"{name} takes a date and time such as 20270105T090000, not {quoted(text)}")
    try:
        return Stamp(datetime.fromisoformat(text), is_date="T" not in text)
    except ValueError as error:
        raise _refuse(f"the {name} date or time {text} does not exist: {error}") from None


def _parts(line: str) -> dict[str, str]:
    head, _, body = line.partition(":")
    if head != "RRULE":
        raise _refuse(f"RRULE takes no parameters, but has {quoted(head)}")
    parts: dict[str, str] = {}
    for part in body.split(";") if body else ():
        name, _, value = part.partition("=")
        if name not in _PARTS:
            raise _refuse(f"{quoted(part)} is not a supported part of an RRULE")
        if name in parts:
            raise _refuse(f"{name} is given twice")
        parts[name] = value
    if "FREQ" not in parts:
        raise _refuse("the RRULE needs a FREQ, such as FREQ=DAILY")
    return parts


def _choice(name: str, text: str, choices: tuple[str, ...]) -> int:
    if text not in choices:
        raise _refuse(f"{name} takes {listed(choices, 'or')}, not {quoted(text)}")
    return choices.index(text)


def _integer(name: str, text: str, low: int, high: int) -> int:
    """Parse an integer in a range. Where `low` is negative, values count from either end and there is no zero."""
    if match := _INTEGER.fullmatch(text):
        value = int(match[1] + match[2])
        if low <= value <= high and (value or low == 0):
            return value
    allowed = f"1 to {high} or -1 to {low}" if low < 0 else f"{low} to {high:,}"
    raise _refuse(f"{name} takes {allowed}, not {quoted(text)}")


def _integers(name: str, parts: dict[str, str]) -> tuple[int, ...]:
    if name not in parts:
        return ()
    return tuple(sorted({_integer(name, item, *_RANGES[name]) for item in _items(parts[name])}))


def _items(text: str) -> Iterator[str]:
    """Yield each distinct item of a comma-separated list."""
    return with_checkpoints(dict.fromkeys(text.split(",")))


def _weekday(item: str) -> tuple[int, int]:
    if item[-2:] not in _WEEKDAYS:
        raise _refuse(f"BYDAY takes weekdays such as MO, 2TU or -1FR, not {quoted(item)}")
    position = _integer("the number in BYDAY", item[:-2], -53, 53) if item[:-2] else 0
    return position, _WEEKDAYS.index(item[-2:])


def _check_combination(rule: Rule, start: Stamp) -> None:
    if rule.count and rule.until:
        raise _refuse("COUNT and UNTIL cannot be used together")
    for name, frequencies in _FORBIDDEN.items():
        if name in rule.given and rule.frequency in frequencies:
            raise _refuse(f"{name} cannot be used with FREQ={rule.frequency}")
    if any(position for position, _ in rule.weekdays):
        if rule.frequency not in ("MONTHLY", "YEARLY"):
            raise _refuse(f"a numbered BYDAY cannot be used with FREQ={rule.frequency}")
        if rule.weeks:
            raise _refuse("a numbered BYDAY cannot be used with BYWEEKNO")
    if rule.positions and sum(name.startswith("BY") for name in rule.given) == 1:
        raise _refuse("BYSETPOS needs another BY part to choose from")
    if rule.weeks and not (rule.weekdays or rule.month_days or rule.year_days):
        raise _refuse("BYWEEKNO needs BYDAY, because calendars disagree on which days it means alone")
    if start.is_date and (rule.hours or rule.minutes or rule.seconds):
        raise _refuse("BYHOUR, BYMINUTE and BYSECOND need a DTSTART with a time")
