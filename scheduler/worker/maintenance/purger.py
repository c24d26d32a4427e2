"""Deleting finished schedules under `delete_when_done`, and the data of deleted tenants."""

from scheduler.operations import lifecycle, self_deletion
from scheduler.operations.transactions import try_system_transaction
from scheduler.storage import due_index, retention, tenants, triggers, uncounted_days
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop
from schemas.vocabulary import SYSTEM_ACTOR


class Purger(Loop):
    name = "removal"
    idle_ratio = 2

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context

    async def run_once(self) -> float:
        async with self._context.resources.database.connection() as conn:
            done = await due_index.done_with(conn, self._context.partitions, 500)
            deleted = await retention.tenants_to_purge(conn, self._context.partitions)
        steps = [await self._delete_done(done)] if done else []
        steps += [await self._purge(tenant_id) for tenant_id in deleted[:5]]
        return 0 if any(steps) else 3

    async def _delete_done(self, done: list[tuple[str, str]]) -> bool:
        """Delete in one transaction those of the schedules, each a tenant and an id, whose tenants are not locked."""
        async with self._context.transaction() as tx:
            locked = await tenants.lock_all(tx.conn, {tenant_id for tenant_id, _ in done}, wait=False)
            trigger_ids = [trigger_id for tenant_id, trigger_id in done if tenant_id in locked]
            return bool(trigger_ids) and await self_deletion.delete_finished(tx, trigger_ids)

    async def _purge(self, tenant_id: str) -> bool:
        """Do one step of a tenant's purge. Its schedules are deleted first, so that consumers get their events."""
        async with self._context.transaction() as tx:
            if not await try_system_transaction(tx, tenant_id):
                return False
            if schedules := await lifecycle.lock_batch(tx.conn, await triggers.undeleted(tx.conn, tenant_id, 500)):
                await lifecycle.delete_all(tx, schedules, SYSTEM_ACTOR)
            elif await uncounted_days.between(tx.conn):
                return False  # Its usage outlasts it, and must be counted first.
            else:
                await retention.purge_some(tx.conn, tenant_id, await tx.now(), 5000)
        return True
