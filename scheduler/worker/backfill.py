"""Stepping the running backfills, each tenant's in turn, in at most a quarter of the worker's time."""

import time
from contextlib import suppress

from scheduler.operations.backfills import step
from scheduler.storage import backfills, switches
from scheduler.storage.backfills import Backfill
from scheduler.worker.duty import Duty
from scheduler.worker.shift import LeaseLost, Shift

# A tenant whose step took longer than this sits out for `_SITS_OUT` times the excess, which leaves the turns to others.
_USUAL_STEP_S = 0.25
_SITS_OUT = 10


class Backfills(Duty):
    name = "backfill"
    thrift = 3

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._sitting_out: dict[str, float] = {}  # until when, by tenant

    async def run_once(self) -> float:
        shift, clock = self._shift, time.monotonic()
        self._sitting_out = {tenant_id: until for tenant_id, until in self._sitting_out.items() if until > clock}
        async with shift.resources.database.connection() as conn:
            running = await backfills.next_in_turn(conn, shift.partitions, 5, self._sitting_out)
        moved = False
        for backfill in running:
            began = time.monotonic()
            with suppress(LeaseLost):
                moved |= await self._step(backfill)
            if (excess_s := time.monotonic() - began - _USUAL_STEP_S) > 0:
                self._sitting_out[backfill.tenant_id] = time.monotonic() + _SITS_OUT * excess_s * shift.poll_s
        return 0 if moved else 0.1 if running or self._sitting_out else 5

    async def _step(self, backfill: Backfill) -> bool:
        shift = self._shift
        async with shift.working_slowly(backfill.partition_id) as work:
            held = shift.outbox.is_full(backfill.tenant_id) or await switches.dispatch_held(work.conn)
            return await step(work, backfill, shift.versions.payloads, may_deliver=not held)
