"""Exclusion calendars: dates, ranges and weekly windows in which a schedule does not run.

Everything but a range with offsets is compared with what the schedule's clock shows at the instant, so both
passes of a repeated hour are treated alike.
"""

import re
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import change_at, first_instant_from, offset_at, offsets_of_wall
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, LAST_YEAR, day_of, instant_of, new_year, seconds_of, utc_datetime
from scheduler.recurrence.moments import is_date, parse_date, parse_moment
from scheduler.recurrence.wording import WEEKDAYS, listed, quoted
from schemas.errors import InvalidInput

MAX_ITEMS = {"dates": 5_000, "ranges": 1_000, "weekly": 100}

_WEEK = 7 * DAY
_A_MONDAY = 4 * DAY
_LAST_SECOND = new_year(LAST_YEAR + 1) * DAY - 1
_MAX_JOINS = 32
_CLOCK_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_DAY_NAMES = {name.lower()[:length]: day for day, name in enumerate(WEEKDAYS) for length in (3, None)}

# Includes its start and excludes its end.
_Span = tuple[int, int]


class _Spans:
    """Spans that do not touch, packed as one array of their edges in multiples of `unit` seconds."""

    def __init__(self, edges: list[int], typecode: str = "q", unit: int = 1) -> None:
        self._edges = array(typecode, [edge // unit for edge in edges])
        self._unit = unit
        self.footprint = sys.getsizeof(self._edges)

    def around(self, point: int) -> _Span | None:
        index = bisect_right(self._edges, point // self._unit)
        return (self._edges[index - 1] * self._unit, self._edges[index] * self._unit) if index % 2 else None


def _merged(spans: Iterable[_Span]) -> list[int]:
    """Return the edges of the spans in order, after joining those that touch."""
    edges: list[int] = []
    for start, end in with_checkpoints(sorted(spans)):
        if edges and start <= edges[-1]:
            edges[-1] = max(end, edges[-1])
        else:
            edges += (start, end)
    return edges


class Calendar:
    footprint = 1_200
    """About how many bytes it takes."""

    def __init__(self, instants: Iterable[_Span], walls: Iterable[_Span], weekly: Iterable[_Span]) -> None:
        self._instants = _Spans(_merged(instants))
        # Most spans are whole days, which take half the memory.
        whole_days: list[int] = []
        others: list[int] = []
        edges = _merged(walls)
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            (others if start % DAY or end % DAY else whole_days).extend((start, end))
        self._days = _Spans(whole_days, "i", DAY)
        self._walls = _Spans(others)
        # Laid out over three weeks, so that windows join across Sunday midnight.
        shifted = ((start + shift, end + shift) for start, end in weekly for shift in (-_WEEK, 0, _WEEK))
        self._weekly = _Spans(_merged(shifted), "i")
        self.footprint += sum(spans.footprint for spans in (self._instants, self._days, self._walls, self._weekly))

    def excludes(self, instant: datetime, zone: ZoneInfo) -> bool:
        second = instant_of(instant)
        return bool(self._instants.around(second) or self._wall_span(second + offset_at(second, zone)))

    def excluded_until(self, instant: datetime, zone: ZoneInfo) -> datetime | None:
        """Return None if the instant is allowed, or else a later one before which all is excluded. It may be too."""
        start = end = instant_of(instant)
        for _ in range(_MAX_JOINS):
            later = self._end_of_exclusion(end, zone)
            if later is None:
                break
            end = later
        return None if end == start else utc_datetime(min(end, _LAST_SECOND))

    def _end_of_exclusion(self, instant: int, zone: ZoneInfo) -> int | None:
        if span := self._instants.around(instant):
            return span[1]
        offset = offset_at(instant, zone)
        if not (span := self._wall_span(instant + offset)):
            return None
        first_wall, end_wall = span
        end = first_instant_from(end_wall, zone)
        if end <= instant:
            end = end_wall - offset
        before, after = offsets_of_wall(first_wall, zone)
        if before > after and (change := change_at(first_wall, before, after, zone)) > instant:
            # The clock is about to go back to before the span.
            return min(end, change)
        return end

    def _wall_span(self, wall: int) -> _Span | None:
        if span := self._days.around(wall) or self._walls.around(wall):
            return span
        into_week = (wall - _A_MONDAY) % _WEEK
        if not (span := self._weekly.around(into_week)):
            return None
        monday = wall - into_week
        always = span[1] - span[0] >= _WEEK
        return monday + span[0], max(_LAST_SECOND, wall) + DAY if always else monday + span[1]


def parse_calendar(content: Mapping[str, Any]) -> Calendar:
    """Read `{"dates", "ranges", "weekly"}`, each optional. InvalidInput names the bad item."""
    _check_keys(content, "calendar", MAX_ITEMS)
    walls: list[_Span] = []
    instants: list[_Span] = []
    for field, text in _items(content, "dates"):
        midnight = day_of(parse_date(text, field)) * DAY
        walls.append((midnight, midnight + DAY))
    for field, item in _items(content, "ranges"):
        span, exact = _range(item, field)
        (instants if exact else walls).append(span)
    weekly = [span for field, item in _items(content, "weekly") for span in _window(item, field)]
    return Calendar(instants, walls, weekly)


def _check_keys(item: object, field: str, allowed: Iterable[str]) -> None:
    if not isinstance(item, Mapping):
        raise InvalidInput(field, f"must be an object with {listed(allowed)}, not {quoted(item)}")
    for key in item:
        if key not in allowed:
            raise InvalidInput(field, f"{quoted(key)} is not one of {listed(allowed, 'or')}")


def _items(content: Mapping[str, Any], name: str) -> Iterator[tuple[str, Any]]:
    items = content.get(name)
    if items is None:
        return
    if not isinstance(items, list | tuple):
        raise InvalidInput(name, f"must be a list, not {quoted(items)}")
    if len(items) > MAX_ITEMS[name]:
        raise InvalidInput(name, f"has {len(items):,} items, and the limit is {MAX_ITEMS[name]:,}")
    for index, item in enumerate(with_checkpoints(items)):
        yield f"{name}[{index}]", item


def _range(item: Any, field: str) -> tuple[_Span, bool]:
    """Return a range's span, and whether it is in instants rather than wall times."""
    _check_keys(item, field, ("from", "to"))
    start, exact = _range_end(item.get("from"), f"{field}.from", 0)
    end, end_exact = _range_end(item.get("to"), f"{field}.to", DAY)
    if exact != end_exact:
        raise InvalidInput(f"{field}.to", "give an offset on both ends of a range or on neither")
    if end <= start:
        raise InvalidInput(f"{field}.to", f"{quoted(item['to'])} is not after from, {quoted(item['from'])}")
    return (start, end), exact


def _range_end(text: Any, field: str, into_date: int) -> tuple[int, bool]:
    if text is None:
        raise InvalidInput(field, "is required: a date, or a date and time")
    if is_date(text):
        return day_of(parse_date(text, field)) * DAY + into_date, False
    moment = parse_moment(text, field)
    # Fires are whole seconds, so rounding both ends up keeps the same ones inside.
    return seconds_of(moment) + (1 if moment.microsecond else 0), moment.tzinfo is not None


def _window(item: Any, field: str) -> Iterator[_Span]:
    _check_keys(item, field, ("days", "from", "to"))
    days = item.get("days")
    if not isinstance(days, list | tuple) or not 1 <= len(days) <= 7:
        raise InvalidInput(f"{field}.days", 'must list 1 to 7 weekdays, such as ["sat", "sun"]')
    start = _clock_time(item.get("from"), f"{field}.from", 0)
    end = _clock_time(item.get("to"), f"{field}.to", DAY)
    if end <= start:
        end += DAY
    if end == start:
        raise InvalidInput(f"{field}.to", "a window from 24:00 to 00:00 is empty")
    for index, name in enumerate(days):
        day = _DAY_NAMES.get(name.lower()) if isinstance(name, str) else None
        if day is None:
            raise InvalidInput(f"{field}.days[{index}]", f"{quoted(name)} is not a weekday such as mon or Monday")
        yield day * DAY + start, day * DAY + end


def _clock_time(text: object, field: str, default: int) -> int:
    if text is None:
        return default
    if isinstance(text, str) and (match := _CLOCK_TIME.fullmatch(text)):
        seconds = int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0)
        if seconds <= DAY:
            return seconds
    raise InvalidInput(field, f'{quoted(text)} is not a time of day from "00:00" to "24:00"')
