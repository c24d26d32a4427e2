"""An owner's pause and resume of one schedule, and how many runs each touches."""

import asyncio
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.occurrences import occurrences
from scheduler.decisions.scheduling.overlap import MAX_WAITING
from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.operations import calendar_moves, lifecycle
from scheduler.operations.dead_letters import requeue, select
from scheduler.operations.lifecycle import LockedSchedule, StoppedRuns
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import dead_letters, fires, open_runs, outbox, triggers
from scheduler.storage.parsed_calendars import calendars_of
from scheduler.storage.timeline_parts import TimelineParts
from schemas.errors import InvalidInput, Unavailable
from schemas.times import format_time
from schemas.vocabulary import SYSTEM_ACTOR

MAX_INSTANTS_COUNTED = 10_000
_INSTANTS_BETWEEN_YIELDS = 100


class Resumed(NamedTuple):
    catch_up: bool = False  # the instants of the pause now follow `missed_policy`
    instants_missed: int = 0  # those that fell in the pause and have no record
    truncated: bool = False  # there were more than are counted
    runs_requeued: int = 0
    runs_cancelled: int = 0  # those that the pause cancelled, and that stay so
    paused_at: str | None = None  # with `resumed_at`, the range for a backfill of the pause
    resumed_at: str | None = None


async def pause(tx: TenantTransaction, name: str, reason: str | None, until: datetime | None = None) -> StoppedRuns:
    """Pause a schedule. A user's pause replaces the system's, so that the system does not undo it.

    It replaces a user's pause only to give it another end, and then keeps the reason unless it has its own.
    """
    schedule = await calendar_moves.lock_up_to_date(tx, name)
    trigger, now = schedule.trigger, await tx.now()
    check_until(until, now)
    if trigger.paused_by_owner and not trigger.pause_has_expired(now):
        if trigger.paused_until == until:
            return StoppedRuns(0, 0)
        if until and await outbox.is_overflowing(tx.conn, tx.tenant_id):  # else this could add events without end
            raise Unavailable("a pause's end cannot be moved while events wait for Kafka", cause="outbox_full")
        reason = reason or trigger.pause_reason
    return await lifecycle.pause_all(tx, [schedule], tx.actor, reason, now, until)


def check_until(until: datetime | None, now: datetime) -> None:
    if until and until <= now:
        raise InvalidInput("until", "must be in the future")


async def resume(tx: TenantTransaction, name: str, *, catch_up: bool = False, reason: str | None = None) -> Resumed:
    """Resume a schedule from now or, with `catch_up`, as if the pause had been an outage."""
    tx.refuse_if_blocked("resume a schedule")
    schedule = await calendar_moves.lock_up_to_date(tx, name)
    trigger, due_row, _ = schedule
    if trigger.state != "paused":
        return Resumed()
    conn, now = tx.conn, await tx.now()
    if await lifecycle.end_expired_pauses(tx, [schedule], now):
        return Resumed()
    paused_at = await triggers.paused_since(conn, trigger.trigger_id)
    after = max(paused_at, due_row.last_instant or LONG_AGO)
    missed, truncated = await _count_instants(tx, schedule, after, now)
    if catch_up:
        await triggers.catch_up_pauses(conn, trigger.trigger_id, after)
        due_row.deferred_for = due_row.deferred_for if due_row.deferred_after else "paused"
        due_row.deferred_after = min(due_row.timeline_since, after)
    await lifecycle.resume_all(tx, [schedule], tx.actor, reason, now)

    selection = replace(await select(tx), trigger_id=trigger.trigger_id, dead_letters=False, paused_since=paused_at)
    cancelled = sum((await dead_letters.count_by_version(conn, selection)).values())
    requeued = 0
    if catch_up:
        await open_runs.allow_retries(conn, trigger.trigger_id)
        runs = await fires.lock_undelivered(conn, await dead_letters.oldest(conn, selection, MAX_WAITING))
        wanted = [run for run in runs if run.instant <= paused_at or _runs_late(run, now)]
        requeued = await requeue(tx, wanted, now, paced=True, up_to_waiting=MAX_WAITING)
    caught_up = catch_up or (trigger.pause_actor == SYSTEM_ACTOR and due_row.deferred_after is not None)
    period = format_time(paused_at), format_time(now)
    return Resumed(caught_up, missed, truncated, requeued, cancelled - requeued, *period)


def _runs_late(one_off: Run, now: datetime) -> bool:
    """Return whether a one-off that fell in the pause would still run after an outage."""
    spec = one_off.version.spec
    return spec.missed_policy != "skip" and (now - one_off.instant).total_seconds() <= spec.catchup_horizon_s


async def _count_instants(
    tx: TenantTransaction, schedule: LockedSchedule, after: datetime, through: datetime
) -> tuple[int, bool]:
    """Return how many instants in the range no calendar excludes, and whether counting stopped early."""
    count, unseen, truncated = 0, MAX_INSTANTS_COUNTED, False
    async for part, begins_after in TimelineParts(tx.conn, schedule.trigger).between(after, through):
        names = {name for version in part.versions for name in version.spec.calendars}
        calendars = await calendars_of(tx.conn, tx.tenant_id, names, begins_after)
        spans = [span for span in part.backfill_spans() if span.version.spec.is_readable]
        instants = occurrences(spans, begins_after, through, calendars)
        while some := list(islice(instants, min(unseen, _INSTANTS_BETWEEN_YIELDS))):
            count += sum(not occurrence.excluded_by for occurrence in some)
            unseen -= len(some)
            await asyncio.sleep(0)
        if truncated := any(instants):
            break
    limit = schedule.version.spec.max_runs
    if limit is not None and count >= (left := max(0, limit - schedule.due_row.runs_counted)):
        return left, False
    return count, truncated
