"""Comparing one schedule's records with the instants that its versions and pauses call for."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Literal, NamedTuple

from scheduler.decisions.scheduling.due_row import lived_through
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Due, Timeline, walk
from scheduler.recurrence import TZDATA_VERSION


class InstantRecord(NamedTuple):
    """What the record of a scheduled instant says about the decision."""

    instant: datetime
    missed_through: datetime | None
    version_id: str
    run_number: int | None
    tzdata_version: str
    utc_offset_s: int


class Discrepancy(NamedTuple):
    kind: Literal["hole", "stray", "wrong_version", "unreadable"]
    first: datetime | None
    last: datetime | None
    detail: str


class HistoryVerifier:
    """Meets the records in order. It expects the instants after `after`, up to and including `through`."""

    def __init__(self, timeline: Timeline, after: datetime, through: datetime, runs_counted: int) -> None:
        self.faults: list[Discrepancy] = []
        self._timeline = timeline
        self._accounted_through = after
        self._through = through
        self._runs_counted = runs_counted

    def check(self, record: InstantRecord) -> None:
        if record.instant > self._through:
            self._unexpected(record, "it lies ahead of the schedule's position")
        elif shift := self._shift(record):
            # Other zone rules computed it. It stands for the instant that today's rules give its wall time.
            self._holes_before(min(record.instant, record.instant + shift))
            spec, last = self._timeline.version_at(record.instant).spec, record.missed_through or record.instant
            self._account(record, lived_through(spec, last, record.utc_offset_s))
        elif record.instant <= self._accounted_through:
            self._unexpected(record, "another record already covers it")
        else:
            self._match(record, self._holes_before(record.instant))

    def finish(self) -> None:
        self._holes_before(self._through + ONE_MICROSECOND)

    def _shift(self, record: InstantRecord) -> timedelta:
        if record.tzdata_version == TZDATA_VERSION:
            return timedelta()
        spec = self._timeline.version_at(record.instant).spec
        shift_s = record.utc_offset_s - spec.offset_s(record.instant)
        return timedelta(seconds=shift_s if shift_s and spec.series.follows_wall_clock else 0)

    def _match(self, record: InstantRecord, due: Due | None) -> None:
        if due is None or due.instant != record.instant:
            self._unexpected(record, "the schedule has no such instant")
            return
        if record.version_id != due.version.version_id:
            detail = f"version {due.version.number} governed it, but the record names another"
            self.faults.append(Discrepancy("wrong_version", record.instant, record.instant, detail))
        last = record.missed_through or record.instant
        if last > min(due.span.through, self._through):
            self._unexpected(record, "its missed stretch runs past the time that it can cover")
        self._account(record, min(last, due.span.through))

    def _account(self, record: InstantRecord, through: datetime) -> None:
        self._accounted_through = max(self._accounted_through, through)
        self._runs_counted = record.run_number or self._runs_counted

    def _holes_before(self, moment: datetime) -> Due | None:
        """Note the instants before the moment that have no record, and return the first instant from it on."""
        while (due := self._timeline.next_after(self._accounted_through, self._runs_counted)) and due.instant < moment:
            last = due.span.last_before(moment, due.instant) or due.instant
            self._accounted_through = last
            if (limit := due.version.spec.max_runs) is not None:
                left = min(limit - self._runs_counted, 100_000)
                *_, (last, _) = islice(walk([due.span], due.instant - ONE_MICROSECOND, last), left)
            self.faults.append(Discrepancy("hole", due.instant, last, "no record"))
        return due

    def _unexpected(self, record: InstantRecord, why: str) -> None:
        self.faults.append(Discrepancy("stray", record.instant, record.missed_through or record.instant, why))
