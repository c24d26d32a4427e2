"""All that `verify` checks of one schedule, given its records one at a time."""

from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.scheduling.calendar_check import CalendarHistories
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.occurrences import occurrences
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Timeline
from scheduler.decisions.scheduling.verifier import Discrepancy, HistoryVerifier, InstantRecord
from scheduler.recurrence import TZDATA_VERSION
from schemas.errors import DuecourseError


class CheckStart(NamedTuple):
    """Where the check starts, and what the schedule had done by then."""

    since: datetime
    last_record: InstantRecord | None
    runs_counted: int


class ScheduleCheck:
    """Collects one schedule's discrepancies. A definition that cannot be read is one, and ends the check."""

    def __init__(
        self,
        timeline: Timeline | None,
        calendars: CalendarHistories,
        due_row: DueRow | None,
        start: CheckStart,
        now: datetime,
    ) -> None:
        self.due_row = due_row
        self._of_backfills: list[Discrepancy] = []
        self._unreadable = None if timeline else "it has no version"
        if timeline is None:
            return
        self._timeline = timeline
        after = start.since - ONE_MICROSECOND
        if start.last_record and start.last_record.missed_through:
            after = max(after, start.last_record.missed_through)
        through = min(due_row.change_time(now), due_row.decided_through) if due_row else max(now, timeline.last_change)
        self._verifier = HistoryVerifier(timeline, calendars, after, through, start.runs_counted)

    def check(self, record: InstantRecord, ran_on_time: bool | None) -> None:
        """Check the next record. `ran_on_time` is None unless it is a backfilled run's."""
        if self._unreadable:
            return
        try:
            if ran_on_time is None:
                # One that was decided ahead is checked once its catch-up has ended.
                if not (self.due_row and self.due_row.is_decided_ahead(record.instant)):
                    self._verifier.check(record)
            else:
                self._check_backfilled(record, ran_on_time)
        except (DuecourseError, KeyError) as error:
            self._unreadable = str(error)

    def finish(self, *, deleted: bool) -> list[Discrepancy]:
        try:
            if not self._unreadable:
                self._verifier.finish()
        except (DuecourseError, KeyError) as error:
            self._unreadable = str(error)
        if self._unreadable:
            discrepancies = [
                Discrepancy("unreadable", None, None, f"its definition cannot be read: {self._unreadable}")
            ]
        else:
            discrepancies = self._verifier.discrepancies + self._of_backfills
        if self.due_row is None and not deleted:
            discrepancies.append(
                Discrepancy("unreadable", None, None, "it has no due row, so it will never be decided")
            )
        return discrepancies

    def _check_backfilled(self, record: InstantRecord, ran_on_time: bool) -> None:
        instant, why = record.instant, None
        if ran_on_time:
            why = "it was backfilled although it had run"
        elif record.tzdata_version == TZDATA_VERSION:
            spans = self._timeline.backfill_spans()
            if occurrence := next(occurrences(spans, instant - ONE_MICROSECOND, instant), None):
                self._verifier.check_calendars(record, occurrence)
            else:
                why = "it was backfilled, but the schedule has no such instant"
        if why:
            self._of_backfills.append(Discrepancy("stray", instant, instant, why))
