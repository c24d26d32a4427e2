"""Small regular duties of every worker."""

import time

from scheduler.metrics import DISPATCH_HELD
from scheduler.operations import lifecycle, self_deletion
from scheduler.operations.context import system_change
from scheduler.storage import due, leases, retention, switches, triggers
from scheduler.storage.database import Connection
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift
from schemas.vocabulary import SYSTEM_ACTOR

_STALLED_S = 10  # under the sessions' own time-out, which would take the evidence away


class Watch(Duty):
    """Notices a hold on dispatch, and a frozen process that holds locks."""

    name = "watch"
    thrift = 20

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._no_stall_before = 0.0

    async def run_once(self) -> float:
        async with self._shift.resources.database.connection() as conn:
            DISPATCH_HELD.set(await switches.held_by_operator(conn))
            if time.monotonic() >= self._no_stall_before:
                await self._end_stalls(conn)
        return 1

    async def _end_stalls(self, conn: Connection) -> None:
        asked_at = time.monotonic()
        longest_s = await leases.longest_unchanged_s(conn)
        if longest_s >= _STALLED_S:
            await leases.end_stalled_clients(conn, _STALLED_S)
        self._no_stall_before = asked_at + _STALLED_S - longest_s


class Removal(Duty):
    """Deletes the schedules that are done under `delete_when_done`, and purges deleted tenants."""

    name = "removal"
    thrift = 2

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift

    async def run_once(self) -> float:
        async with self._shift.resources.database.connection() as conn:
            done = await due.done_with(conn, self._shift.partitions, 500)
            deleted = await retention.tenants_to_purge(conn, self._shift.partitions)
        by_tenant: dict[str, list[str]] = {}
        for tenant_id, trigger_id in done:
            by_tenant.setdefault(tenant_id, []).append(trigger_id)
        steps = [await self._delete_done(*each) for each in list(by_tenant.items())[:20]]
        steps += [await self._purge(tenant_id) for tenant_id in deleted[:5]]
        return 0 if any(steps) else 3

    async def _delete_done(self, tenant_id: str, trigger_ids: list[str]) -> bool:
        async with self._shift.working() as work:
            return bool(await system_change(work, tenant_id)) and await self_deletion.delete_finished(work, trigger_ids)

    async def _purge(self, tenant_id: str) -> bool:
        """Consumers hear of each schedule's deletion before its data goes."""
        async with self._shift.working() as work:
            if not await system_change(work, tenant_id):
                return False
            if schedules := await lifecycle.lock_batch(work.conn, await triggers.undeleted(work.conn, tenant_id, 500)):
                await lifecycle.delete_all(work, schedules, SYSTEM_ACTOR)
            else:
                await retention.purge_some(work.conn, tenant_id, await work.now(), 5000)
        return True
