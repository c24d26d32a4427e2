"""Deciding the due rows of throttled tenants, one tenant at a time and in its own transactions."""

import time
from contextlib import suppress

from scheduler.decisions.scheduling.scanner import START, IndexKey
from scheduler.storage import due_index
from scheduler.storage.due_index import Scan
from scheduler.worker.context import LeaseLost, WorkerContext
from scheduler.worker.cpu_shares import ThrottledTenant
from scheduler.worker.scheduling.batch import BatchDecider
from scheduler.worker.scheduling.evaluators import PacedEvaluator
from scheduler.worker.scheduling.timing import OnTime
from schemas.loop import Loop

# Several steps can be under way, so that one tenant's long step does not keep the other throttled tenants waiting.
THROTTLED_TICK_NAMES = ("throttled_tick", "throttled_tick_2", "throttled_tick_3")
_ROWS_PER_STEP = 100
_POLL_S = 0.1


class ThrottledTick(Loop):
    idle_ratio = 0.25
    pass_within_s = 3600  # A row is decided whole, however many versions it has to pass.

    def __init__(self, context: WorkerContext, name: str) -> None:
        super().__init__()
        self.name = name
        self._context = context
        self._decider = BatchDecider(context, OnTime())

    async def run_once(self) -> float:
        shares = self._context.shares
        shares.release(self._context.partitions)
        waiting = [tenant for tenant in shares.throttled.values() if not tenant.in_progress]
        if not waiting:
            return 5
        tenant = min(waiting, key=lambda each: each.next_step_at)
        if (wait_s := tenant.next_step_at - time.monotonic()) > 0:
            return wait_s
        tenant.in_progress, more = True, False
        try:
            with suppress(LeaseLost):
                more = await self._step(tenant)
        finally:
            tenant.in_progress = False
            tenant.next_step_at = time.monotonic() + (0 if more else _POLL_S)
        return 0 if more else _POLL_S

    async def _step(self, tenant: ThrottledTenant) -> bool:
        """Decide some of the tenant's due rows, oldest first. Return whether more may be ready."""
        context = self._context
        async with context.long_transaction(tenant.partition_id) as tx:
            now = await tx.now()
            if tenant.cursor == START:
                tenant.through = now
            scan = Scan(tenant.partition_id, tenant.cursor, min(tenant.through, now), _ROWS_PER_STEP)
            due_rows = await due_index.take_of_tenant(tx.conn, tenant.tenant_id, scan)
            keys = [IndexKey(due_row.next_instant, due_row.trigger_id) for due_row in due_rows]
            if keys or tenant.cursor == START:
                tenant.behind_s = (now - keys[0].instant).total_seconds() if keys else 0
            evaluator = PacedEvaluator(context.shares, tenant.tenant_id, tx.conn)
            moved = await self._decider.decide(tx, due_rows, evaluator)
        context.shares.record_step(tenant, evaluator.pacer.spent_s, len(moved))
        # The round goes on past the rows that could not move, so that they do not hide the others.
        following = keys[-1] if len(keys) == _ROWS_PER_STEP else START
        tenant.cursor = next((key for key in keys if key.trigger_id in evaluator.left_over), following)
        return bool(moved) or tenant.cursor != START
