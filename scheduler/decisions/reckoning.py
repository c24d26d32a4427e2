"""Comparing one schedule's records with the instants that its versions and pauses call for."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Literal, NamedTuple

from scheduler.decisions.position import lived_through
from scheduler.decisions.timeline import TICK, Due, Timeline, walk
from scheduler.recurrence import TZDATA_VERSION


class Record(NamedTuple):
    """What the record of a scheduled instant says about the decision."""

    instant: datetime
    missed_through: datetime | None
    version_id: str
    run_number: int | None
    tzdata_version: str
    utc_offset_s: int


class Fault(NamedTuple):
    kind: Literal["hole", "stray", "wrong_version", "unreadable"]
    first: datetime | None
    last: datetime | None
    detail: str


class Reckoning:
    """Meets the records in order. It expects the instants after `after`, up to and including `through`."""

    def __init__(self, timeline: Timeline, after: datetime, through: datetime, runs_counted: int) -> None:
        self.faults: list[Fault] = []
        self._timeline = timeline
        self._accounted_through = after
        self._through = through
        self._runs_counted = runs_counted

    def meet(self, record: Record) -> None:
        if record.instant > self._through:
            self._stray(record, "it lies ahead of the schedule's position")
        elif shift := self._shift(record):
            # Other zone rules computed it. It stands for the instant that today's rules give its wall time.
            self._holes_before(min(record.instant, record.instant + shift))
            rules, last = self._timeline.version_at(record.instant).rules, record.missed_through or record.instant
            self._account(record, lived_through(rules, last, record.utc_offset_s))
        elif record.instant <= self._accounted_through:
            self._stray(record, "another record already covers it")
        else:
            self._match(record, self._holes_before(record.instant))

    def finish(self) -> None:
        self._holes_before(self._through + TICK)

    def _shift(self, record: Record) -> timedelta:
        if record.tzdata_version == TZDATA_VERSION:
            return timedelta()
        rules = self._timeline.version_at(record.instant).rules
        shift_s = record.utc_offset_s - rules.offset_s(record.instant)
        return timedelta(seconds=shift_s if shift_s and rules.series.follows_wall_clock else 0)

    def _match(self, record: Record, due: Due | None) -> None:
        if due is None or due.instant != record.instant:
            self._stray(record, "the schedule has no such instant")
            return
        if record.version_id != due.version.version_id:
            detail = f"version {due.version.number} governed it, but the record names another"
            self.faults.append(Fault("wrong_version", record.instant, record.instant, detail))
        last = record.missed_through or record.instant
        if last > min(due.span.through, self._through):
            self._stray(record, "its missed stretch runs past the time that it can cover")
        self._account(record, min(last, due.span.through))

    def _account(self, record: Record, through: datetime) -> None:
        self._accounted_through = max(self._accounted_through, through)
        self._runs_counted = record.run_number or self._runs_counted

    def _holes_before(self, moment: datetime) -> Due | None:
        """Note the instants before the moment that have no record, and return the first instant from it on."""
        while (due := self._timeline.next_after(self._accounted_through, self._runs_counted)) and due.instant < moment:
            last = due.span.last_before(moment, due.instant) or due.instant
            self._accounted_through = last
            if (limit := due.version.rules.max_runs) is not None:
                left = min(limit - self._runs_counted, 100_000)
                *_, (last, _) = islice(walk([due.span], due.instant - TICK, last), left)
            self.faults.append(Fault("hole", due.instant, last, "no record"))
        return due

    def _stray(self, record: Record, why: str) -> None:
        self.faults.append(Fault("stray", record.instant, record.missed_through or record.instant, why))
