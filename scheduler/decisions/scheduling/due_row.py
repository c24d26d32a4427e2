"""Where a schedule stands: its due row, and how that moves.

A row that may not be decided now is *deferred*. It remembers where it stood and leaves the head of the index, so it
costs the tick nothing. When the cause ends it goes back there, and the instants since then count as missed.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND, Due, Timeline, span_of
from scheduler.decisions.spec import ScheduleSpec, Version
from scheduler.recurrence import TZDATA_VERSION
from schemas.placement import partition_of
from schemas.vocabulary import BlockedReason

DeferralCause = Literal[BlockedReason, "undecidable", "paused"]


@dataclass(slots=True)
class DueRow:
    """A row of `due_index_row`. `row` is its address, which holds for as long as its lock does."""

    row: str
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
    amended: bool = False
    finished: bool = False
    to_delete: bool = False

    deferred_after: datetime | None = None  # while deferred: the instants after this are undecided
    deferred_for: DeferralCause | None = None  # the cause of the last deferral
    deferred_through: datetime | None = None  # when that ended; instants up to it are missed, however recent
    catch_up_through: datetime | None = None  # the end of a catch-up that does not fit in the backlog
    ahead_through: datetime | None = None  # the instants after that catch-up are decided up to this one
    replay_through: datetime | None = None  # after a restore: instants up to this may have run, and all run again

    @property
    def decided_through(self) -> datetime:
        """Every instant up to this time has its record."""
        return self.deferred_after or self.next_instant - ONE_MICROSECOND

    @property
    def timeline_since(self) -> datetime:
        """From when the tick needs the schedule's versions and pauses."""
        return min(self.computed_after, self.deferred_after or NEVER)

    def is_decided_ahead(self, instant: datetime) -> bool:
        return (self.catch_up_through or NEVER) < instant <= (self.ahead_through or LONG_AGO)

    @property
    def dormant(self) -> bool:
        return self.next_instant == NEVER

    def change_time(self, now: datetime) -> datetime:
        """When a change takes effect: now, unless the clock has stepped back behind what is already settled."""
        return max(now, self.computed_after, self.ahead_through or now)


def first_due_row(version: Version) -> DueRow:
    due_row = DueRow(
        "",
        partition_of(version.tenant_id),
        NEVER,
        version.trigger_id,
        version.version_id,
        version.tenant_id,
        version.effective_at,
        TZDATA_VERSION,
    )
    advance(due_row, Timeline([version]), version.effective_at)
    return due_row


def advance(due_row: DueRow, timeline: Timeline, after: datetime) -> Due | None:
    """Moves to the first instant after `after`, or to rest."""
    due = timeline.next_after(after, due_row.runs_counted)
    if len(timeline.versions) > 1 and due_row.last_instant:
        coming = due.version if due else timeline.current
        if timeline.version_at(due_row.last_instant).spec.zone != coming.spec.zone:
            due_row.last_offset_s = None  # it was another zone's
    if due and due_row.last_instant and due_row.last_offset_s is not None:
        lived = lived_through(due.span.version.spec, due_row.last_instant, due_row.last_offset_s)
        if due.instant <= lived:
            due = timeline.next_after(lived, due_row.runs_counted)
    due_row.computed_after = after
    due_row.tzdata_version = TZDATA_VERSION
    if due:
        version = due.span.version
        due_row.next_instant = due.instant
        due_row.version_id = version.version_id
        due_row.next_offset_s = version.spec.offset_s(due.instant)
        due_row.amended = timeline.paused or (due_row.amended and due.instant <= timeline.last_change)
        due_row.finished = due_row.to_delete = False
    else:
        make_dormant(due_row, timeline.current.version_id)
        spent = not timeline.paused or _is_spent(timeline.current, after, due_row.runs_counted)
        due_row.finished = spent and due_row.deferred_after is None
        due_row.to_delete = due_row.finished and timeline.current.spec.delete_when_done
    return due


def make_dormant(due_row: DueRow, current_version_id: str) -> None:
    due_row.next_instant = NEVER
    due_row.version_id = current_version_id
    due_row.amended = False


def _is_spent(version: Version, after: datetime, runs_counted: int) -> bool:
    limit = version.spec.max_runs
    if limit is not None and runs_counted >= limit:
        return True
    return span_of(version, version.effective_at).next_after(after) is None


def lived_through(spec: ScheduleSpec, last_instant: datetime, last_offset_s: int) -> datetime:
    """Where today's zone rules put the wall time that ran last. It has run, wherever they put it."""
    shift = last_offset_s - spec.offset_s(last_instant)
    if shift <= 0:
        return last_instant
    series = spec.series
    # A job such as "every five minutes" follows the real clock, as it does through a repeated hour.
    unmoved = series.fires_in_both_passes and series.next_after(last_instant - ONE_MICROSECOND) == last_instant
    return last_instant if unmoved or not series.follows_wall_clock else last_instant + timedelta(seconds=shift)


def resume_point(due_row: DueRow, timeline: Timeline) -> Due | None:
    """The instant that the row stands at, even if other zone rules computed it."""
    if due_row.dormant:
        return None
    if span := timeline.span_at(due_row.next_instant):
        return Due(due_row.next_instant, span)
    return advance(due_row, timeline, due_row.next_instant)


def is_stale(due_row: DueRow) -> bool:
    """Only newer zone rules recompute a row, so workers on different releases do not undo each other."""
    return due_row.tzdata_version < TZDATA_VERSION and not due_row.dormant


def after_change(due_row: DueRow, timeline: Timeline, at: datetime) -> None:
    """An edit or a resume took effect at `at`. An overdue row stays, for the tick to walk."""
    if due_row.deferred_after:
        due_row.deferred_after = min(due_row.deferred_after, at)
    if due_row.next_instant <= at:
        due_row.amended = True
    else:
        advance(due_row, timeline, at)


def after_stop(due_row: DueRow, current: Version, at: datetime, *, deleted: bool) -> None:
    """A deletion, or a pause that drops instants, took effect at `at`. It works on a damaged recurrence too.

    What is undecided stays for the tick to record: overdue and deferred instants, and a paused one-off.
    """
    if due_row.deferred_after:
        wake(due_row, at)
    if due_row.next_instant <= at or (current.spec.is_one_off and not deleted and not due_row.dormant):
        due_row.amended = True
    else:
        make_dormant(due_row, current.version_id)
        due_row.computed_after = at


def defer(due_row: DueRow, cause: DeferralCause) -> None:
    """Remembers where the row stands. The caller then moves it out of the tick's way."""
    due_row.deferred_after = due_row.deferred_after or due_row.computed_after
    due_row.deferred_for = cause
    if due_row.ahead_through is None:
        due_row.catch_up_through = None  # a catch-up that was under way becomes part of the next


def wake(due_row: DueRow, at: datetime) -> None:
    """Makes a deferred row due, so that the tick ends its deferral."""
    due_row.next_instant = min(due_row.next_instant, at)


def end_deferral(due_row: DueRow, timeline: Timeline, through: datetime) -> Due | None:
    """Moves a deferred row back to its first undecided instant. The instants up to `through` count as missed."""
    after = due_row.decided_through
    due_row.deferred_after, due_row.deferred_through, due_row.amended = None, through, True
    return advance(due_row, timeline, after)
