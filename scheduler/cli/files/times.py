"""Durations and times, as people type them in flags and files."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from schemas.errors import InvalidInput
from schemas.times import format_instant

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,6})?)([wdhms])"
_SHORT = re.compile(f"(?:{_PART} ?){{1,5}}")
_ISO = re.compile(r"P(?:[0-9]+W)?(?:[0-9]+D)?(?:T(?:[0-9]+H)?(?:[0-9]+M)?(?:[0-9.]+S)?)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SPACED_OFFSET = re.compile(r"(?<=:[0-9]{2}) +(?=Z$|[+-][0-9:]+$)")


def parse_seconds(text: str) -> int | float:
    """Return the seconds in `90`, `1h30m` or `PT1H30M`."""
    short = text.strip()
    if _ISO.fullmatch(short.upper()):
        short = short.lower().replace("p", "").replace("t", "")
    elif short[-1:].isdigit() and not re.search("[a-z]", short):
        short += "s"
    if not _SHORT.fullmatch(short):
        raise InvalidInput("duration", f"{text[:60]!r} is not a duration such as 90s, 5m, 1h30m, 2d or PT5M")
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, short))
    return int(seconds) if seconds == int(seconds) else seconds


def iso_duration(text: str) -> str:
    """Convert `5m` to `PT5M`. Anything else is left for the recurrence's own parser."""
    if not _SHORT.fullmatch(text.strip()):
        return text
    minutes, seconds = divmod(parse_seconds(text), 60)
    hours, minutes = divmod(int(minutes), 60)
    days, hours = divmod(hours, 24)
    clock = "".join(f"{amount}{unit}" for amount, unit in ((hours, "H"), (minutes, "M"), (seconds, "S")) if amount)
    if not days:
        return f"PT{clock or '0S'}"
    return f"P{days}DT{clock}" if clock else f"P{days}D"


def joined_offset(text: str) -> str:
    """Remove the space that a YAML timestamp may have before its offset."""
    return _SPACED_OFFSET.sub("", text.strip())


def zone_of(definition: Mapping[str, Any], otherwise: str = "UTC") -> str:
    """Return the zone that the server will give a definition: its `zone`, or else the one in its recurrence."""
    from scheduler.recurrence import zone_for

    zone: str | None = definition.get("zone")
    return zone_for(definition.get("recurrence") or {}, otherwise) if zone is None else zone


def to_future_instant(text: str, zone: str = "UTC") -> str:
    """Convert what `to_instant` takes, or a duration from now, to RFC 3339."""
    if not (_SHORT.fullmatch(text) or _ISO.fullmatch(text)):
        return to_instant(text, zone, "--until")
    try:
        return format_instant(datetime.now(UTC) + timedelta(seconds=parse_seconds(text)))
    except OverflowError:
        raise InvalidInput("--until", f"{text!r} is outside the calendar") from None


def to_instant(text: str, zone: str, field: str, *, end: bool = False, ages: bool = False) -> str:
    """Convert an instant, or a wall time or date in `zone`, to RFC 3339. With `end`, a date is its last second."""
    from scheduler.recurrence import load_zone, parse_moment

    text = joined_offset(text)
    if _DATE.fullmatch(text):
        text += "T23:59:59" if end else "T00:00:00"
    try:
        if text == "now":
            return format_instant(datetime.now(UTC))
        if ages and _SHORT.fullmatch(text):
            return format_instant(datetime.now(UTC) - timedelta(seconds=parse_seconds(text)))
        moment = parse_moment(text, field)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=load_zone(zone)).astimezone(UTC)
    except OverflowError:
        raise InvalidInput(field, f"{text!r} is outside the calendar") from None
    return moment.isoformat().replace("+00:00", "Z")
