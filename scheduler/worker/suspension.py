"""Making each tenant's schedules match its status.

It compares states and does not follow events, so it is right after any crash or quick flip. Each pass takes one batch
of each tenant, so a tenant of 100,000 schedules holds nobody up.
"""

from scheduler.operations import lifecycle
from scheduler.operations.context import Change, system_change
from scheduler.storage import suspensions, triggers
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift
from schemas.vocabulary import SYSTEM_ACTOR

REASON = "tenant_suspended"
_BATCH = 500
_TENANTS_A_PASS = 20


class Suspension(Duty):
    name = "suspension"
    thrift = 1

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._last_served = ""

    async def run_once(self) -> float:
        async with self._shift.resources.database.connection() as conn:
            tenant_ids = await suspensions.unreconciled(conn, self._shift.partitions)
        progressed = False
        for tenant_id in sorted(tenant_ids, key=lambda each: (each <= self._last_served, each))[:_TENANTS_A_PASS]:
            self._last_served = tenant_id
            async with self._shift.working() as work:
                if (change := await system_change(work, tenant_id)) and not change.tenant.deleted:
                    progressed |= await (_pause if change.tenant.bar == REASON else _resume)(change)
        return 0 if progressed else 1


async def _pause(change: Change) -> bool:
    found = await triggers.live(change.conn, change.tenant_id, _BATCH)
    batch = await lifecycle.lock(change.conn, [trigger.trigger_id for trigger in found])
    if live := [schedule for schedule in batch if schedule.trigger.state == "live"]:
        await lifecycle.pause_all(change, live, SYSTEM_ACTOR, REASON)
        await suspensions.mark(change.conn, change.tenant_id, True)
    return bool(live)


async def _resume(change: Change) -> bool:
    paused = await triggers.paused_for_suspension(change.conn, change.tenant_id, _BATCH)
    if batch := await lifecycle.lock(change.conn, [trigger.trigger_id for trigger in paused]):
        activated_at = await suspensions.status_since(change.conn, change.tenant_id) or await change.now()
        await lifecycle.resume_all(change, batch, SYSTEM_ACTOR, "tenant_activated", activated_at=activated_at)
    if len(paused) < _BATCH:
        await suspensions.mark(change.conn, change.tenant_id, False)
    return bool(batch)
