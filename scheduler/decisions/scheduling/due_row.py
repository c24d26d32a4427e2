"""A schedule's due row, which says what the tick decides next, and the ways in which it moves.

Each move returns a new row and leaves its arguments untouched. A row points at every occurrence in order, including
those that a calendar excludes, because those get a record too.

A row that may not be decided now is *deferred*. It remembers where it was and leaves the head of the index, so it
costs the tick nothing. When the cause ends it goes back there, and `missed.py` says which instants were missed.
Meanwhile it may come due at a time that is no instant: at the deadline of the first instant that waits, or to see
whether a skip can be recorded yet.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Self

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.occurrences import next_occurrence
from scheduler.decisions.scheduling.placement import NO_PLACEMENTS, Placements
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND, Timeline, span_of
from scheduler.decisions.spec import ScheduleSpec, Version
from scheduler.decisions.tenant_policy import BLOCKED_SENTENCES
from scheduler.recurrence import TZDATA_VERSION
from schemas.placement import partition_of
from schemas.vocabulary import DeferralCause


@dataclass
class DueRow:
    """A row of `due_index_row`."""

    partition_id: int
    next_instant: datetime
    trigger_id: str
    version_id: str
    tenant_id: str
    computed_after: datetime
    tzdata_version: str
    next_offset_s: int = 0
    last_instant: datetime | None = None
    last_offset_s: int | None = None
    runs_counted: int = 0
    amended: bool = False  # an edit or a pause bears on its next instant, so the tick must read the whole timeline
    finished: bool = False
    to_delete: bool = False

    deferred_after: datetime | None = None  # while deferred: the instants after this are undecided
    deferred_for: DeferralCause | None = None  # the cause of the last deferral
    deferred_through: datetime | None = None  # instants up to this are missed, however recent
    catch_up_through: datetime | None = None  # the end of a catch-up that does not fit in the backlog
    ahead_through: datetime | None = None  # the instants after that catch-up are decided up to this one
    replay_through: datetime | None = None  # after a restore: instants up to this may have run, and all run again

    # Only for a one-off, which may be held: when a command last set it, or long ago. See `storage.timer_holds`.
    commanded_at: datetime | None = None

    def copy(self) -> Self:
        """Return a copy. The tick makes one for each run, and this is many times quicker than `replace`."""
        row = object.__new__(type(self))
        row.__dict__ = self.__dict__.copy()
        return row

    @property
    def decided_through(self) -> datetime:
        """The time up to which every instant has its record."""
        return self.deferred_after or self.next_instant - ONE_MICROSECOND

    @property
    def timeline_since(self) -> datetime:
        """The time from which the tick needs the schedule's versions and pauses."""
        return min(self.computed_after, self.deferred_after or NEVER)

    @property
    def dormant(self) -> bool:
        """Whether it has no next instant: the schedule is finished, paused or deleted."""
        return self.next_instant == NEVER

    @property
    def is_stale(self) -> bool:
        """Whether older zone rules computed it. Newer ones do not count, so two releases never undo each other."""
        return self.tzdata_version < TZDATA_VERSION and not self.dormant

    def is_decided_ahead(self, instant: datetime) -> bool:
        return (self.catch_up_through or NEVER) < instant <= (self.ahead_through or LONG_AGO)

    def is_replayed(self, instant: datetime) -> bool:
        return self.replay_through is not None and instant <= self.replay_through

    def change_time(self, now: datetime) -> datetime:
        """Return when a change takes effect: now, unless the clock has stepped back behind what is already decided."""
        return max(now, self.computed_after, self.ahead_through or now)


def first_due_row(version: Version, placements: Placements = NO_PLACEMENTS) -> DueRow:
    row = DueRow(
        partition_id=partition_of(version.tenant_id),
        next_instant=NEVER,
        trigger_id=version.trigger_id,
        version_id=version.version_id,
        tenant_id=version.tenant_id,
        computed_after=version.effective_at,
        tzdata_version=TZDATA_VERSION,
    )
    return _advance_in_place(row, Timeline([version], placements=placements), version.effective_at)


def advance(row: DueRow, timeline: Timeline, after: datetime) -> DueRow:
    """Return the row at the first instant after `after`, or dormant if there is none."""
    return _advance_in_place(row.copy(), timeline, after)


def after_run(row: DueRow, timeline: Timeline, run: Run) -> DueRow:
    """Return the row moved past a decided run, and past what was decided ahead if that run ends a long catch-up."""
    row = row.copy()
    row.runs_counted = run.run_number or row.runs_counted
    row.last_instant = last = run.missed_through or run.instant
    row.last_offset_s = run.utc_offset_s if last == run.instant else run.version.spec.offset_s(last)
    _advance_in_place(row, timeline, last)
    if row.ahead_through and row.next_instant > (row.catch_up_through or NEVER):
        row.last_instant = last = row.ahead_through
        row.last_offset_s = timeline.version_at(last).spec.offset_s(last)
        row.catch_up_through = row.ahead_through = None
        _advance_in_place(row, timeline, last)
    return row


def after_change(row: DueRow, timeline: Timeline, at: datetime) -> DueRow:
    """Return the row after an edit or a resume that took effect at `at`. An overdue one stays, for the tick."""
    row = row.copy()
    row.deferred_after = row.deferred_after and min(row.deferred_after, at)
    if row.next_instant > at:
        rechecks = timeline.has_deadline or (row.deferred_for in BLOCKED_SENTENCES and not row.dormant)
        _advance_in_place(row, timeline, at)
        return wake(row, at) if row.deferred_after and rechecks else row
    row.amended = True
    return row


def after_stop(row: DueRow, current: Version, at: datetime, *, deleted: bool) -> DueRow:
    """Return the row after a deletion, or a pause that drops instants. It works on a damaged recurrence too.

    What is undecided stays for the tick to record: overdue and deferred instants, and a paused one-off.
    """
    row = wake(row, at) if row.deferred_after else row.copy()
    if deleted:
        row.commanded_at = None
    if row.next_instant <= at or (current.spec.is_one_off and not deleted and not row.dormant):
        row.amended = True
    else:
        row = make_dormant(row, current.version_id)
        row.computed_after = at
    return row


def make_dormant(row: DueRow, current_version_id: str) -> DueRow:
    row = row.copy()
    row.next_instant, row.version_id, row.amended = NEVER, current_version_id, False
    return row


def defer(row: DueRow, cause: DeferralCause) -> DueRow:
    """Return the row with its first undecided instant noted. The caller then moves it out of the tick's way."""
    row = row.copy()
    row.deferred_after, row.deferred_for = row.deferred_after or row.computed_after, cause
    if row.ahead_through is None:
        row.catch_up_through = None  # a catch-up that was under way becomes part of the next
    return row


def defer_until(row: DueRow, cause: DeferralCause, until: datetime) -> DueRow:
    """Return the row deferred, and due again at that time."""
    row = defer(row, cause)
    row.next_instant = until
    return row


def wake(row: DueRow, at: datetime) -> DueRow:
    """Return a deferred row made due, so that the tick ends its deferral."""
    row = row.copy()
    row.next_instant = min(row.next_instant, at)
    return row


def end_deferral(row: DueRow, timeline: Timeline, through: datetime) -> DueRow:
    """Return a deferred row back at its first undecided instant.

    The instants up to `through` count as missed, unless it waited for a block, which has its own start and end.
    """
    row, after = row.copy(), row.decided_through
    row.deferred_after, row.amended = None, True
    if row.deferred_for not in BLOCKED_SENTENCES:
        row.deferred_through = through
    return _advance_in_place(row, timeline, after)


def catch_up_from_deferral(row: DueRow, timeline: Timeline, through: datetime) -> DueRow:
    """End a deferral at a resume. A damaged version that an edit has replaced has no instants, and is passed over."""
    if row.deferred_for == "undecidable":
        row = row.copy()
        for version, successor in pairwise(timeline.versions):
            if not version.spec.is_readable:
                row.deferred_after = max(row.decided_through, successor.effective_at)
    return end_deferral(row, timeline, through)


def rewind(row: DueRow, after: datetime, now: datetime) -> DueRow:
    """Return the row with the instants after `after` undecided again. A deferred row that is dormant stays so."""
    row = row.copy()
    if not (row.deferred_after and row.dormant):
        row.next_instant = after + ONE_MICROSECOND
    row.computed_after, row.amended = after, True
    row.last_instant = row.last_offset_s = row.catch_up_through = row.ahead_through = None
    row.deferred_after = row.deferred_after and min(row.deferred_after, after)
    row.deferred_through = row.deferred_through and min(row.deferred_through, now)
    row.replay_through = row.replay_through and min(row.replay_through, now)
    row.commanded_at = row.commanded_at and min(row.commanded_at, now)
    return row


def lived_through(spec: ScheduleSpec, last_instant: datetime, last_offset_s: int) -> datetime:
    """Return where today's zone rules put the wall time that ran last, so that it does not run there again."""
    shift = last_offset_s - spec.offset_s(last_instant)
    if shift <= 0:
        return last_instant
    series = spec.series
    # A job such as "every five minutes" follows the real clock, as it does through a repeated hour.
    unmoved = series.fires_in_both_passes and series.next_after(last_instant - ONE_MICROSECOND) == last_instant
    return last_instant if unmoved or not series.follows_wall_clock else last_instant + timedelta(seconds=shift)


def _advance_in_place(row: DueRow, timeline: Timeline, after: datetime) -> DueRow:
    found = next_occurrence(timeline.spans, after, row.runs_counted)
    if len(timeline.versions) > 1 and row.last_instant:
        coming = found.version if found else timeline.current
        if timeline.version_at(row.last_instant).spec.zone != coming.spec.zone:
            row.last_offset_s = None  # it was another zone's
    if found and row.last_instant and row.last_offset_s is not None:
        lived = lived_through(found.span.version.spec, row.last_instant, row.last_offset_s)
        if found.instant <= lived:
            found = next_occurrence(timeline.spans, lived, row.runs_counted)
    row.computed_after, row.tzdata_version = after, TZDATA_VERSION
    if found:
        instant, version = found.instant, found.span.version
        row.next_instant, row.version_id, row.next_offset_s = (
            instant,
            version.version_id,
            version.spec.offset_s(instant),
        )
        row.amended = timeline.paused_at(after) or (row.amended and instant <= timeline.last_change)
        row.finished = row.to_delete = False
    else:
        row.next_instant, row.version_id, row.amended = NEVER, timeline.current.version_id, False
        exhausted = not timeline.paused_at(after) or _is_exhausted(timeline, after, row.runs_counted)
        row.finished = exhausted and row.deferred_after is None
        row.to_delete = row.finished and timeline.current.spec.delete_when_done
    return row


def _is_exhausted(timeline: Timeline, after: datetime, runs_counted: int) -> bool:
    """Whether the current version would have no more instants even if it were not paused."""
    span = span_of(timeline.current, timeline.current.effective_at, placement=timeline.current_placement)
    return next_occurrence([span], after, runs_counted) is None
