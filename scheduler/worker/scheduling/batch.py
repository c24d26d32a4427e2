"""Deciding one batch of locked due rows, in the caller's transaction."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from scheduler.decisions.delivery.admission import room_at_once
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.blocks import NO_BLOCKS
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.overlap import OpenRuns, is_spared
from scheduler.decisions.scheduling.planner import MAX_RUNS_PER_PLAN, Plan, plan_tick
from scheduler.decisions.scheduling.tick_context import TickContext
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, Timeline
from scheduler.ids import BACKFILLED
from scheduler.metrics import SET_ASIDE
from scheduler.operations import calendar_moves, lifecycle, run_writer
from scheduler.operations.transactions import Transaction
from scheduler.operations.tzdata_updates import retime
from scheduler.storage import blocks, due_index, fires, open_runs, outbox, service_switches, suspensions
from scheduler.storage.database import Connection
from scheduler.storage.tenants import blocked_by_platform, load_policies
from scheduler.worker.context import PROJECTIONS_AWAITED, WorkerContext
from scheduler.worker.scheduling.batch_inputs import BatchCalendars, read_timelines
from scheduler.worker.scheduling.evaluators import BATCH_S, Evaluator, Postponed
from scheduler.worker.scheduling.self_check import is_worker_at_fault
from scheduler.worker.scheduling.timing import Timing
from scheduler.worker.version_cache import SMALL_PAYLOAD_BYTES
from schemas.errors import first_line
from schemas.placement import partition_of

log = logging.getLogger(__name__)

BATCH = 1000
_NO_OPEN_RUNS = OpenRuns()
_BYTES_PER_BATCH = 6 * 1024 * 1024


class BatchDecider:
    def __init__(self, context: WorkerContext, timing: Timing) -> None:
        self._context = context
        self._timing = timing

    async def decide(self, tx: Transaction, due_rows: Sequence[DueRow], evaluator: Evaluator) -> set[str]:
        """Plan each row and write the plans. Return the ids of the schedules whose rows moved."""
        if not due_rows:
            return set()
        conn = tx.conn
        # Blocks are read on both sides of the clock, so that no run gets a time inside one that has just ended.
        blocked_before = await blocked_by_platform(conn, {row.tenant_id for row in due_rows})
        projections_at = await suspensions.projections_current_at(conn) if blocked_before else LONG_AGO
        present, now = await self._timing.begin(tx, due_rows)
        if present > now:  # too late to decide early
            return set()
        timelines, unread = await read_timelines(conn, due_rows, self._context.versions, evaluator)
        outdated, followed = await _follow_calendars(tx, due_rows, timelines, evaluator)
        calendars = await BatchCalendars.named_by(conn, due_rows, timelines)
        tick_contexts = await self._tick_contexts(tx, due_rows, calendars, now, projections_at)
        others, postponed = await self._timing.count_open_runs(conn, [row.trigger_id for row in due_rows])

        missing = [
            row.trigger_id for row in due_rows if row.trigger_id not in timelines and row.trigger_id not in unread
        ]
        unblocked = blocked_before - {name for name, each in tick_contexts.items() if each.tenant.blocked_reason}
        postponed |= outdated | {row.trigger_id for row in due_rows if row.tenant_id in unblocked}
        faults = dict.fromkeys(missing, "its version or its tenant is missing")
        readable = [row for row in due_rows if row.trigger_id in timelines and row.trigger_id not in postponed]
        if not evaluator.in_order:
            # The smallest payloads go first, so that large ones can only ever delay each other.
            readable.sort(key=lambda due_row: _event_bytes(timelines[due_row.trigger_id]))
        plans: list[Plan] = []
        room, instants = _BYTES_PER_BATCH, min(MAX_RUNS_PER_PLAN, max(1, 2 * BATCH // len(due_rows)))
        for due_row in readable:
            timeline = timelines[due_row.trigger_id]
            size = _event_bytes(timeline)
            if size > room:
                continue
            open_now = others.get(due_row.trigger_id, _NO_OPEN_RUNS)
            limit = min(instants, room // (size or 1))
            planning = partial(_plan, tx, due_row, timeline, open_now, tick_contexts, limit)
            try:
                evaluator.begin_row(due_row)
                await calendars.read(due_row, timeline, evaluator)
                plan = await evaluator.run(due_row.tenant_id, planning)
            except Postponed:
                continue
            if isinstance(plan, str):
                faults[due_row.trigger_id] = plan
            elif plan.due_row is not due_row:
                room -= size * len(plan.runs)
                plans.append(plan)

        if faults and await is_worker_at_fault(
            tx, self._context.capabilities, [row.trigger_id for row in due_rows], faults
        ):
            faults.clear()
        await _skip_backfilled(conn, plans, now)
        self._apply_rates([run for plan in plans for run in plan.runs], tick_contexts, present, now)
        payloads = await self._payloads(tx, plans, timelines, faults)
        plans = [plan for plan in plans if plan.due_row.trigger_id not in faults]
        await self._write(tx, plans, timelines, payloads, now)
        if faults:
            await self._pause_undecidable(tx, [row for row in due_rows if row.trigger_id in faults], faults, now)
        return {plan.due_row.trigger_id for plan in plans} | faults.keys() | followed

    def _apply_rates(
        self, runs: Sequence[Run], tick_contexts: Mapping[str, TickContext], present: datetime, now: datetime
    ) -> None:
        """Queue the delivered runs for which their tenant's rate has no room, and count the others against it."""
        delivered = defaultdict(list)
        for run in runs:
            if run.state == "succeeded":
                delivered[run.version.tenant_id].append(run)
        for tenant_id, own in delivered.items():
            if (per_s := tick_contexts[tenant_id].tenant.quota_dispatch_per_s) is None:
                continue
            rate, leased_at = self._context.rates[tenant_id], self._context.partitions.get(partition_of(tenant_id), now)
            if allowed := min(len(own), room_at_once(per_s, present, now, leased_at=leased_at, rate=rate)):
                self._timing.use_rate(rate, allowed, now)
            for run in own[allowed:]:
                run.undo_decision()
                run.enqueue()

    async def _tick_contexts(
        self,
        tx: Transaction,
        due_rows: Sequence[DueRow],
        calendars: BatchCalendars,
        now: datetime,
        projections_at: datetime,
    ) -> dict[str, TickContext]:
        partitions = {due_row.tenant_id: due_row.partition_id for due_row in due_rows}
        tenants = await load_policies(tx.conn, partitions)
        self._timing.note_policies(tenants)
        blocks_of = await blocks.load(tx.conn, _decided_through(due_rows), tenants)
        held = await service_switches.dispatch_held(tx.conn)
        may_catch_up = await self._partitions_that_may_catch_up(tx, set(partitions.values()), now)
        full = {tenant_id for tenant_id in tenants if self._context.outbox.is_full(tenant_id)}
        overflowing = await outbox.overflowing(tx.conn) if full else set()
        return {
            tenant_id: TickContext(
                now,
                tenant,
                calendars.of(tenant_id),
                partitions[tenant_id] in may_catch_up,
                not held and tenant_id not in full,
                tenant_id not in overflowing,
                applies_rate=True,
                projections_at=projections_at,
                blocks=blocks_of.get(tenant_id, NO_BLOCKS),
            )
            for tenant_id, tenant in tenants.items()
        }

    async def _partitions_that_may_catch_up(self, tx: Transaction, partitions: set[int], now: datetime) -> set[int]:
        """Return the partitions whose tenant data is current enough to run missed instants.

        After downtime, a tenant's suspension may still be unread on `platform-events`.
        """
        if abs(now - self._context.projections_awaited_since) >= PROJECTIONS_AWAITED:
            return partitions
        leased = self._context.partitions
        new = {number for number in partitions if abs(now - leased.get(number, now)) < PROJECTIONS_AWAITED}
        if not new:
            return partitions
        current_at = await suspensions.projections_current_at(tx.conn)
        behind = {number for number in new if current_at < leased.get(number, NEVER)}
        return partitions - behind

    async def _payloads(
        self,
        tx: Transaction,
        plans: Sequence[Plan],
        timelines: Mapping[str, Timeline],
        faults: dict[str, str],
    ) -> dict[str, bytes]:
        """Return the payloads of delivered runs, and the small ones of queued runs, so that a lost key shows at once.

        A schedule whose current payload cannot be decrypted is added to `faults`.
        """
        needed = [
            run
            for plan in plans
            for run in plan.runs
            if run.state == "succeeded" or (run.state == "pending" and run.version.payload_bytes <= SMALL_PAYLOAD_BYTES)
        ]
        payloads = await self._context.versions.payloads(tx.conn, [run.version for run in needed])
        for run in (run for run in needed if run.version.version_id not in payloads):
            if run.version is timelines[run.version.trigger_id].current:
                faults[run.version.trigger_id] = "cannot decrypt its payload with DUECOURSE_SECRET_KEYS"
            elif not run.is_open:  # an edit has replaced the payload, so only this run is left to the dispatcher
                run.undo_decision()
                run.enqueue()
        return payloads

    async def _write(
        self,
        tx: Transaction,
        plans: Sequence[Plan],
        timelines: Mapping[str, Timeline],
        payloads: Mapping[str, bytes],
        now: datetime,
    ) -> None:
        if replacing := [plan.due_row.trigger_id for plan in plans if plan.replaces_open_runs]:
            await _replace_open_runs(tx, replacing, now)
        runs = [run for plan in plans for run in plan.runs]
        await run_writer.record_new(tx, runs, payloads, now)
        await run_writer.release_turns(tx, replacing)
        self._timing.note_delivered([run for run in runs if run.state == "succeeded"], now)
        moved = [plan.due_row for plan in plans]
        gone = {row.trigger_id for row in moved if timelines[row.trigger_id].deleted_at and row.dormant}
        await due_index.save(tx.conn, [row for row in moved if row.trigger_id not in gone])
        await due_index.delete(tx.conn, gone)

    async def _pause_undecidable(
        self, tx: Transaction, due_rows: Sequence[DueRow], faults: Mapping[str, str], now: datetime
    ) -> None:
        for due_row in due_rows:
            self._context.versions.forget(due_row.version_id)
            where = {"tenant_id": due_row.tenant_id, "schedule_id": due_row.trigger_id}
            log.error("pausing a schedule that cannot be decided", extra=where | {"error": faults[due_row.trigger_id]})
        await lifecycle.pause_undecidable(tx, faults, now)
        SET_ASIDE.inc(len(faults))


def _decided_through(due_rows: Sequence[DueRow]) -> dict[str, datetime]:
    """Return, by tenant, the time up to which all of its rows are decided."""
    through: dict[str, datetime] = {}
    for row in due_rows:
        through[row.tenant_id] = min(row.decided_through, through.get(row.tenant_id, NEVER))
    return through


def _plan(
    tx: Transaction,
    due_row: DueRow,
    timeline: Timeline,
    others: OpenRuns,
    tick_contexts: Mapping[str, TickContext],
    limit: int,
) -> Plan | str:
    """Return the row's plan, or why it cannot be decided."""
    audited = len(tx.audit_entries)
    try:
        tick_context = tick_contexts[due_row.tenant_id]
        # A deferred row's `next_instant` need not be an instant, and ending its deferral recomputes the row anyway.
        if due_row.is_stale and not due_row.deferred_after:
            due_row = retime(tx, due_row, timeline, tick_context.now)
        return plan_tick(due_row, timeline, others, tick_context, limit)
    except Postponed:
        del tx.audit_entries[audited:]
        raise
    except Exception as error:
        return first_line(error)


async def _follow_calendars(
    tx: Transaction, due_rows: Sequence[DueRow], timelines: Mapping[str, Timeline], evaluator: Evaluator
) -> tuple[set[str], set[str]]:
    """Return the ids of the schedules that have yet to follow an edit of a calendar, and of those that now did.

    All of them are left for a later batch, which reads their new placements.
    """
    outdated = {
        trigger_id
        for trigger_id, timeline in timelines.items()
        if timeline.placements and (placement := timeline.current_placement) and placement.outdated
    }
    pacer = None
    for due_row in (each for each in due_rows if each.trigger_id in outdated) if outdated else ():
        with suppress(Postponed):
            pacer = evaluator.pacer_for(due_row)
    return outdated, await calendar_moves.move(tx, outdated, pacer, BATCH_S) if pacer else set()


async def _skip_backfilled(conn: Connection, plans: Sequence[Plan], now: datetime) -> None:
    """Record as missed the instants of a caught-up pause that a backfill ran during it, so that none runs twice."""
    caught_up = {
        run.key._replace(sequence=BACKFILLED): run
        for plan in plans
        if (deferred_through := plan.due_row.deferred_through)
        for run in plan.runs
        if run.instant <= deferred_through and run.state in ("pending", "succeeded", "failed")
    }
    for key in await fires.existing(conn, list(caught_up)) if caught_up else ():
        run = caught_up[key]
        run.undo_decision()
        run.skip("missed", now, missed_through=run.instant, may_alert=False)


def _event_bytes(timeline: Timeline) -> int:
    """Return the size of the largest payload that one of the schedule's runs can put in the outbox."""
    size = 0
    for version in timeline.versions:
        if version.spec.action == "event" and version.payload_bytes > size:
            size = version.payload_bytes
    return size


async def _replace_open_runs(tx: Transaction, trigger_ids: Sequence[str], now: datetime) -> None:
    runs = await run_writer.with_versions(tx.conn, await open_runs.lock_of_schedules(tx.conn, trigger_ids))
    replaced = [run for run in runs if not is_spared(run)]
    for run in replaced:
        run.replace(now)
    await run_writer.save_transitions(tx, replaced, now, run_writer.failures_of(replaced))
