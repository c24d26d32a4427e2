"""Reads a cron expression as one of the schedulers would. Each dialect's module has a `read(text, zone)`."""

from collections.abc import Callable, Mapping
from textwrap import shorten
from typing import Any
from zoneinfo import ZoneInfo

from scheduler.recurrence.anchored import AtSeries, EverySeries
from scheduler.recurrence.cron import CronSeries
from scheduler.recurrence.cron_fields import FIELD
from scheduler.recurrence.dialects import aws, ncrontab, quartz, robfig, spring, systemd, unix
from scheduler.recurrence.dialects.syntax import Interval, OneOff, Reading
from scheduler.recurrence.effort import checkpoint
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import listed, quoted
from scheduler.recurrence.zones import OtherZone, load_zone
from schemas.errors import InvalidInput

DEFAULT_DIALECT = "unix"
_READERS: dict[str, Callable[[str, ZoneInfo], Reading]] = {
    "unix": unix.read,
    "spring": spring.read,
    "ncrontab": ncrontab.read,
    "quartz": quartz.read,
    "aws": aws.read,
    "robfig": robfig.read,
    "systemd": systemd.read,
}
_ANY_ANCHOR = "2000-01-01T00:00:00Z"
_LONGEST_READING = 160


def cron_series(text: str, dialect: str | None, anchor: str | None, zone: ZoneInfo) -> Series:
    """Return the series of an expression. When `unix` refuses the text, it says how other dialects would read it."""
    dialect = DEFAULT_DIALECT if dialect is None else dialect
    if dialect not in _READERS:
        raise InvalidInput("recurrence.dialect", f"{quoted(dialect)} is not a dialect; use {listed(_READERS, 'or')}")
    try:
        reading = _READERS[dialect](text, zone)
        series = _series(reading, anchor, zone)
    except OtherZone:
        raise
    except InvalidInput as error:
        if dialect != DEFAULT_DIALECT or not (readings := _readings(text, zone)):
            raise
        [(_, cause)] = error.faults
        raise InvalidInput(FIELD, f"{cause}. Set `dialect` to read it as another scheduler does. {readings}") from None
    if anchor is not None and not isinstance(reading, Interval):
        raise InvalidInput("recurrence.anchor", "an anchor goes with every, rate(...) or @every, not with this cron")
    return series


def interval_of(rule: Mapping[str, Any]) -> str | None:
    """Return the text of a rule that is meant as a fixed interval, and so counts from an anchor."""
    text, dialect = rule.get("cron") or "", rule.get("dialect")
    is_interval = (dialect == "aws" and "rate(" in text) or (dialect == "robfig" and "@every" in text)
    return text if is_interval else rule.get("every")


def is_one_off(text: str, dialect: str | None) -> bool:
    """Tell whether an expression is meant as a one-off. `storage.one_offs` asks the same in SQL."""
    return dialect == "aws" and "at(" in text


def require_one_reading(text: str, zone: ZoneInfo) -> None:
    """Refuse a valid expression that names no dialect, if schedulers read its two day fields differently."""
    if unix.restricts_both_days_in_six_fields(text):
        cause = (
            "a dialect is needed: six fields that restrict both day-of-month and day-of-week have more than one reading"
        )
        raise InvalidInput("recurrence.dialect", f"{cause}. {_readings(text, zone)}")


def _series(reading: Reading, anchor: str | None, zone: ZoneInfo) -> Series:
    if isinstance(reading, Interval):
        return EverySeries(f"PT{reading.seconds}S", anchor, zone)
    if isinstance(reading, OneOff):
        return AtSeries(reading.moment, zone, FIELD)
    return CronSeries(reading, zone)


def _readings(text: str, zone: ZoneInfo) -> str:
    """Return a sentence for each meaning that the text has, with the dialects in which it has it."""
    dialects: dict[str, list[str]] = {}
    for dialect in _READERS:
        if meaning := _meaning(text, dialect, zone):
            dialects.setdefault(meaning, []).append(dialect)
    return " ".join(
        f'With {listed(names, "or")}: "{shorten(meaning, _LONGEST_READING, placeholder=" ...")}".'
        for meaning, names in dialects.items()
    )


def _meaning(text: str, dialect: str, zone: ZoneInfo) -> str | None:
    """Describe the text as a dialect reads it, in this zone or one that it names. Return None if it is refused."""
    checkpoint()
    try:
        reading = _READERS[dialect](text, zone)
        description = _series(reading, _ANY_ANCHOR, zone).describe().removesuffix(f" ({zone.key})")
    except OtherZone as error:
        return _meaning(text, dialect, load_zone(error.named))
    except InvalidInput:
        return None
    return description.partition(", from ")[0] if isinstance(reading, Interval) else description
