"""Deletes finished schedules that have `delete_when_done`, unless their one-off is still owed."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from scheduler.decisions.run import Run
from scheduler.operations import lifecycle
from scheduler.operations.lifecycle import LockedSchedule
from scheduler.operations.transactions import Transaction
from scheduler.storage import backfills, due_index, one_offs, open_runs
from scheduler.storage.database import Connection
from schemas.errors import DuecourseError
from schemas.vocabulary import SYSTEM_ACTOR


async def delete_finished(tx: Transaction, trigger_ids: Collection[str]) -> bool:
    """Delete the schedules that are still finished and idle, and clear `to_delete` on those that must stay.

    Return whether any changed. The caller must have their tenants' locks.
    """
    conn = tx.conn
    schedules = await lifecycle.lock(conn, trigger_ids)
    busy = {*await open_runs.count(conn, trigger_ids), *await backfills.running_among(conn, trigger_ids)}
    idle = [each for each in schedules if each.due_row.to_delete and each.trigger.trigger_id not in busy]
    kept = await _with_one_off_not_run(conn, idle)
    kept |= {each.trigger.trigger_id for each in idle if not each.version.spec.delete_when_done}
    staying = [each.due_row for each in idle if each.trigger.trigger_id in kept]
    for due_row in staying:
        due_row.to_delete = False
    await due_index.save(conn, staying)
    await lifecycle.delete_all(tx, [each for each in idle if each.trigger.trigger_id not in kept], SYSTEM_ACTOR)
    return bool(idle)


async def _with_one_off_not_run(conn: Connection, schedules: Iterable[LockedSchedule]) -> set[str]:
    instants = {}
    for trigger, _, version in schedules:
        with suppress(DuecourseError):  # A damaged rule has no instant.
            if version.spec.is_one_off and (instant := version.spec.series.only_instant):
                instants[trigger.tenant_id, trigger.trigger_id] = instant
    return await one_offs.not_run(conn, instants) if instants else set()


async def reconsider(conn: Connection, runs: Iterable[Run]) -> None:
    """Mark these runs' schedules for deletion again, because their one-offs may no longer be owed."""
    await due_index.reconsider_deletion(conn, {run.version.trigger_id for run in runs})
