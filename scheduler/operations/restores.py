"""Preparing a database that was restored from a backup."""

from datetime import datetime, timedelta

from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.operations.transactions import Resources
from scheduler.storage import clock_state, due_index, service_switches
from schemas.errors import InvalidInput

_IDLE_BEFORE_RESTORE = timedelta(minutes=1)  # a later reading of the clock may come from after the restore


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
        stopped_at = stopped_at or now
        seen_at = (await clock_state.read(conn))[0].seen_at
        # A process that was started on the restored database has overwritten the time of the backup.
        backed_up_at = seen_at if seen_at and seen_at < stopped_at - _IDLE_BEFORE_RESTORE else LONG_AGO
        await service_switches.note_restore(conn, backed_up_at, stopped_at)
        return stopped_at, await due_index.mark_for_replay(conn, stopped_at)
