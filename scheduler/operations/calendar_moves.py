"""Moving the coming runs of schedules after an edit of a calendar, a batch at a time.

The edit itself moves the first batch, and a worker moves the rest. Whoever meets a schedule first moves it then: the
tick, a change to the schedule or a backfill. What is left to do is read from the tables, so a crash loses nothing.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial

from scheduler.decisions.scheduling.calendar_edits import follow, placements_after, waited_for_batch
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.timeline import NEVER, Pause
from scheduler.decisions.spec import Version
from scheduler.operations import lifecycle
from scheduler.operations.lifecycle import LockedSchedule
from scheduler.operations.transactions import TenantTransaction, Transaction
from scheduler.pacing import Pacer
from scheduler.storage import calendar_revisions, due_index, placements, triggers
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
from schemas.errors import DuecourseError

BATCH = 200


async def move_batch(tx: Transaction, tenant_id: str, pacer: Pacer, within_s: float = math.inf) -> int | None:
    """Move some of a tenant's schedules, passing over the locked. Return how many, or None if none are left to move."""
    trigger_ids = await calendar_revisions.schedules_to_move(tx.conn, tenant_id, BATCH)
    if not trigger_ids:
        return None
    return len(await move(tx, await due_index.lock(tx.conn, trigger_ids, wait=False), pacer, within_s))


async def move_now(tx: Transaction, current: Sequence[Version]) -> bool:
    """Let one tenant's schedules follow their calendars' edits before a change. Return whether any had to."""
    trigger_ids = await outdated(tx.conn, current)
    return bool(trigger_ids and await move(tx, trigger_ids, pacer_for(tx.conn, current[0].tenant_id)))


async def outdated(conn: Connection, current: Sequence[Version]) -> set[str]:
    """Return the ids of those schedules that have yet to follow an edit of a calendar."""
    found = await placements.read(conn, current, NEVER)
    return {each[-1].version.trigger_id for each in found.values() if each[-1].outdated}


async def lock_up_to_date(tx: TenantTransaction, name: str) -> LockedSchedule:
    """Lock a schedule, and return it once it has followed the edits of its calendars."""
    return (await brought_up_to_date(tx, [await lifecycle.lock_named(tx, name)]))[0]


async def brought_up_to_date(tx: Transaction, schedules: Sequence[LockedSchedule]) -> Sequence[LockedSchedule]:
    """Return one tenant's locked schedules once they have followed the edits of their calendars."""
    if await move_now(tx, [each.version for each in schedules]):
        return await lifecycle.lock(tx.conn, [each.trigger.trigger_id for each in schedules])
    return schedules


async def move(tx: Transaction, trigger_ids: Collection[str], pacer: Pacer, within_s: float = math.inf) -> set[str]:
    """Let schedules of the pacer's tenant follow their calendars' edits, and return the ids of those that did.

    It starts no further schedule once the pacer has spent `within_s`.
    """
    conn = tx.conn
    schedules = await lifecycle.lock(conn, trigger_ids)
    now = await tx.now()
    current = await placements.load_current(conn, [each.version for each in schedules])
    pinned = {revision_id for placement in current.values() for revision_id in placement.revision_ids}
    successions = await calendar_revisions.successions(conn, pacer.tenant_id, pinned)
    new = {
        version.version_id: following
        for _, due_row, version in schedules
        if version.version_id in current
        and (following := placements_after(current[version.version_id], due_row, successions))
    }
    await placements.add_calendars(conn, [placement for each in new.values() for placement in each])
    pauses = await triggers.pauses_since(conn, {each[0].version.trigger_id: each[0].since for each in new.values()})

    done, due_rows, late = {}, [], []
    for schedule in (each for each in schedules if each.version.version_id in new):
        version_id = schedule.version.version_id
        done[version_id] = following = new[version_id]
        own_pauses = pauses.get(schedule.trigger.trigger_id, ())
        due_rows.append(
            due_row := await _moved_row(schedule.due_row, current[version_id], following, own_pauses, pacer)
        )
        lifecycle.wake_for(tx, due_row)
        if waited_for_batch(schedule.due_row, due_row, following[0].since, now):
            late.append(due_row.trigger_id)
        if pacer.spent_s >= within_s:
            break
    await placements.end(conn, [(each[0].version, each[0].since) for each in done.values()])
    await placements.insert(conn, done)
    await due_index.save(conn, due_rows)
    await due_index.run_however_late(conn, late, now)
    return {due_row.trigger_id for due_row in due_rows}


async def _moved_row(
    row: DueRow, current: Placement, new: Sequence[Placement], pauses: Sequence[Pause], pacer: Pacer
) -> DueRow:
    try:
        return await pacer.run(partial(follow, row, current, new, pauses))
    except DuecourseError:  # It is damaged, and the tick pauses it when it is due.
        return row
