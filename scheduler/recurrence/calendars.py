"""Exclusion calendars: dates, ranges and weekly windows in which a schedule does not run.

Everything but a range with offsets is compared with what the schedule's clock shows at the instant, so both
passes of a repeated hour are treated alike. Nothing is excluded on a working date.
"""

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import change_at, first_instant_from, offset_at, offsets_of_wall
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, LAST_YEAR, day_of, instant_of, new_year, seconds_of, utc_datetime
from scheduler.recurrence.moments import is_date, parse_date, parse_moment
from scheduler.recurrence.wording import WEEKDAYS, listed, quoted
from schemas.errors import InvalidInput

MAX_ITEMS = {"dates": 5_000, "ranges": 1_000, "weekly": 100, "working_dates": 5_000}
MAX_NAME_LENGTH = 200

# `holidays` only says where `holiday_data` came from.
_FIELDS = (*MAX_ITEMS, "names", "holidays", "holiday_data", "covers_until")
_WEEK = 7 * DAY
_A_MONDAY = 4 * DAY
_LAST_SECOND = new_year(LAST_YEAR + 1) * DAY - 1
_BEYOND = _LAST_SECOND + 2 * DAY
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

    def edges(self) -> Iterator[int]:
        return (edge * self._unit for edge in with_checkpoints(self._edges))

    def gap_around(self, point: int) -> _Span:
        """Return the stretch between two spans that contains the point, which must be in no span."""
        index = bisect_right(self._edges, point // self._unit)
        start = self._edges[index - 1] * self._unit if index else -_BEYOND
        return start, self._edges[index] * self._unit if index < len(self._edges) else _BEYOND


class _Names:
    """The names of days. A name that comes back each year is kept once."""

    def __init__(self, names: Mapping[int, str]) -> None:
        distinct: dict[str, str] = {}
        self._days = array("i", sorted(names))
        self._names = tuple(distinct.setdefault(names[day], names[day]) for day in with_checkpoints(self._days))
        self.footprint = sum(map(sys.getsizeof, (self._days, self._names, *distinct)))

    def of(self, day: int) -> str | None:
        index = bisect_left(self._days, day)
        return self._names[index] if index < len(self._days) and self._days[index] == day else None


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
    _working: _Spans | None = None
    _names: _Names | None = None

    def __init__(
        self,
        instants: Iterable[_Span],
        walls: Iterable[_Span],
        weekly: Iterable[_Span],
        working: Iterable[_Span] = (),
        names: Mapping[int, str] | None = None,
    ) -> None:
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
        if working_edges := _merged(working):
            self._working = _Spans(working_edges, "i", DAY)
            self.footprint += self._working.footprint
        if names:
            self._names = _Names(names)
            self.footprint += self._names.footprint

    def name_of(self, day: date) -> str | None:
        """Return the name of a day, such as "Spring Bank Holiday", if it has one. The day need not be excluded."""
        return self._names.of(day_of(day)) if self._names else None

    def times_of_day(self, zone: ZoneInfo) -> set[int]:
        """Return the seconds of the day at which an exclusion can begin or end, apart from those of whole days."""
        walls = (edge + offset_at(edge, zone) for edge in self._instants.edges())
        return {edge % DAY for edges in (walls, self._walls.edges(), self._weekly.edges()) for edge in edges}

    def excludes(self, instant: datetime, zone: ZoneInfo) -> bool:
        second = instant_of(instant)
        wall = second + offset_at(second, zone)
        if self._working and self._working.around(wall):
            return False
        return bool(self._instants.around(second) or self._wall_span(wall))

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
        offset = offset_at(instant, zone)
        wall = instant + offset
        if self._working and self._working.around(wall):
            return None
        if span := self._instants.around(instant):
            end = span[1]
        elif span := self._wall_span(wall):
            end = _end_of_wall_span(span, instant, offset, zone)
        else:
            return None
        if self._working:
            return min(end, _end_of_wall_span(self._working.gap_around(wall), instant, offset, zone))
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


def _end_of_wall_span(span: _Span, instant: int, offset: int, zone: ZoneInfo) -> int:
    """Return the instant at which the clock leaves a span of wall times, which it shows at `instant`."""
    first_wall, end_wall = span
    end = first_instant_from(end_wall, zone)
    if end <= instant:
        end = end_wall - offset
    before, after = offsets_of_wall(first_wall, zone)
    if before > after and (change := change_at(first_wall, before, after, zone)) > instant:
        # The clock is about to go back to before the span.
        return min(end, change)
    return end


def parse_calendar(content: Mapping[str, Any]) -> Calendar:
    """Read a calendar's content, in which each field is optional. InvalidInput names the bad item."""
    _check_keys(content, "calendar", _FIELDS)
    holidays = _holidays(content.get("holiday_data"))
    walls = _whole_days([*_days(content, "dates"), *holidays])
    instants: list[_Span] = []
    for field, item in _items(content, "ranges"):
        span, exact = _range(item, field)
        (instants if exact else walls).append(span)
    weekly = [span for field, item in _items(content, "weekly") for span in _window(item, field)]
    working = _whole_days(_days(content, "working_dates"))
    if content.get("covers_until") is not None:
        parse_date(content["covers_until"], "covers_until")
    return Calendar(instants, walls, weekly, working, holidays | _names(content.get("names")))


def _days(content: Mapping[str, Any], name: str) -> list[int]:
    return [day_of(parse_date(text, field)) for field, text in _items(content, name)]


def _whole_days(days: Iterable[int]) -> list[_Span]:
    return [(day * DAY, (day + 1) * DAY) for day in days]


def _names(names: object) -> dict[int, str]:
    if names is None:
        return {}
    if not isinstance(names, Mapping) or not all(isinstance(name, str) for name in names.values()):
        raise InvalidInput("names", 'must give dates their names, as in {"2027-12-25": "Christmas Day"}')
    return {day_of(parse_date(text, "names")): name for text, name in with_checkpoints(names.items())}


def _holidays(data: Any) -> dict[int, str]:
    """Return the name of each day in stored holiday data. Where sources share a day, the first names it."""
    if data is None:
        return {}
    try:
        pairs = [(text, name) for each in reversed(data) for name, dates in each["dates"].items() for text in dates]
    except (AttributeError, KeyError, TypeError):
        raise InvalidInput("holiday_data", "must list each source's dates under their names") from None
    return {day_of(parse_date(text, "holiday_data")): name for text, name in with_checkpoints(pairs)}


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
