"""Pausing the schedules whose failures have tripped the breaker."""

import orjson

from scheduler.decisions import events
from scheduler.operations import lifecycle
from scheduler.operations.transactions import TenantTransaction, try_system_transaction
from scheduler.storage import failure_streaks, tenants
from scheduler.worker.context import WorkerContext
from schemas.events import EventType
from schemas.loop import Loop
from schemas.vocabulary import SYSTEM_ACTOR


class Breaker(Loop):
    name = "breaker"
    idle_ratio = 1

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context

    async def run_once(self) -> float:
        async with self._context.resources.database.connection() as conn:
            tripped = await failure_streaks.to_trip(conn, self._context.partitions, 100)
        done = 0
        for tenant_id, trigger_id in tripped:
            async with self._context.transaction() as tx:
                if tenant_tx := await try_system_transaction(tx, tenant_id):
                    await _trip(tenant_tx, trigger_id)
                    done += 1
        return 0 if done else 0.1 if tripped else 5


async def _trip(tx: TenantTransaction, trigger_id: str) -> None:
    """Pause the schedule and announce it, unless it is already paused or deleted."""
    schedules = await lifecycle.lock(tx.conn, [trigger_id])
    streak = await failure_streaks.read(tx.conn, trigger_id)
    if streak is None or not streak.should_trip:
        return
    if schedules and schedules[0].trigger.state == "live":
        now = await tx.now()
        await lifecycle.pause_all(tx, schedules, SYSTEM_ACTOR, "breaker", now)
        events.schedule_event(
            tx.events,
            EventType.DISABLED_AUTO,
            schedules[0].version,
            now,
            admin_emails=await tenants.admin_emails(tx.conn, tx.tenant_id),
            consecutive_failures=streak.failures,
            cause=streak.last_cause,
            labels=orjson.loads(schedules[0].version.labels),
        )
    await failure_streaks.disarm(tx.conn, trigger_id)
