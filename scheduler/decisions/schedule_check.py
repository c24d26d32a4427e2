"""All that `verify` checks of one schedule, given its records one at a time."""

from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.position import Position
from scheduler.decisions.reckoning import Fault, Reckoning, Record
from scheduler.decisions.timeline import TICK, Timeline, walk
from scheduler.recurrence import TZDATA_VERSION
from schemas.errors import DuecourseError


class Start(NamedTuple):
    """Where the check starts, and what the schedule had done by then."""

    since: datetime
    last_record: Record | None
    runs_counted: int


class ScheduleCheck:
    """A definition that cannot be read is one fault, and ends the check."""

    def __init__(self, timeline: Timeline | None, position: Position | None, start: Start, now: datetime) -> None:
        self.position = position
        self._backfill_faults: list[Fault] = []
        self._unreadable = None if timeline else "it has no version"
        if timeline is None:
            return
        self._timeline = timeline
        after = start.since - TICK
        if start.last_record and start.last_record.missed_through:
            after = max(after, start.last_record.missed_through)
        if position:
            through = min(position.change_time(now), position.decided_through)
        else:
            through = max(now, timeline.last_change)
        self._reckoning = Reckoning(timeline, after, through, start.runs_counted)

    def meet(self, record: Record, ran_on_time: bool | None) -> None:
        """Check the next record. `ran_on_time` is None unless it is a backfilled run's."""
        if self._unreadable:
            return
        try:
            if ran_on_time is None:
                # One that was decided ahead is checked once its catch-up has ended.
                if not (self.position and self.position.is_decided_ahead(record.instant)):
                    self._reckoning.meet(record)
            elif why := self._why_not_backfilled(record, ran_on_time):
                self._backfill_faults.append(Fault("stray", record.instant, record.instant, why))
        except (DuecourseError, KeyError) as error:
            self._unreadable = str(error)

    def finish(self, *, deleted: bool) -> list[Fault]:
        try:
            if not self._unreadable:
                self._reckoning.finish()
        except (DuecourseError, KeyError) as error:
            self._unreadable = str(error)
        if self._unreadable:
            faults = [Fault("unreadable", None, None, f"its definition cannot be read: {self._unreadable}")]
        else:
            faults = self._reckoning.faults + self._backfill_faults
        if self.position is None and not deleted:
            faults.append(Fault("unreadable", None, None, "it has no due row, so it will never be decided"))
        return faults

    def _why_not_backfilled(self, record: Record, ran_on_time: bool) -> str | None:
        if ran_on_time:
            return "it was backfilled although it had run"
        instants = walk(self._timeline.backfill_spans(), record.instant - TICK, record.instant)
        if record.tzdata_version == TZDATA_VERSION and not any(instants):
            return "it was backfilled, but the schedule has no such instant"
        return None
