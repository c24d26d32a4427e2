"""How a schedule that moves runs follows the edits of its calendars."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling.due_row import DueRow, after_change
from scheduler.decisions.scheduling.placement import Placement, by_version
from scheduler.decisions.scheduling.timeline import LONG_AGO, Pause, Timeline

EDITS_PER_STEP = 20
# For so long after an edit, a schedule that has yet to follow it is taken to have waited for its batch.
BATCHES_WITHIN = timedelta(minutes=15)


class Succession(NamedTuple):
    """An edit of a calendar: when it happened, and the ids of the revisions before and after it."""

    at: datetime
    old_id: int
    new_id: int


def placements_after(current: Placement, row: DueRow, successions: Mapping[int, Succession]) -> list[Placement]:
    """Return a placement for each of the next few edits, without its calendars and with nothing carried yet.

    Each begins at its edit, or after what the tick decided while the edit was still uncommitted.
    """
    decided = max(row.deferred_after or row.computed_after, row.ahead_through or LONG_AGO)
    revision_ids, at = list(current.revision_ids), max(current.since, decided)
    placements: list[Placement] = []
    while len(placements) < EDITS_PER_STEP and (edits := [successions[n] for n in revision_ids if n in successions]):
        edit = min(edits, key=lambda each: each.new_id)
        revision_ids = [edit.new_id if each == edit.old_id else each for each in revision_ids]
        at = max(at, edit.at)
        placements.append(Placement(current.version, at, revision_ids))
    return placements


def follow(row: DueRow, current: Placement, new: Sequence[Placement], pauses: Sequence[Pause]) -> DueRow:
    """Carry runs over from each placement to the next, and return the row at its next instant under the new ones."""
    for previous, placement in zip([current, *new], new, strict=False):
        placement.carry_over_from(previous, placement.since)
    if row.deferred_after:
        return row  # The end of the deferral recomputes it.
    timeline = Timeline([current.version], pauses, None, by_version(new))
    return after_change(row, timeline, new[0].since)


def waited_for_batch(before: DueRow, after: DueRow, edited_at: datetime, now: datetime) -> bool:
    """Return whether a run's new time passed only because the schedule had yet to follow a recent edit."""
    return after.next_instant <= now < before.next_instant and now - edited_at <= BATCHES_WITHIN
