"""Comparing one schedule's records with the instants that its versions and pauses call for."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Literal, NamedTuple

from scheduler.decisions.scheduling.calendar_check import CalendarHistories, why_not_run, why_not_skipped
from scheduler.decisions.scheduling.due_row import lived_through
from scheduler.decisions.scheduling.occurrences import Occurrence, next_occurrence, occurrences
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Timeline
from scheduler.recurrence import TZDATA_VERSION
from schemas.vocabulary import Cause, RunState


class InstantRecord(NamedTuple):
    """What the record of a scheduled instant says about the decision."""

    instant: datetime
    missed_through: datetime | None
    version_id: str
    run_number: int | None
    tzdata_version: str
    utc_offset_s: int
    state: RunState
    non_dispatch_cause: Cause | None


class Discrepancy(NamedTuple):
    kind: Literal["hole", "stray", "wrong_version", "wrong_calendar", "unreadable"]
    first: datetime | None
    last: datetime | None
    detail: str


class HistoryVerifier:
    """Checks records, given in order, against the instants after `after`, up to and including `through`."""

    def __init__(
        self, timeline: Timeline, calendars: CalendarHistories, after: datetime, through: datetime, runs_counted: int
    ) -> None:
        self.discrepancies: list[Discrepancy] = []
        self._timeline = timeline
        self._calendars = calendars
        self._accounted_through = after
        self._through = through
        self._runs_counted = runs_counted

    def check(self, record: InstantRecord) -> None:
        if record.instant > self._through:
            self._unexpected(record, "it lies ahead of the schedule's position")
        elif shift := self._shift(record):
            # Other zone rules computed it. It counts as the instant that today's rules give its wall time.
            self._holes_before(min(record.instant, record.instant + shift))
            spec, last = self._timeline.version_at(record.instant).spec, record.missed_through or record.instant
            self._account(record, lived_through(spec, last, record.utc_offset_s))
        elif record.instant <= self._accounted_through:
            self._unexpected(record, "another record already covers it")
        else:
            self._match(record, self._holes_before(record.instant))

    def check_calendars(self, record: InstantRecord, occurrence: Occurrence) -> None:
        """Note a run that a calendar excluded, or a skip for a calendar that none excluded."""
        spec = occurrence.version.spec
        if record.non_dispatch_cause == "calendar":
            why = why_not_skipped(occurrence, self._calendars)
        elif spec.calendars and record.state not in ("skipped", "cancelled"):
            why = why_not_run(occurrence, self._calendars)
        else:
            return
        # Under other zone rules, the instant had another local time.
        if why and record.utc_offset_s == spec.offset_s(record.instant):
            self.discrepancies.append(Discrepancy("wrong_calendar", record.instant, record.instant, why))

    def finish(self) -> None:
        self._holes_before(self._through + ONE_MICROSECOND)

    def _shift(self, record: InstantRecord) -> timedelta:
        if record.tzdata_version == TZDATA_VERSION:
            return timedelta()
        spec = self._timeline.version_at(record.instant).spec
        shift_s = record.utc_offset_s - spec.offset_s(record.instant)
        return timedelta(seconds=shift_s if shift_s and spec.series.follows_wall_clock else 0)

    def _match(self, record: InstantRecord, expected: Occurrence | None) -> None:
        if expected is None or expected.instant != record.instant:
            self._unexpected(record, "the schedule has no such instant")
            return
        if record.version_id != expected.version.version_id:
            detail = f"version {expected.version.number} governed it, but the record names another"
            self.discrepancies.append(Discrepancy("wrong_version", record.instant, record.instant, detail))
        self.check_calendars(record, expected)
        last = record.missed_through or record.instant
        if last > min(expected.span.through, self._through):
            self._unexpected(record, "its missed stretch runs past the time that it can cover")
        self._account(record, min(last, expected.span.through))

    def _account(self, record: InstantRecord, through: datetime) -> None:
        self._accounted_through = max(self._accounted_through, through)
        self._runs_counted = record.run_number or self._runs_counted

    def _holes_before(self, moment: datetime) -> Occurrence | None:
        """Note the instants before the moment that have no record, and return the first instant from it on."""
        while (expected := self._next_unaccounted()) and expected.instant < moment:
            last = expected.span.last_before(moment, expected.instant) or expected.instant
            self._accounted_through = last
            if (limit := expected.version.spec.max_runs) is not None:
                left = min(limit - self._runs_counted, 100_000)
                *_, final = islice(occurrences([expected.span], expected.instant - ONE_MICROSECOND, last), left)
                last = final.instant
            self.discrepancies.append(Discrepancy("hole", expected.instant, last, "no record"))
        return expected

    def _next_unaccounted(self) -> Occurrence | None:
        return next_occurrence(self._timeline.spans, self._accounted_through, self._runs_counted)

    def _unexpected(self, record: InstantRecord, why: str) -> None:
        self.discrepancies.append(Discrepancy("stray", record.instant, record.missed_through or record.instant, why))
