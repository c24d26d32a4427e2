"""Deciding one batch of locked due rows, in the caller's transaction."""

import logging
import random
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

from scheduler.decisions.overlap import OpenRuns, is_spared
from scheduler.decisions.position import Position, is_stale
from scheduler.decisions.tick import MOST_INSTANTS_A_PLAN, Plan, Situation, plan_tick, queue
from scheduler.decisions.timeline import NEVER, Timeline
from scheduler.ids import BACKFILLED
from scheduler.logs import first_line
from scheduler.metrics import SET_ASIDE, observe_delays
from scheduler.operations import ledger, lifecycle
from scheduler.operations.context import Work
from scheduler.operations.retiming import retime
from scheduler.storage import due, fires, open_runs, standings, suspensions, switches
from scheduler.storage.database import Connection
from scheduler.worker.evaluators import Evaluator, PutOff
from scheduler.worker.reading import Calendars, read_timelines
from scheduler.worker.self_check import is_at_fault
from scheduler.worker.shift import PROJECTIONS_AWAITED, Shift
from scheduler.worker.version_cache import SMALL_PAYLOAD_BYTES

log = logging.getLogger(__name__)

BATCH = 1000
_BYTES_A_BATCH = 6 * 1024 * 1024
_LONG_BACKLOG = 32
_LONG_BACKLOGS_A_BATCH = 40


class Decider:
    def __init__(self, shift: Shift) -> None:
        self._shift = shift

    async def decide(self, work: Work, positions: Sequence[Position], evaluator: Evaluator) -> set[str]:
        """Return the ids of the schedules that moved."""
        if not positions:
            return set()
        conn = work.conn
        now = await work.now()
        timelines, unread = await read_timelines(conn, positions, self._shift.versions, evaluator)
        calendars = await Calendars.named_by(conn, timelines.values())
        situations = await self._situations(work, positions, calendars, now)
        others, put_off = await _open_runs(conn, positions)

        missing = [p.trigger_id for p in positions if p.trigger_id not in timelines and p.trigger_id not in unread]
        faults = dict.fromkeys(missing, "its version or its tenant is missing")
        readable = [p for p in positions if p.trigger_id in timelines and p.trigger_id not in put_off]
        if not evaluator.in_order:
            # The smallest payloads go first, so that large ones can only ever delay each other.
            readable.sort(key=lambda position: _event_bytes(timelines[position.trigger_id]))
        plans: list[tuple[Position, Plan]] = []
        room, instants = _BYTES_A_BATCH, min(MOST_INSTANTS_A_PLAN, max(1, 2 * BATCH // len(positions)))
        for position in readable:
            timeline = timelines[position.trigger_id]
            size = _event_bytes(timeline)
            if size > room:
                continue
            open_now = others.get(position.trigger_id) or OpenRuns()
            limit = min(instants, room // (size or 1))
            planning = partial(_plan, work, position, timeline, open_now, situations, limit)
            try:
                evaluator.admit(position)
                await calendars.read(timeline, evaluator)
                plan = await evaluator.run(position.tenant_id, planning)
            except PutOff:
                continue
            if isinstance(plan, str):
                faults[position.trigger_id] = plan
            elif plan.moved:
                room -= size * len(plan.runs)
                plans.append((position, plan))

        if faults and await is_at_fault(work, self._shift.fitness, [p.trigger_id for p in positions], faults):
            faults.clear()
        await _skip_backfilled(conn, plans, now)
        payloads = await self._payloads(work, plans, timelines, faults)
        plans = [(position, plan) for position, plan in plans if position.trigger_id not in faults]
        await self._write(work, plans, timelines, payloads, now)
        if faults:
            await self._set_aside(work, [p for p in positions if p.trigger_id in faults], faults, now)
        return {position.trigger_id for position, _ in plans} | faults.keys()

    async def _situations(
        self, work: Work, positions: Sequence[Position], calendars: Calendars, now: datetime
    ) -> dict[str, Situation]:
        partitions = {position.tenant_id: position.partition_id for position in positions}
        tenants = await standings.load(work.conn, partitions)
        held = await switches.dispatch_held(work.conn)
        informed = await self._informed_partitions(work, set(partitions.values()), now)
        return {
            tenant_id: Situation(
                now,
                tenant,
                calendars.of(tenant_id),
                partitions[tenant_id] in informed,
                not held and not self._shift.outbox.is_full(tenant_id),
            )
            for tenant_id, tenant in tenants.items()
        }

    async def _informed_partitions(self, work: Work, partitions: set[int], now: datetime) -> set[int]:
        """Those that may catch up. After downtime, a suspension may still be waiting on `platform-events`."""
        if abs(now - self._shift.projections_awaited_since) >= PROJECTIONS_AWAITED:
            return partitions
        leased = self._shift.partitions
        new = {number for number in partitions if abs(now - leased.get(number, now)) < PROJECTIONS_AWAITED}
        if not new or not (times := await suspensions.projections_current_at(work.conn)):
            return partitions
        behind = {n for n in new if any(at is None or at < leased.get(n, NEVER) for at in times)}
        return partitions - behind

    async def _payloads(
        self,
        work: Work,
        plans: Sequence[tuple[Position, Plan]],
        timelines: Mapping[str, Timeline],
        faults: dict[str, str],
    ) -> dict[str, bytes]:
        """Those needed now, and the small ones of queued runs, so that a lost key shows at once."""
        needed = [
            run
            for _, plan in plans
            for run in plan.runs
            if run.state == "succeeded" or (run.state == "pending" and run.version.payload_bytes <= SMALL_PAYLOAD_BYTES)
        ]
        payloads = await self._shift.versions.payloads(work.conn, [run.version for run in needed])
        for run in (run for run in needed if run.version.version_id not in payloads):
            if run.version is timelines[run.version.trigger_id].current:
                faults[run.version.trigger_id] = "cannot decrypt its payload with DUECOURSE_SECRET_KEYS"
            elif not run.is_open:  # an edit has replaced the payload, so only this run is left to the dispatcher
                run.started_at = run.delivered_at = run.finished_at = None
                queue(run, blocked=False)
        return payloads

    async def _write(
        self,
        work: Work,
        plans: Sequence[tuple[Position, Plan]],
        timelines: Mapping[str, Timeline],
        payloads: Mapping[str, bytes],
        now: datetime,
    ) -> None:
        if replacing := [position.trigger_id for position, plan in plans if plan.replaces_open_runs]:
            await _replace_open_runs(work, replacing, now)
        runs = [run for _, plan in plans for run in plan.runs]
        await ledger.record_new(work, runs, payloads, now)
        await ledger.release_turns(work, replacing)
        observe_delays((run.due_at for run in runs if run.state == "succeeded" and not run.paced), now)
        gone = {p.trigger_id for p, _ in plans if timelines[p.trigger_id].deleted_at and p.dormant}
        await due.save(work.conn, [position for position, _ in plans if position.trigger_id not in gone])
        await due.delete(work.conn, gone)

    async def _set_aside(
        self, work: Work, positions: Sequence[Position], faults: Mapping[str, str], now: datetime
    ) -> None:
        for position in positions:
            self._shift.versions.forget(position.version_id)
            where = {"tenant_id": position.tenant_id, "schedule_id": position.trigger_id}
            log.error("pausing a schedule that cannot be decided", extra=where | {"error": faults[position.trigger_id]})
        await lifecycle.set_aside(work, faults, now)
        SET_ASIDE.inc(len(faults))


def _plan(
    work: Work,
    position: Position,
    timeline: Timeline,
    others: OpenRuns,
    situations: Mapping[str, Situation],
    limit: int,
) -> Plan | str:
    """Return the row's plan, or why it cannot be decided."""
    audited = len(work.audit_entries)
    try:
        situation = situations[position.tenant_id]
        # A deferred row's `next_instant` tells when its deferral ended, and ending that recomputes the row anyway.
        if stale := is_stale(position) and not position.deferred_after:
            retime(work, position, timeline, situation.now)
        plan = plan_tick(position, timeline, others, situation, limit)
    except PutOff:
        del work.audit_entries[audited:]
        raise
    except Exception as error:
        return first_line(error)
    plan.moved = plan.moved or stale
    return plan


async def _open_runs(conn: Connection, positions: Sequence[Position]) -> tuple[dict[str, OpenRuns], set[str]]:
    """Also gives the schedules left for a later batch, because counting many long backlogs would hold this one up."""
    counts = await open_runs.count(conn, [position.trigger_id for position in positions], _LONG_BACKLOG)
    long = [trigger_id for trigger_id, count in counts.items() if count.total == _LONG_BACKLOG]
    random.shuffle(long)
    if long:
        counted = long[:_LONG_BACKLOGS_A_BATCH]
        fresh = await open_runs.count(conn, counted)
        counts |= {trigger_id: fresh.get(trigger_id, OpenRuns()) for trigger_id in counted}
    return counts, set(long[_LONG_BACKLOGS_A_BATCH:])


async def _skip_backfilled(conn: Connection, plans: Sequence[tuple[Position, Plan]], now: datetime) -> None:
    """Records as missed the instants of a caught-up pause that a backfill ran during it, so that none runs twice."""
    caught_up = {
        run.key._replace(sequence=BACKFILLED): run
        for position, plan in plans
        if position.deferred_through
        for run in plan.runs
        if run.instant <= position.deferred_through and run.state in ("pending", "succeeded", "failed")
    }
    for key in await fires.existing(conn, list(caught_up)) if caught_up else ():
        run = caught_up[key]
        run.started_at, run.delivered_at, run.missed_through = None, None, run.instant
        run.end("skipped", "missed", now)


def _event_bytes(timeline: Timeline) -> int:
    """The most payload that one of its runs can put in the outbox."""
    size = 0
    for version in timeline.versions:
        if version.rules.action == "event" and version.payload_bytes > size:
            size = version.payload_bytes
    return size


async def _replace_open_runs(work: Work, trigger_ids: Sequence[str], now: datetime) -> None:
    runs = await ledger.with_versions(work.conn, await open_runs.lock_of_schedules(work.conn, trigger_ids))
    replaced = [run for run in runs if not is_spared(run)]
    for run in replaced:
        run.end("cancelled", "replaced", now)
    await ledger.settle(work, replaced, now)
