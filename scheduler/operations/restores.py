"""Preparing a database that was restored from a backup."""

from datetime import datetime

from scheduler.operations.context import Resources
from scheduler.storage import due, switches
from schemas.errors import InvalidInput


async def prepare_restored_database(resources: Resources, stopped_at: datetime | None) -> tuple[datetime, int]:
    """Holds dispatch, and has the instants that the backup lacks decided again as runs, so that they keep their ids.

    Recording them as missed instead would invite a backfill, whose runs have other ids.
    Returns up to when that applies, and to how many schedules.
    """
    async with resources.database.transaction() as conn:
        now = await resources.clock.now(conn)
        if stopped_at and stopped_at > now:
            raise InvalidInput("--stopped-at", "is in the future")
        await switches.set_dispatch_held(conn, True)
        await switches.note_restore(conn, stopped_at or now)
        return stopped_at or now, await due.mark_for_replay(conn, stopped_at or now)
