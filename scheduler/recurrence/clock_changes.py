"""Between wall times and instants, where a zone's clock jumps.

A wall has two offsets: the one before the nearest clock change and the one after it. They are equal for an
ordinary wall. In a gap the later is the greater, and in a repeat it is the smaller.

Changes are found by probing, which relies on two facts of tzdata that a test checks: no jump is longer than a day,
and no two are within three days of each other.
"""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, FIRST_INSTANT, naive_datetime, seconds_of, utc_datetime
from schemas.errors import InvalidInput

_LATEST = END_INSTANT + 360 * DAY


@dataclass(frozen=True, slots=True)
class WallTime:
    """What a wall time means in a zone."""

    kind: Literal["unique", "gap", "repeat"]
    instants: tuple[datetime, ...]
    """One instant (for a gap, read with the offset before it, as in RFC 5545), or both passes of a repeat."""
    gap_end: datetime | None = None


def resolve_wall(naive: datetime, zone: ZoneInfo) -> WallTime:
    wall = seconds_of(naive.replace(tzinfo=None))
    before, after = offsets_of_wall(wall, zone)
    fraction = timedelta(microseconds=naive.microsecond)
    try:
        first = utc_datetime(wall - before) + fraction
    except OverflowError:
        raise InvalidInput("at", f"the date {naive.isoformat()} in {zone.key} is outside the years 1 to 9999") from None
    if before == after:
        return WallTime("unique", (first,))
    if before > after:
        return WallTime("repeat", (first, utc_datetime(wall - after) + fraction))
    return WallTime("gap", (first,), utc_datetime(change_at(wall, before, after, zone)))


def offset_at(instant: int, zone: ZoneInfo) -> int:
    return _offset(datetime.fromtimestamp(_inside_calendar(instant), zone), zone)


def offsets_of_wall(wall: int, zone: ZoneInfo) -> tuple[int, int]:
    naive = naive_datetime(_inside_calendar(wall))
    return _offset(naive, zone), _offset(naive.replace(fold=1), zone)


def rfc_instant(wall: int, zone: ZoneInfo) -> int:
    """Return the instant by RFC 5545 section 3.3.5: a repeat's first pass, and in a gap the offset before it."""
    return wall - _offset(naive_datetime(_inside_calendar(wall)), zone)


def first_instant_from(wall: int, zone: ZoneInfo) -> int:
    """Return when the clock first shows this wall time or a later one."""
    before, after = offsets_of_wall(wall, zone)
    return change_at(wall, before, after, zone) if before < after else wall - before


def first_unseen_wall(instant: int, zone: ZoneInfo) -> int:
    """Return the wall time after the highest that the clock showed before this instant."""
    previous = instant - 1
    offset = offset_at(previous, zone)
    before, after = offsets_of_wall(previous + offset, zone)
    if offset != before:
        return change_at(previous + offset, before, after, zone) + before
    return instant + offset


def change_at(wall: int, before: int, after: int, zone: ZoneInfo) -> int:
    """Return the first instant on the new offset, for a wall time in a gap or a repeat."""
    candidates = range(wall - max(before, after), wall - min(before, after) + 1)
    return candidates.start + bisect_left(candidates, True, key=lambda instant: offset_at(instant, zone) != before)


def _offset(local: datetime, zone: ZoneInfo) -> int:
    offset = zone.utcoffset(local)
    assert offset is not None
    return offset.days * DAY + offset.seconds


def _inside_calendar(seconds: int) -> int:
    # No clock changes in the first or last days of the calendar, where datetimes would overflow.
    if seconds < FIRST_INSTANT:
        return FIRST_INSTANT
    return seconds if seconds < _LATEST else _LATEST
