"""Making history's partitions ahead and dropping the old. The owner of partition 0 does it for all."""

from datetime import timedelta

from scheduler.decisions.owed import Recoverable
from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.storage import (
    actor_names,
    audit,
    clock_state,
    command_ids,
    dead_letters,
    fires,
    installation,
    keys,
    leases,
    retention,
    sessions,
    uncounted_days,
    usage,
    windows,
)
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

_DAYS_AHEAD = 2
_BATCH = 5000
# A write that was checked against the start of history just before it moved has long committed by then.
_GRACE = timedelta(minutes=10)
_CATCH_UP = timedelta(days=31)  # An instant as old as this never runs, whatever its horizon.
_USAGE_KEPT = timedelta(days=3660)  # longer than any history


class Retention(Loop):
    name = "retention"
    idle_ratio = 4

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context

    async def run_once(self) -> float:
        if 0 not in self._context.partitions:
            return 60
        resources = self._context.resources
        async with resources.database.connection() as conn:
            now = await resources.clock.now(conn)
            await fires.ensure_days(conn, [now.date() + timedelta(days=ahead) for ahead in range(_DAYS_AHEAD + 1)])
            clock, _ = await clock_state.read(conn)
            if resources.obstacle() or not clock.may_drop(now):
                return 60
            # Only the installation's own record counts. Where it has none, everything is kept.
            days = await installation.settings(conn)
            history_from = now - timedelta(days=days["history_days"]) - _GRACE if "history_days" in days else LONG_AGO
            audit_from = now - timedelta(days=days["audit_days"]) if "audit_days" in days else LONG_AGO
            removed = await audit.expire(conn, audit_from, _BATCH)
            removed += await keys.forget_expired(conn, audit_from, _BATCH)
            removed += await actor_names.expire(conn, audit_from, _BATCH)
            removed += await retention.expire_leftovers(conn, now, history_from, _BATCH)
            needed_from = min(history_from, now - _CATCH_UP)
            removed += await retention.expire_calendar_history(conn, needed_from, _BATCH)
            removed += await retention.expire_blocks(conn, needed_from, _BATCH)
            removed += await usage.expire(conn, (now - _USAGE_KEPT).date(), audit_from, _BATCH)
            await command_ids.expire(conn, now)
            await sessions.expire(conn, now)
            await leases.forget_workers(conn)
            ended_from = Recoverable.at(now - _GRACE, now - _GRACE - history_from).ended_from
            uncounted = await uncounted_days.between(conn)
            for day in await windows.history_days(conn):
                if day >= history_from.date() or day in uncounted:
                    continue
                if await retention.day_is_needed(conn, day, history_from):
                    continue
                if not await dead_letters.any_ended_since(conn, day, ended_from):
                    await retention.drop_day(conn, day)
                    return 0
        return 0 if removed else 60
