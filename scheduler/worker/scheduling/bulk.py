"""Stepping the bulk jobs, one tenant after another, in at most half of the worker's time."""

import time

from scheduler.operations import bulk_steps
from scheduler.operations.transactions import try_system_transaction
from scheduler.storage import bulk_jobs
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

# A tenant whose step took longer than this waits for `_BACKOFF_FACTOR` times the excess, so others get the time.
_USUAL_STEP_S = 1
_BACKOFF_FACTOR = 4


class BulkJobs(Loop):
    name = "bulk"
    idle_ratio = 1

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._ready_at: dict[str, float] = {}  # when each tenant with a job may next take a step

    async def run_once(self) -> float:
        context = self._context
        async with context.resources.database.connection() as conn:
            tenant_ids = await bulk_jobs.tenants_with_running(conn, context.partitions)
        self._ready_at = {each: self._ready_at.get(each, 0) for each in tenant_ids}
        if not tenant_ids or context.resources.obstacle():
            return 2
        tenant_id, began = min(tenant_ids, key=self._ready_at.__getitem__), time.monotonic()
        if self._ready_at[tenant_id] > began:
            return 0.1
        self._ready_at[tenant_id] = began + 1  # which stands if the step fails
        async with context.transaction() as tx:
            tenant_tx = await try_system_transaction(tx, tenant_id)
            moved = tenant_tx is not None and await bulk_steps.step_next(tenant_tx)
        ended = time.monotonic()
        self._ready_at[tenant_id] = ended + (_BACKOFF_FACTOR * max(0, ended - began - _USUAL_STEP_S) if moved else 0.1)
        return 0
