"""Preparing a database that was restored from a backup."""

from datetime import datetime

from scheduler.operations.transactions import Resources
from scheduler.storage import due_index, service_switches
from schemas.errors import InvalidInput


async def prepare_restored_database(resources: Resources, stopped_at: datetime | None) -> tuple[datetime, int]:
    """Hold dispatch, and make the instants that the backup lacks run again under their old ids.

    Recording them as missed instead would invite a backfill, whose runs have other ids.
    Return up to when that applies, and to how many schedules.
    """
    async with resources.database.transaction() as conn:
        now = await resources.clock.now(conn)
        if stopped_at and stopped_at > now:
            raise InvalidInput("--stopped-at", "is in the future")
        await service_switches.set_dispatch_held(conn, True)
        await service_switches.note_restore(conn, stopped_at or now)
        return stopped_at or now, await due_index.mark_for_replay(conn, stopped_at or now)
