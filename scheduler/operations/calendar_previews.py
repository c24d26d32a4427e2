"""What an edit of a calendar would do to the schedules that use it. Nothing is written here."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from scheduler.decisions.scheduling.calendar_changes import DayComparison, RunChange, run_changes
from scheduler.decisions.scheduling.move_checks import check_moves
from scheduler.decisions.scheduling.placement import Placement, moved_series
from scheduler.decisions.spec import Version
from scheduler.recurrence import Calendar, load_zone, parse_calendar
from scheduler.recurrence.epoch_seconds import DAY, instant_of
from scheduler.recurrence.moves import MovedSeries
from scheduler.storage import calendar_users, placements
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.parsed_calendars import DamagedCalendar, calendars_of
from schemas.errors import DuecourseError, InvalidInput
from schemas.schedule_fields import MAX_MOVE_DAYS

MAX_DEFINITIONS_CHECKED = 1000
MAX_SCHEDULES_COMPARED = 500
MAX_CHANGES = 200
MAX_CHANGES_PER_SCHEDULE = 20
DAYS_COMPARED = 5 * 366
_STEPS = 20_000
_DAYS_PER_STEP = 10
_SCHEDULES_PER_READ = 10  # The reads also keep Postgres from ending the transaction as idle.


@dataclass
class Changes:
    schedules: int = 0  # those that use the calendar
    runs: list[tuple[str, RunChange]] = field(default_factory=list)  # each with its schedule's name
    truncated: bool = False


async def check_edit(conn: Connection, tenant_id: str, name: str, new: Calendar, now: datetime) -> None:
    """Raise if the calendar's new content would leave a schedule no day to move a run to."""
    pacer = pacer_for(conn, tenant_id)
    for some in _in_parts(await calendar_users.distinct_moves(conn, tenant_id, name, MAX_DEFINITIONS_CHECKED)):
        calendars = await _calendars_of(conn, some)
        for version in some:
            await pacer.run(partial(_check_schedule, version, calendars, name, new, now))


def _check_schedule(
    version: Version, calendars: Mapping[str, Calendar], name: str, new: Calendar, now: datetime
) -> None:
    edited = {**calendars, name: new}
    if not version.spec.is_readable or any(
        isinstance(edited.get(each), DamagedCalendar) for each in version.spec.calendars
    ):
        return
    before = None if isinstance(calendars[name], DamagedCalendar) else moved_series(version.spec, calendars)
    try:
        check_moves(moved_series(version.spec, edited), now, before)
    except InvalidInput as error:
        raise InvalidInput(
            "body", f"with this edit of {name}, {error.faults[0][1]} (schedule {version.name})"
        ) from None


async def changes_from(
    conn: Connection, tenant_id: str, name: str, content: Mapping[str, Any], now: datetime
) -> Changes:
    """Return the first of the coming runs that valid new content would change, by schedule and then by time."""
    changes = Changes(await calendar_users.count(conn, tenant_id, name))
    changes.truncated = changes.schedules > MAX_SCHEDULES_COMPARED
    comparison, pacer = _Comparison(name, parse_calendar(content), now, changes), pacer_for(conn, tenant_id)
    for some in _in_parts(await calendar_users.by_name(conn, tenant_id, name, MAX_SCHEDULES_COMPARED)):
        calendars, current = await _calendars_of(conn, some), await placements.load_current(conn, some)
        for version in some:
            if comparison.steps_left <= 0 or len(changes.runs) >= MAX_CHANGES:
                changes.truncated = True
                return changes
            with suppress(DuecourseError):  # A damaged schedule has no coming runs.
                await pacer.run(partial(comparison.add, version, current.get(version.version_id), calendars))
    return changes


@dataclass
class _Comparison:
    """Compares schedules before and after an edit, within one budget of steps for all of them."""

    name: str
    new: Calendar
    now: datetime
    changes: Changes
    steps_left: int = _STEPS
    _days: dict[str, list[int]] = field(default_factory=dict)  # the days that the edit changes, by zone

    def add(self, version: Version, current: Placement | None, calendars: Mapping[str, Calendar]) -> None:
        days = self._changed_days(calendars[self.name], version.spec.zone)
        if not days:
            return
        room = min(MAX_CHANGES_PER_SCHEDULE, MAX_CHANGES - len(self.changes.runs))
        for change in run_changes(*self._before_and_after(version, current, calendars), days, self.now):
            self.steps_left -= 1
            if self.steps_left <= 0 or (change and not room):
                self.changes.truncated = True
                return
            if change:
                self.changes.runs.append((version.name, change))
                room -= 1

    def _before_and_after(
        self, version: Version, current: Placement | None, calendars: Mapping[str, Calendar]
    ) -> tuple[MovedSeries, MovedSeries]:
        edited, carried = {**calendars, self.name: self.new}, current.carried if current else ()
        if current is None or not version.spec.moves:
            return moved_series(version.spec, calendars, carried), moved_series(version.spec, edited, carried)
        following = Placement(version, self.now, calendars=edited)
        following.carry_over_from(current, self.now)
        return current.series, following.series

    def _changed_days(self, old: Calendar, zone: str) -> list[int]:
        if zone not in self._days:
            comparison = DayComparison(old, self.new, load_zone(zone))
            # An earlier day matters too, if a coming run was counted from it.
            first = instant_of(self.now) // DAY - MAX_MOVE_DAYS
            wanted, affordable = MAX_MOVE_DAYS + DAYS_COMPARED, self.steps_left * _DAYS_PER_STEP // 2
            count = min(wanted, affordable // len(comparison.bands))
            if count < wanted:
                first, self.changes.truncated = first + MAX_MOVE_DAYS - count // 4, True
            self.steps_left -= count * len(comparison.bands) // _DAYS_PER_STEP
            self._days[zone] = comparison.differing_days(range(first, first + count))
        return self._days[zone]


def _in_parts(found: Sequence[Version]) -> list[Sequence[Version]]:
    return [found[start : start + _SCHEDULES_PER_READ] for start in range(0, len(found), _SCHEDULES_PER_READ)]


async def _calendars_of(conn: Connection, some: Sequence[Version]) -> dict[str, Calendar]:
    return await calendars_of(conn, some[0].tenant_id, {name for version in some for name in version.spec.calendars})
