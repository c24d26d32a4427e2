"""Ending deferrals: those of a tenant that is no longer blocked, and those of schedules that can be read again.

A suspension pauses its tenant's schedules, so `suspension.py` ends those deferrals when it resumes them.
"""

import logging
from collections.abc import Sequence
from functools import partial

from scheduler.decisions.scheduling.due_row import catch_up_from_deferral, wake
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.planner import MAX_RUNS_PER_PLAN, plan_tick
from scheduler.decisions.scheduling.tick_context import TickContext
from scheduler.decisions.scheduling.timeline import Timeline
from scheduler.ids import FIRST_ID
from scheduler.operations import lifecycle
from scheduler.operations.lifecycle import LockedSchedule
from scheduler.operations.transactions import TenantTransaction, try_system_transaction
from scheduler.storage import due_index
from scheduler.storage.due_index import Deferral
from scheduler.storage.tenants import load_policies
from scheduler.worker.context import WorkerContext
from scheduler.worker.scheduling.batch_inputs import BatchCalendars
from scheduler.worker.scheduling.evaluators import BATCH_S, PacedEvaluator
from schemas.loop import Loop
from schemas.vocabulary import SYSTEM_ACTOR

log = logging.getLogger(__name__)

_BATCH = 200
_GROUPS_PER_PASS = 20


class Deferrals(Loop):
    name = "deferrals"
    idle_ratio = 4

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._round: dict[Deferral, str] = {}  # the groups left in this round, each with the last id looked at

    async def run_once(self) -> float:
        if not self._round:
            self._round = dict.fromkeys(await self._find_unblocked(), FIRST_ID)
        for deferral in list(self._round)[:_GROUPS_PER_PASS]:
            if last_id := await self._end_batch(deferral, self._round.pop(deferral)):
                self._round[deferral] = last_id
        return 0 if self._round else 1

    async def _find_unblocked(self) -> list[Deferral]:
        async with self._context.resources.database.connection() as conn:
            found = await due_index.deferrals(conn, self._context.partitions)
            tenants = await load_policies(conn, {deferral.tenant_id for deferral in found}) if found else {}
        return [deferral for deferral in found if not tenants[deferral.tenant_id].blocked_reason]

    async def _end_batch(self, deferral: Deferral, after_id: str) -> str | None:
        """End some deferrals of one tenant and cause. Return the last id that it looked at, if more may follow."""
        async with self._context.transaction() as tx:
            tenant_tx = await try_system_transaction(tx, deferral.tenant_id)
            if tenant_tx is None or tenant_tx.tenant.blocked_reason:
                return None
            ids = await due_index.deferred_ids(tx.conn, deferral, after_id, _BATCH)
            schedules = [each for each in await lifecycle.lock(tx.conn, ids) if each.due_row.deferred_after]
            if deferral.cause == "undecidable":
                readable, stopped_at = await self._readable(
                    tenant_tx, [each for each in schedules if each.trigger.paused_by_system("undecidable")]
                )
                if readable:
                    await lifecycle.resume_all(tenant_tx, readable, SYSTEM_ACTOR, "readable")
                    log.info("resumed schedules that can be decided again", extra={"schedules": len(readable)})
                if stopped_at:
                    return stopped_at
            else:
                unsuspended = [each for each in schedules if not each.trigger.paused_by_system("tenant_suspended")]
                await _wake(tenant_tx, unsuspended)
        return ids[-1] if len(ids) == _BATCH else None

    async def _readable(
        self, tx: TenantTransaction, schedules: Sequence[LockedSchedule]
    ) -> tuple[list[LockedSchedule], str | None]:
        """Return those that the tick could decide now, found by planning each and dropping the plan.

        Also return the last id that it tried, if it ran out of time.
        """
        conn, now = tx.conn, await tx.now()
        evaluator = PacedEvaluator(self._context.shares, tx.tenant_id, conn)
        readable = []
        for schedule in sorted(schedules, key=lambda each: each.trigger.trigger_id):
            timeline = (await lifecycle.deferred_timelines(conn, [schedule]))[schedule.trigger.trigger_id]
            calendars = await BatchCalendars.named_by(conn, [schedule.due_row], {schedule.trigger.trigger_id: timeline})
            await calendars.read(schedule.due_row, timeline, evaluator)
            tick_context = TickContext(now, tx.tenant, calendars.of(tx.tenant_id))
            decidable = await evaluator.run(tx.tenant_id, partial(_is_decidable, schedule, timeline, tick_context))
            if decidable and await self._context.versions.payloads(conn, [schedule.version]):
                readable.append(schedule)
            if evaluator.pacer.spent_s >= BATCH_S:
                return readable, schedule.trigger.trigger_id
        return readable, None


def _is_decidable(schedule: LockedSchedule, timeline: Timeline, tick_context: TickContext) -> bool:
    try:
        due_row = catch_up_from_deferral(schedule.due_row, timeline, tick_context.now)
        plan_tick(due_row, timeline, OpenRuns(), tick_context, MAX_RUNS_PER_PLAN)
    except Exception:
        return False  # the tick logged the cause when it paused the schedule
    return True


async def _wake(tx: TenantTransaction, schedules: Sequence[LockedSchedule]) -> None:
    now = await tx.now()
    due_rows = [wake(schedule.due_row, now) for schedule in schedules if schedule.due_row.next_instant > now]
    for due_row in due_rows:
        lifecycle.wake_for(tx, due_row)
    await due_index.save(tx.conn, due_rows)
