"""Recording the end of the pauses that have reached their `until`, one batch of each tenant in a pass.

No run waits for this: such a schedule's due row already points at its first instant after the pause.
"""

from scheduler.operations import lifecycle
from scheduler.operations.transactions import try_system_transaction
from scheduler.storage import triggers
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

_BATCH = 500
_TENANTS_PER_PASS = 20


class PauseEnds(Loop):
    name = "pause_ends"
    idle_ratio = 1

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._round: list[str] = []  # the tenants that have yet to get a batch

    async def run_once(self) -> float:
        resources = self._context.resources
        if not self._round:
            async with resources.database.connection() as conn:
                now = await resources.clock.now(conn)
                self._round = await triggers.tenants_with_expired_pauses(conn, self._context.partitions, now)
        tenant_ids, self._round = self._round[:_TENANTS_PER_PASS], self._round[_TENANTS_PER_PASS:]
        ended = [await self._end_batch(tenant_id) for tenant_id in tenant_ids]
        return 0 if any(ended) or self._round else 1

    async def _end_batch(self, tenant_id: str) -> bool:
        async with self._context.transaction() as tx:
            if (tenant_tx := await try_system_transaction(tx, tenant_id)) is None or self._context.resources.obstacle():
                return False
            now = await tenant_tx.now()
            batch = await lifecycle.lock(tx.conn, await triggers.with_expired_pause(tx.conn, tenant_id, now, _BATCH))
            return await lifecycle.end_expired_pauses(tx, batch, now)
