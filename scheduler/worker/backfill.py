"""Stepping the running backfills, each tenant's in turn, in at most a quarter of the worker's time."""

from scheduler.operations.backfills import step
from scheduler.storage import backfills, leases, switches
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift


class Backfills(Duty):
    name = "backfill"
    thrift = 3

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift

    async def run_once(self) -> float:
        shift = self._shift
        async with shift.resources.database.connection() as conn:
            running = await backfills.next_in_turn(conn, shift.partitions, 5)
        moved = False
        for backfill in running:
            async with shift.working() as work:
                if await leases.hold(work.conn, shift.owner_id, [backfill.partition_id]):
                    held = shift.outbox.is_full(backfill.tenant_id) or await switches.dispatch_held(work.conn)
                    moved |= await step(work, backfill, shift.versions.payloads, may_deliver=not held)
        return 0 if moved else 0.1 if running else 5
