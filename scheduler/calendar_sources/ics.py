"""The days and times that the events of an iCalendar file cover.

This module runs as a process of its own, with a request on standard input and the answer on standard output. The
libraries have no checkpoints, never return from some rules, and keep a file's time zones for every later file.
"""

import json
import os
import re
import resource
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import icalendar
import recurring_ical_events

from scheduler.calendar_sources.found_dates import FoundDates, bad_file
from scheduler.recurrence.wording import counted, quoted
from schemas.errors import InvalidInput

YEARS_AHEAD = 10
FILE_CPU_S, EVENT_CPU_S = 15, 2
MEMORY_BYTES = 512 * 2**20

_DAY = timedelta(days=1)
_ALL_TIME = (date(1900, 1, 1), date(9000, 1, 1))
_TIME_PROPERTIES = {"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"}
# Midnight falls from this hour of UTC on in the zones that are ahead of it, up to New Zealand's summer time.
_AHEAD_OF_UTC_FROM = time(11)

_Event = Any  # icalendar's components are dictionaries of many types.


class _OutOfTime(BaseException):
    """Not an `Exception`, which the libraries would catch."""


def read_ics(text: str, today: date) -> FoundDates:
    found, remarks = FoundDates(), Counter[str]()
    window = (date(today.year - 1, 1, 1), date(today.year + YEARS_AHEAD + 1, 1, 1))
    with _blaming("the file", FILE_CPU_S):
        lines = re.sub(r"\r?\n[ \t]", "", text).split("\n")
        calendars = icalendar.Calendar.from_ical("\n".join(map(str.rstrip, lines)).encode(), multiple=True)
    if len(calendars) < len(re.findall(r"^BEGIN:VCALENDAR", text, re.IGNORECASE | re.MULTILINE)):
        raise bad_file("is cut short: it lacks END:VCALENDAR")
    for calendar in calendars:
        for events in _series(calendar):
            place = f"the event {quoted(_name(events[0]) or str(events[0].get('UID', 'with no name')))}"
            if _is_cancelled(events[0]) and "RECURRENCE-ID" not in events[0]:
                remarks["left out {}: cancelled"] += 1
                continue
            if repeats := "RRULE" in events[0]:
                remarks[f"repeated {{}} from {window[0]} through {window[1] - _DAY}, and no further"] += 1
            with _blaming(place, EVENT_CPU_S):
                for event in events:
                    if _is_cancelled(event) and "DTSTART" not in event:
                        event["DTSTART"] = event["RECURRENCE-ID"]
                    _check(event, place)
                if "RECURRENCE-ID" not in events[0] and not isinstance(events[0]["DTSTART"].dt, datetime):
                    _use_dates(events)
                for event in _occurrences(calendar, events, window if repeats else _ALL_TIME):
                    if remark := _add(found, event, place):
                        remarks[remark] += 1
    found.notes += [remark.format(counted(count, "event")) for remark, count in remarks.items()]
    return found


def _series(calendar: Any) -> Iterator[list[_Event]]:
    """Yield each event, followed by those that change single occurrences of it."""
    mains: dict[str, list[_Event]] = defaultdict(list)
    changes: dict[str, list[_Event]] = defaultdict(list)
    for index, event in enumerate(calendar.walk("VEVENT")):
        (changes if "RECURRENCE-ID" in event else mains)[str(event.get("UID", index))].append(event)
    for uid, versions in mains.items():
        # Some programs give unrelated events one UID. Only a higher SEQUENCE replaces an event.
        newest = max(map(_sequence, versions))
        yield from ([event, *changes[uid]] for event in versions if _sequence(event) == newest)
    yield from (events for uid, events in changes.items() if uid not in mains)


def _all(event: _Event, name: str) -> list[Any]:
    values = event.get(name, [])
    return values if isinstance(values, list) else [values]


def _name(event: _Event) -> str:
    return str(next(iter(_all(event, "SUMMARY")), ""))


def _sequence(event: _Event) -> int:
    return number if isinstance(number := event.get("SEQUENCE"), int) else 0


def _is_cancelled(event: _Event) -> bool:
    return str(event.get("STATUS", "")).strip().upper() == "CANCELLED"


def _check(event: _Event, place: str) -> None:
    """Refuse an event whose times the libraries would pass over or guess."""
    for name, error in event.errors:
        if name is None or name.upper() in _TIME_PROPERTIES:
            raise bad_file(f"{place} has {f'a {name}' if name else 'a line'} that cannot be read: {quoted(error)}")
    if "DTSTART" not in event:
        raise bad_file(f"{place} has no DTSTART")
    if "EXRULE" in event:
        raise bad_file(f"{place} has an EXRULE, which iCalendar has withdrawn; list its exceptions as EXDATE")
    for rule in _all(event, "RRULE"):
        if "RSCALE" in rule:
            raise bad_file(f"{place} has an RRULE with RSCALE, which is not supported; list its days as RDATE")
        if min(rule.get("INTERVAL", [1])) < 1:
            raise bad_file(f"{place} has an RRULE whose INTERVAL is less than 1")
    start = event["DTSTART"].dt
    end = event["DTEND"].dt if "DTEND" in event else start + event["DURATION"].dt if "DURATION" in event else start
    with suppress(TypeError):  # Only one of the two has a time, or a zone.
        if end < start:
            raise bad_file(f"{place} ends before it starts")
    zone = event["DTSTART"].params.get("TZID")
    if zone and isinstance(start, datetime) and start.tzinfo is None and not _whole_days(event, start, end):
        raise bad_file(f"{place} is in the zone {quoted(zone)}, which is unknown and which the file does not define")


def _use_dates(events: list[_Event]) -> None:
    """Turn the times that stand for days of an all-day event into dates. Outlook writes local midnights in UTC."""

    def day(moment: date) -> date:
        if isinstance(moment, datetime) and moment.tzname() != "UTC":
            return moment.date()
        if isinstance(moment, datetime) and moment.second == 59:  # the end of a local day
            return _nearest_midnight(moment + timedelta(seconds=1)) - _DAY
        return _nearest_midnight(moment)

    main = events[0]
    for rule in _all(main, "RRULE"):
        if "UNTIL" in rule:
            rule["UNTIL"] = [day(moment) for moment in rule["UNTIL"]]
    for name in ("EXDATE", "RDATE"):
        for value in (each for line in _all(main, name) for each in line.dts if isinstance(each.dt, datetime)):
            value.dt = day(value.dt)
    for event in events[1:]:
        replaced = event["RECURRENCE-ID"]
        event["RECURRENCE-ID"] = icalendar.vDDDTypes(day(replaced.dt))
        if "RANGE" in replaced.params:
            event["RECURRENCE-ID"].params["RANGE"] = replaced.params["RANGE"]


def _occurrences(calendar: Any, events: list[_Event], window: tuple[date, date]) -> Iterator[_Event]:
    alone = icalendar.Calendar()
    if zone := calendar.get("X-WR-TIMEZONE"):
        alone["X-WR-TIMEZONE"] = zone
    for event in events:
        alone.add_component(event)
    return (event for event in recurring_ical_events.of(alone).between(*window) if not _is_cancelled(event))


def _add(found: FoundDates, event: _Event, place: str) -> str | None:
    """Add one occurrence, and return what its owner should know about it."""
    start, end, name = event["DTSTART"].dt, event["DTEND"].dt, _name(event)
    if days := _whole_days(event, start, end):
        found.add_days(*days, name, place)
    elif start == end:
        return "left out {}: a moment with no length"
    else:
        found.add_range(start.isoformat(), end.isoformat(), name, place)
    if str(event.get("DESCRIPTION", "")).startswith("Observance"):
        return "kept {} that Google calls an observance, on which most people work"
    return None


def _whole_days(event: _Event, start: date, end: date) -> tuple[date, date] | None:
    """Return the first and last day of an event that lasts all day, or None if it has times."""
    if isinstance(start, datetime) and isinstance(end, datetime):
        all_day = str(event.get("X-MICROSOFT-CDO-ALLDAYEVENT", "")).upper() == "TRUE"
        if not all_day and (start.time() != time() or time() < end.time() < time(23, 59)):
            return None
    first = _nearest_midnight(start)
    return first, max(first, _nearest_midnight(end) - _DAY)


def _nearest_midnight(moment: date) -> date:
    if not isinstance(moment, datetime):
        return moment
    return moment.date() + timedelta(days=moment.time() >= _AHEAD_OF_UTC_FROM)


@contextmanager
def _blaming(place: str, cpu_s: float) -> Iterator[None]:
    """Limit the processor time of a step, and name the place if the step fails."""
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_s)
    try:
        yield
    except InvalidInput:
        raise
    except (_OutOfTime, MemoryError):
        raise bad_file(f"{place} takes too long to read: is there a rule that repeats very often, or never?") from None
    except Exception as error:  # The libraries raise many kinds for a malformed file.
        raise bad_file(f"{place} cannot be read as iCalendar: {quoted(str(error))}") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _stop(*_: object) -> None:
    raise _OutOfTime


def main() -> None:
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (FILE_CPU_S, FILE_CPU_S))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGVTALRM, _stop)
    request = json.load(sys.stdin.buffer)
    try:
        answer = read_ics(request["text"], date.fromisoformat(request["today"])).to_json()
    except InvalidInput as error:
        answer = {"fault": error.faults[0][1]}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
