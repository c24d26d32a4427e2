"""Noticing a new Postgres server, on which dispatch waits for the projections. See `scheduler.storage.failover`."""

import logging

from scheduler.storage import failover
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

log = logging.getLogger(__name__)


class Failover(Loop):
    name = "failover"

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._waiting = False

    async def run_once(self) -> float:
        async with self._context.resources.database.connection() as conn:
            await failover.record_server(conn)
            waiting = await failover.awaiting_projections(conn)
        if waiting and not self._waiting:
            message = "Postgres has failed over or restarted; runs wait up to %d s until platform events are current"
            log.warning(message, failover.WAIT_AT_MOST_S)
        elif self._waiting and not waiting:
            log.info("runs no longer wait for platform events")
        self._waiting = waiting
        return 1
