"""A catch-up that does not fit in its schedule's backlog.

The due row stays at the oldest undecided instant, and `catch_up_through` marks where the catch-up ends. New instants
are decided ahead of it, up to `ahead_through`, so that they run on time. When the row passes the end of the catch-up,
it jumps over those.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from scheduler.decisions.scheduling.blocks import Blocks
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.occurrences import Calendars, Occurrence, occurrences
from scheduler.decisions.scheduling.timeline import NEVER, Timeline


def begin(row: DueRow, timeline: Timeline, blocks: Blocks, now: datetime) -> DueRow:
    """Return the row with the end of its catch-up marked, unless it is marked already."""
    if row.catch_up_through:
        return row
    late_before = now - timedelta(seconds=timeline.current.spec.late_after_s)
    ends = late_before, row.next_instant, row.deferred_through, blocks.last_blocked(now)
    return replace(row, catch_up_through=max(filter(None, ends)))


def end_if_done(row: DueRow, now: datetime) -> DueRow:
    """Return the row without its mark, once nothing is overdue."""
    done = row.next_instant > now and not row.ahead_through and not row.deferred_after
    return replace(row, catch_up_through=None) if done else row


def next_ahead(
    row: DueRow, timeline: Timeline, calendars: Calendars, blocks: Blocks, now: datetime
) -> Occurrence | None:
    """Return the next due occurrence that may be decided ahead of the catch-up.

    Runs that wait their turn or count toward `max_runs` must be decided in order, so they are never decided ahead.
    """
    after = row.ahead_through or row.catch_up_through
    if after is None or row.next_instant > (row.catch_up_through or NEVER):
        return None
    if any(each.spec.overlap_policy != "allow" or each.spec.max_runs for each in timeline.versions):
        return None
    if (found := next(occurrences(timeline.spans, after, now, calendars), None)) is None:
        return None
    spec = found.version.spec
    if spec.missed_policy != "all" and blocks.covering(found.instant):
        return None
    may_run_for_s = max(spec.late_after_s, spec.catchup_horizon_s if spec.missed_policy == "all" else 0)
    return found if (now - found.instant).total_seconds() <= may_run_for_s else None
