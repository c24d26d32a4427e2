"""Where a schedule stands: its due row, and how that moves.

A row that may not be decided now is *deferred*. It remembers where it stood and leaves the head of the index, so it
costs the tick nothing. When the cause ends it goes back there, and the instants since then count as missed.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from scheduler.decisions.timeline import LONG_AGO, NEVER, TICK, Due, Timeline, span_of
from scheduler.decisions.versions import Rules, Version
from scheduler.recurrence import TZDATA_VERSION
from schemas.placement import partition_of
from schemas.vocabulary import TenantBar

DeferralCause = Literal[TenantBar, "undecidable", "paused"]


@dataclass(slots=True)
class Position:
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
        return self.deferred_after or self.next_instant - TICK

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


def first_position(version: Version) -> Position:
    position = Position(
        "",
        partition_of(version.tenant_id),
        NEVER,
        version.trigger_id,
        version.version_id,
        version.tenant_id,
        version.effective_at,
        TZDATA_VERSION,
    )
    advance(position, Timeline([version]), version.effective_at)
    return position


def advance(position: Position, timeline: Timeline, after: datetime) -> Due | None:
    """Moves to the first instant after `after`, or to rest."""
    due = timeline.next_after(after, position.runs_counted)
    if len(timeline.versions) > 1 and position.last_instant:
        coming = due.version if due else timeline.current
        if timeline.version_at(position.last_instant).rules.zone != coming.rules.zone:
            position.last_offset_s = None  # it was another zone's
    if due and position.last_instant and position.last_offset_s is not None:
        lived = lived_through(due.span.version.rules, position.last_instant, position.last_offset_s)
        if due.instant <= lived:
            due = timeline.next_after(lived, position.runs_counted)
    position.computed_after = after
    position.tzdata_version = TZDATA_VERSION
    if due:
        version = due.span.version
        position.next_instant = due.instant
        position.version_id = version.version_id
        position.next_offset_s = version.rules.offset_s(due.instant)
        position.amended = timeline.paused or (position.amended and due.instant <= timeline.last_change)
        position.finished = position.to_delete = False
    else:
        rest(position, timeline.current.version_id)
        spent = not timeline.paused or _is_spent(timeline.current, after, position.runs_counted)
        position.finished = spent and position.deferred_after is None
        position.to_delete = position.finished and timeline.current.rules.delete_when_done
    return due


def rest(position: Position, current_version_id: str) -> None:
    position.next_instant = NEVER
    position.version_id = current_version_id
    position.amended = False


def _is_spent(version: Version, after: datetime, runs_counted: int) -> bool:
    limit = version.rules.max_runs
    if limit is not None and runs_counted >= limit:
        return True
    return span_of(version, version.effective_at).next_after(after) is None


def lived_through(rules: Rules, last_instant: datetime, last_offset_s: int) -> datetime:
    """Where today's zone rules put the wall time that ran last. It has run, wherever they put it."""
    shift = last_offset_s - rules.offset_s(last_instant)
    if shift <= 0:
        return last_instant
    series = rules.series
    # A job such as "every five minutes" follows the real clock, as it does through a repeated hour.
    unmoved = series.fires_in_both_passes and series.next_after(last_instant - TICK) == last_instant
    return last_instant if unmoved or not series.follows_wall_clock else last_instant + timedelta(seconds=shift)


def resume_point(position: Position, timeline: Timeline) -> Due | None:
    """The instant that the row stands at, even if other zone rules computed it."""
    if position.dormant:
        return None
    if span := timeline.span_at(position.next_instant):
        return Due(position.next_instant, span)
    return advance(position, timeline, position.next_instant)


def is_stale(position: Position) -> bool:
    """Only newer zone rules recompute a row, so workers on different releases do not undo each other."""
    return position.tzdata_version < TZDATA_VERSION and not position.dormant


def after_change(position: Position, timeline: Timeline, at: datetime) -> None:
    """An edit or a resume took effect at `at`. An overdue row stays, for the tick to walk."""
    if position.deferred_after:
        position.deferred_after = min(position.deferred_after, at)
    if position.next_instant <= at:
        position.amended = True
    else:
        advance(position, timeline, at)


def after_stop(position: Position, current: Version, at: datetime, *, deleted: bool) -> None:
    """A deletion, or a pause that drops instants, took effect at `at`. It works on a damaged recurrence too.

    What is undecided stays for the tick to record: overdue and deferred instants, and a paused one-off.
    """
    if position.deferred_after:
        wake(position, at)
    if position.next_instant <= at or (current.rules.is_one_off and not deleted and not position.dormant):
        position.amended = True
    else:
        rest(position, current.version_id)
        position.computed_after = at


def defer(position: Position, cause: DeferralCause) -> None:
    """Remembers where the row stands. The caller then moves it out of the tick's way."""
    position.deferred_after = position.deferred_after or position.computed_after
    position.deferred_for = cause
    if position.ahead_through is None:
        position.catch_up_through = None  # a catch-up that was under way becomes part of the next


def wake(position: Position, at: datetime) -> None:
    """Makes a deferred row due, so that the tick ends its deferral."""
    position.next_instant = min(position.next_instant, at)


def end_deferral(position: Position, timeline: Timeline, through: datetime) -> Due | None:
    """Moves a deferred row back to its first undecided instant. The instants up to `through` count as missed."""
    after = position.decided_through
    position.deferred_after, position.deferred_through, position.amended = None, through, True
    return advance(position, timeline, after)
