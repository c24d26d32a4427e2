"""Pausing the schedules whose failures have tripped the breaker."""

from scheduler.decisions import events
from scheduler.operations import lifecycle
from scheduler.operations.context import Change, system_change
from scheduler.storage import standings, streaks
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift
from schemas.events import EventType
from schemas.vocabulary import SYSTEM_ACTOR


class Breaker(Duty):
    name = "breaker"
    thrift = 1

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift

    async def run_once(self) -> float:
        async with self._shift.resources.database.connection() as conn:
            tripped = await streaks.to_trip(conn, self._shift.partitions, 100)
        done = 0
        for tenant_id, trigger_id in tripped:
            async with self._shift.working() as work:
                if change := await system_change(work, tenant_id):
                    await _trip(change, trigger_id)
                    done += 1
        return 0 if done else 0.1 if tripped else 5


async def _trip(change: Change, trigger_id: str) -> None:
    """A schedule that is already paused or deleted has nothing to trip."""
    schedules = await lifecycle.lock(change.conn, [trigger_id])
    streak = await streaks.read(change.conn, trigger_id)
    if streak is None or not streak.should_trip:
        return
    if schedules and schedules[0].trigger.state == "live":
        now = await change.now()
        await lifecycle.pause_all(change, schedules, SYSTEM_ACTOR, "breaker", now)
        events.schedule_event(
            change.events,
            EventType.DISABLED_AUTO,
            schedules[0].version,
            now,
            admin_emails=await standings.admin_emails(change.conn, change.tenant_id),
            consecutive_failures=streak.failures,
            cause=streak.last_cause,
        )
    await streaks.disarm(change.conn, trigger_id)
