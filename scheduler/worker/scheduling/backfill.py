"""Stepping the running backfills, one tenant after another, in at most a quarter of the worker's time."""

import time
from contextlib import suppress

from scheduler.operations.backfills import step
from scheduler.storage import backfills, service_switches
from scheduler.storage.backfills import Backfill
from scheduler.worker.context import LeaseLost, WorkerContext
from schemas.loop import Loop

# A tenant whose step took longer than this waits for `_BACKOFF_FACTOR` times the excess, so others get the time.
_USUAL_STEP_S = 0.25
_BACKOFF_FACTOR = 10


class Backfills(Loop):
    name = "backfill"
    idle_ratio = 3

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._backing_off: dict[str, float] = {}  # until when, by tenant

    async def run_once(self) -> float:
        context, clock = self._context, time.monotonic()
        self._backing_off = {tenant_id: until for tenant_id, until in self._backing_off.items() if until > clock}
        async with context.resources.database.connection() as conn:
            running = await backfills.longest_waiting(conn, context.partitions, 5, self._backing_off)
        moved = False
        for backfill in running:
            began = time.monotonic()
            with suppress(LeaseLost):
                moved |= await self._step(backfill)
            if (excess_s := time.monotonic() - began - _USUAL_STEP_S) > 0:
                self._backing_off[backfill.tenant_id] = time.monotonic() + _BACKOFF_FACTOR * excess_s
        return 0 if moved else 0.1 if running or self._backing_off else 5

    async def _step(self, backfill: Backfill) -> bool:
        context = self._context
        async with context.long_transaction(backfill.partition_id) as tx:
            held = context.outbox.is_full(backfill.tenant_id) or await service_switches.dispatch_held(tx.conn)
            return await step(tx, backfill, context.versions.payloads, may_deliver=not held)
