"""Backfills: running, a few at a time, the instants of a past range that never ran."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.planner import TickContext, deliver_or_enqueue, excluding_calendar
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Due, Timeline, walk
from scheduler.decisions.spec import Version
from scheduler.ids import BACKFILLED, new_id
from scheduler.operations import lifecycle, run_writer, self_deletion
from scheduler.operations.runs import check_in_history
from scheduler.operations.transactions import Resources, TenantTransaction, Transaction
from scheduler.recurrence import Calendar
from scheduler.storage import (
    backfills,
    due_index,
    fires,
    open_runs,
    service_switches,
    triggers,
)
from scheduler.storage.backfills import Backfill
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.parsed_calendars import calendars_of
from scheduler.storage.tenants import load_policies
from scheduler.storage.timeline_parts import TimelineParts
from schemas.errors import Conflict, DuecourseError, InvalidInput, NotFound
from schemas.times import format_instant

MAX_RUNNING = 100  # for one tenant
PACED_WAITING = 20  # it adds runs only while fewer of the schedule's runs wait
ESTIMATED_INSTANTS = 100_000
_MANUAL_RUNS_CHECKED = 1000
_INSTANTS_A_STEP = 200
_VERSIONS_A_STEP = 4
_BYTES_A_STEP = 2 * 1024 * 1024

PayloadSource = Callable[[Connection, Collection[Version]], Awaitable[Mapping[str, bytes]]]


class Estimate(NamedTuple):
    would_run: int
    already_ran: int
    truncated: bool
    sample: list[datetime]


class _Stretch(NamedTuple):
    """Some instants in a row, and what is known of them."""

    instants: list[Due]
    ran: set[datetime]
    unstarted: Mapping[datetime, int]  # backfilled before, but skipped or cancelled
    calendars: Mapping[str, Calendar]

    def is_hole(self, each: Due) -> bool:
        spec = each.version.spec
        return each.instant not in self.ran and not (
            spec.calendars and excluding_calendar(spec, self.calendars, each.instant)
        )


async def _stretch(conn: Connection, timeline: Timeline, after: datetime, through: datetime, limit: int) -> _Stretch:
    tenant_id, trigger_id = timeline.current.tenant_id, timeline.current.trigger_id
    walking = islice(walk(timeline.backfill_spans(), after, through), limit)
    instants = await pacer_for(conn, tenant_id).run(lambda: list(walking))
    if not instants:
        return _Stretch([], set(), {}, {})
    known = await fires.instants_on_record(conn, tenant_id, trigger_id, instants[0].instant, instants[-1].instant)
    names = {name for each in instants for name in each.version.spec.calendars}
    return _Stretch(instants, *known, await calendars_of(conn, tenant_id, names))


def _check_range(resources: Resources, first: datetime, last: datetime, now: datetime) -> None:
    if last < first:
        raise InvalidInput("to", "is before from: the range is reversed")
    check_in_history(resources, "from", first, now)
    check_in_history(resources, "to", last, now)


async def estimate(
    conn: Connection, resources: Resources, tenant_id: str, name: str, first: datetime, last: datetime
) -> Estimate:
    trigger = await lifecycle.named(conn, tenant_id, name)
    _check_range(resources, first, last, await resources.clock.now(conn))
    through = min(last, (await due_index.read(conn, [trigger.trigger_id]))[trigger.trigger_id].decided_through)
    left, would_run, already_ran = ESTIMATED_INSTANTS, 0, 0
    sample: list[datetime] = []
    async for part, begins_after in TimelineParts(conn, trigger).between(first - ONE_MICROSECOND, through):
        after = begins_after
        while (stretch := await _stretch(conn, part, after, through, min(left, 1000))).instants:
            holes = [each.instant for each in stretch.instants if stretch.is_hole(each)]
            would_run += len(holes)
            already_ran += sum(each.instant in stretch.ran for each in stretch.instants)
            sample = (sample + holes)[:100]
            after, left = stretch.instants[-1].instant, left - len(stretch.instants)
        if any(walk(part.backfill_spans(), after, through)):
            return Estimate(would_run, already_ran, True, sample)
    return Estimate(would_run, already_ran, False, sample)


async def warnings_for(conn: Connection, tenant_id: str, name: str, first: datetime, last: datetime) -> list[str]:
    """Return what a backfill of this range would run that its owner may not mean it to."""
    trigger = await lifecycle.named(conn, tenant_id, name)
    trigger_id, warnings = trigger.trigger_id, []
    timeline = TimelineParts(conn, trigger)
    began = (await timeline.version_at(first)).effective_at
    by_hand = await fires.instants_run_by_hand(conn, tenant_id, trigger_id, first, last, _MANUAL_RUNS_CHECKED)
    earliest, repeated = None, list[datetime]()
    async for part, after in timeline.between(first - ONE_MICROSECOND, last):
        spans = part.backfill_spans()
        earliest = earliest or next(walk(spans, after, min(last, began)), None)
        repeated += [
            instant for instant in by_hand if instant > after and any(walk(spans, instant - ONE_MICROSECOND, instant))
        ]
    if earliest:
        warnings.append(
            f"the range reaches back before the schedule was created at {format_instant(trigger.created_at)}: "
            f"its instants from {format_instant(earliest.instant)} on run too, under version 1"
        )
    if repeated:
        more = f" and {len(repeated) - 3:,} more" if len(repeated) > 3 else ""
        named = ", ".join(map(format_instant, repeated[:3])) + more
        warnings.append(f"the backfill repeats what was run by hand, under a new id: {named}")
    restored = await service_switches.restored_through(conn)
    if restored and first <= restored:
        warnings.append(
            f"the database was restored from a backup: an instant up to {format_instant(restored)} that has no record, "
            "or is skipped or cancelled, may have run before that, and a backfill repeats it under a new id"
        )
    return warnings


async def start(tx: TenantTransaction, name: str, first: datetime, last: datetime) -> str:
    trigger, due_row, _ = await lifecycle.lock_named(tx, name)
    now = await tx.now()
    _check_range(tx.resources, first, last, now)
    tx.refuse_if_blocked("start a backfill")
    if await backfills.count_running(tx.conn, tx.tenant_id) >= MAX_RUNNING:
        raise Conflict(f"the tenant already has {MAX_RUNNING} backfills running", cause="too_many_backfills")
    ids = (new_id(), tx.tenant_id, trigger.trigger_id, due_row.partition_id)
    backfill = Backfill(
        *ids, first, last, done_through=first - ONE_MICROSECOND, created_at=now, created_by=tx.actor, stepped_at=now
    )
    await backfills.insert(tx.conn, backfill)
    detail = {"backfill_id": backfill.backfill_id, "from": first, "to": last}
    tx.audit("backfill.start", now, name, trigger_id=trigger.trigger_id, detail=detail)
    tx.wakeups.loops.add("backfill")
    return backfill.backfill_id


async def cancel(tx: TenantTransaction, name: str, backfill_id: str) -> None:
    """It creates no more runs. The few that already wait still go out."""
    trigger = (await lifecycle.lock_named(tx, name)).trigger
    backfill = await backfills.get(tx.conn, trigger.trigger_id, backfill_id)
    if backfill is None:
        raise NotFound(f"schedule {name} has no backfill with that id")
    if backfill.state == "running":
        backfill.state, backfill.finished_at = "cancelled", await tx.now()
        await backfills.save(tx.conn, backfill)
        detail = {"backfill_id": backfill_id}
        tx.audit("backfill.cancel", backfill.finished_at, name, trigger_id=trigger.trigger_id, detail=detail)


async def step(tx: Transaction, known: Backfill, payloads_of: PayloadSource, *, may_deliver: bool) -> bool:
    """Takes one backfill a little further, and tells whether it moved."""
    conn, trigger_id = tx.conn, known.trigger_id
    due_row = (await due_index.lock(conn, [trigger_id], wait=False)).get(trigger_id)
    backfill = await backfills.get(conn, trigger_id, known.backfill_id)
    if due_row is None or backfill is None or backfill.state != "running":
        return False
    now = backfill.stepped_at = await tx.now()
    began_at = backfill.done_through = max(backfill.done_through, now - tx.resources.history)
    tenant = (await load_policies(conn, [backfill.tenant_id]))[backfill.tenant_id]
    already_ran = backfill.already_ran
    if not tenant.blocked_reason and tenant.catchup_rate_pct:
        through = min(backfill.to_instant, due_row.decided_through)  # the tick decides its instants first
        try:
            runs = await _next_runs(conn, backfill, through, TickContext(now, tenant, may_deliver=may_deliver))
            payloads = await payloads_of(conn, [run.version for run in runs if not run.is_open])
            if any(run.version.version_id not in payloads for run in runs if not run.is_open):
                raise InvalidInput("payload", "cannot be decrypted")
        except DuecourseError:
            backfill.done_through, backfill.already_ran = began_at, already_ran  # it waits until it can be read
        else:
            reopened = [run for run in runs if run.redrives]
            await run_writer.reopen(tx, reopened)
            new = await run_writer.record_new(tx, [run for run in runs if not run.redrives], payloads, now)
            backfill.runs_created += new + len(reopened)
            if backfill.done_through >= backfill.to_instant:
                backfill.state, backfill.finished_at = "done", now
            await self_deletion.reconsider(conn, runs)
    await backfills.save(conn, backfill)
    return backfill.done_through > began_at


async def _next_runs(conn: Connection, backfill: Backfill, through: datetime, tick_context: TickContext) -> list[Run]:
    trigger_id = backfill.trigger_id
    timeline, true_through = await triggers.timeline_part(conn, trigger_id, backfill.done_through, _VERSIONS_A_STEP)
    through = min(through, true_through)
    others = (await open_runs.count(conn, [trigger_id])).get(trigger_id, OpenRuns())
    stretch = await _stretch(conn, timeline, backfill.done_through, through, _INSTANTS_A_STEP)
    runs: list[Run] = []
    size = 0
    for each in stretch.instants:
        version = each.version
        if stretch.is_hole(each):
            # Under an overlap policy it waits outside the queue, so that an on-time run never queues behind many.
            takes_turns = {version.spec.overlap_policy, timeline.current.spec.overlap_policy} != {"allow"}
            if (takes_turns and others.total) or others.waiting >= PACED_WAITING or size > _BYTES_A_STEP:
                return runs
            redrives = stretch.unstarted.get(each.instant, -1) + 1
            offset_s = version.spec.offset_s(each.instant)
            run = Run(version, each.instant, BACKFILLED, offset_s, tick_context.now, redrives=redrives, paced=True)
            if redrives:
                run.enqueue()
                others.add(run)
            else:
                deliver_or_enqueue(run, others, tick_context)
            runs.append(run)
            size += version.payload_bytes
        backfill.already_ran += each.instant in stretch.ran
        backfill.done_through = each.instant
    if len(stretch.instants) < _INSTANTS_A_STEP:
        backfill.done_through = max(backfill.done_through, through)
    return runs
