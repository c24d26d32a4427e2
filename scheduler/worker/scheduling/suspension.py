"""Making each tenant's schedules match its status.

It compares states and does not follow events, so it is right after any crash or quick flip. Each pass takes one batch
of each tenant, so a tenant of 100,000 schedules delays no other.
"""

from scheduler.operations import lifecycle
from scheduler.operations.transactions import TenantTransaction, try_system_transaction
from scheduler.storage import suspensions, triggers
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop
from schemas.vocabulary import SYSTEM_ACTOR

REASON = "tenant_suspended"
_BATCH = 500
_TENANTS_PER_PASS = 20


class Suspension(Loop):
    name = "suspension"
    idle_ratio = 1

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._last_served = ""

    async def run_once(self) -> float:
        async with self._context.resources.database.connection() as conn:
            tenant_ids = await suspensions.unreconciled(conn, self._context.partitions)
        progressed = False
        for tenant_id in sorted(tenant_ids, key=lambda each: (each <= self._last_served, each))[:_TENANTS_PER_PASS]:
            self._last_served = tenant_id
            async with self._context.transaction() as tx:
                if (tenant_tx := await try_system_transaction(tx, tenant_id)) and not tenant_tx.tenant.deleted:
                    progressed |= await (_pause if tenant_tx.tenant.blocked_reason == REASON else _resume)(tenant_tx)
        return 0 if progressed else 1


async def _pause(tx: TenantTransaction) -> bool:
    found = await triggers.live(tx.conn, tx.tenant_id, _BATCH)
    batch = await lifecycle.lock(tx.conn, [trigger.trigger_id for trigger in found])
    if live := [schedule for schedule in batch if schedule.trigger.state == "live"]:
        await lifecycle.pause_all(tx, live, SYSTEM_ACTOR, REASON)
        await suspensions.mark(tx.conn, tx.tenant_id, True)
    return bool(live)


async def _resume(tx: TenantTransaction) -> bool:
    paused = await triggers.paused_for_suspension(tx.conn, tx.tenant_id, _BATCH)
    if batch := await lifecycle.lock(tx.conn, [trigger.trigger_id for trigger in paused]):
        await lifecycle.resume_all(tx, batch, SYSTEM_ACTOR, "tenant_activated", leave_to_tick=True)
    if len(paused) < _BATCH:
        await suspensions.mark(tx.conn, tx.tenant_id, False)
    return bool(batch)
