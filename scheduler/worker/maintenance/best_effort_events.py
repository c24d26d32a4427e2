"""Sending the best-effort events that the API recorded, so that one producer sends a run's start and its success."""

from scheduler.storage import outbox
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

_BATCH = 1000


class BestEffortForwarder(Loop):
    name = "announcements"
    idle_ratio = 1

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context

    async def run_once(self) -> float:
        async with self._context.transaction() as tx:
            taken = await outbox.take_announcements(tx.conn, self._context.partitions, _BATCH)
            tx.events.best_effort += taken
        return 0 if len(taken) == _BATCH else 10
