"""Ending deferrals: those of a tenant that is no longer blocked, and those of schedules that can be read again.

A suspension pauses its tenant's schedules, so `suspension.py` ends those deferrals when it resumes them.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from scheduler.decisions.overlap import OpenRuns
from scheduler.decisions.position import wake
from scheduler.decisions.tick import MOST_INSTANTS_A_PLAN, Situation, plan_tick
from scheduler.decisions.timeline import Timeline
from scheduler.ids import FIRST_ID
from scheduler.operations import lifecycle
from scheduler.operations.context import Change, system_change
from scheduler.operations.lifecycle import Locked
from scheduler.storage import due, standings
from scheduler.storage.due import Deferral
from scheduler.worker.duty import Duty
from scheduler.worker.evaluators import BATCH_S, Paced
from scheduler.worker.reading import Calendars
from scheduler.worker.shift import Shift
from schemas.vocabulary import SYSTEM_ACTOR

log = logging.getLogger(__name__)

_BATCH = 200
_GROUPS_A_PASS = 20


class Deferrals(Duty):
    name = "deferrals"
    thrift = 4

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._round: dict[Deferral, str] = {}  # the groups left in this round, each with the last id looked at

    async def run_once(self) -> float:
        if not self._round:
            self._round = dict.fromkeys(await self._find_unblocked(), FIRST_ID)
        for deferral in list(self._round)[:_GROUPS_A_PASS]:
            if last_id := await self._end_batch(deferral, self._round.pop(deferral)):
                self._round[deferral] = last_id
        return 0 if self._round else 1

    async def _find_unblocked(self) -> list[Deferral]:
        async with self._shift.resources.database.connection() as conn:
            found = await due.deferrals(conn, self._shift.partitions)
            tenants = await standings.load(conn, {deferral.tenant_id for deferral in found}) if found else {}
        return [deferral for deferral in found if not tenants[deferral.tenant_id].bar]

    async def _end_batch(self, deferral: Deferral, after_id: str) -> str | None:
        """Returns the last id that it looked at, if more may follow."""
        async with self._shift.working() as work:
            change = await system_change(work, deferral.tenant_id)
            if change is None or change.tenant.bar:
                return None
            ids = await due.deferred_ids(work.conn, deferral, after_id, _BATCH)
            schedules = [each for each in await lifecycle.lock(work.conn, ids) if each.position.deferred_after]
            if deferral.cause == "undecidable":
                readable, stopped_at = await self._readable(change, [each for each in schedules if _is_set_aside(each)])
                if readable:
                    await lifecycle.resume_all(change, readable, SYSTEM_ACTOR, "readable")
                    log.info("resumed schedules that can be decided again", extra={"schedules": len(readable)})
                if stopped_at:
                    return stopped_at
            else:
                await _wake(change, [each for each in schedules if not _is_paused_for_suspension(each)])
        return ids[-1] if len(ids) == _BATCH else None

    async def _readable(self, change: Change, schedules: Sequence[Locked]) -> tuple[list[Locked], str | None]:
        """Return those that the tick could decide now, found by trying it on a copy of each due row.

        Also return the last id that it tried, if it ran out of time.
        """
        conn, now = change.conn, await change.now()
        evaluator = Paced(self._shift.shares, change.tenant_id, conn)
        readable = []
        for schedule in sorted(schedules, key=lambda each: each.trigger.trigger_id):
            timeline = (await lifecycle.deferred_timelines(conn, [schedule]))[schedule.trigger.trigger_id]
            calendars = await Calendars.named_by(conn, [timeline])
            await calendars.read(timeline, evaluator)
            situation = Situation(now, change.tenant, calendars.of(change.tenant_id))
            decidable = await evaluator.run(change.tenant_id, partial(_is_decidable, schedule, timeline, situation))
            if decidable and await self._shift.versions.payloads(conn, [schedule.version]):
                readable.append(schedule)
            if evaluator.pacer.spent_s >= BATCH_S:
                return readable, schedule.trigger.trigger_id
        return readable, None


def _is_decidable(schedule: Locked, timeline: Timeline, situation: Situation) -> bool:
    position = replace(schedule.position)
    try:
        lifecycle.catch_up_from_deferral(position, timeline, situation.now)
        plan_tick(position, timeline, OpenRuns(), situation, MOST_INSTANTS_A_PLAN)
    except Exception:
        return False  # the tick logged the cause when it paused the schedule
    return True


def _is_set_aside(schedule: Locked) -> bool:
    return (schedule.trigger.pause_actor, schedule.trigger.pause_reason) == (SYSTEM_ACTOR, "undecidable")


def _is_paused_for_suspension(schedule: Locked) -> bool:
    return (schedule.trigger.pause_actor, schedule.trigger.pause_reason) == (SYSTEM_ACTOR, "tenant_suspended")


async def _wake(change: Change, schedules: Sequence[Locked]) -> None:
    now = await change.now()
    positions = [schedule.position for schedule in schedules if schedule.position.next_instant > now]
    for position in positions:
        wake(position, now)
        lifecycle.wake_for(change, position)
    await due.save(change.conn, positions)
