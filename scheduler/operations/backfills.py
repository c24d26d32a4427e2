"""Backfills: running, a few at a time, the instants of a past range that never ran."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.backfill import Candidates, moved_before_creation, not_placed_again, plan_backfill
from scheduler.decisions.scheduling.occurrences import Occurrence, is_occurrence, occurrences
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.tick_context import TickContext
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Timeline
from scheduler.decisions.spec import Version
from scheduler.ids import new_id
from scheduler.operations import calendar_moves, lifecycle, run_writer, self_deletion
from scheduler.operations.runs import check_in_history
from scheduler.operations.transactions import Resources, TenantTransaction, Transaction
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
ESTIMATED_INSTANTS = 100_000
_SAMPLE_SIZE = 100
_MANUAL_RUNS_CHECKED = 1000
_INSTANTS_PER_STEP = 200
_VERSIONS_PER_STEP = 4

PayloadSource = Callable[[Connection, Collection[Version]], Awaitable[Mapping[str, bytes]]]


class Estimate(NamedTuple):
    would_run: int
    already_ran: int
    truncated: bool
    sample: list[datetime]


async def _candidates(
    conn: Connection, timeline: Timeline, after: datetime, through: datetime, limit: int
) -> Candidates:
    """Return the first `limit` occurrences of a range, with what history says of them."""
    tenant_id, trigger_id = timeline.current.tenant_id, timeline.current.trigger_id
    spans = [span for span in timeline.backfill_spans() if after < span.through and span.after < through]
    names = {name for span in spans if not span.version.spec.moves for name in span.version.spec.calendars}
    calendars = await calendars_of(conn, tenant_id, names, after)
    found = await pacer_for(conn, tenant_id).run(
        lambda: list(islice(occurrences(spans, after, through, calendars), limit))
    )
    if not found:
        return Candidates([], set(), {})
    ran, unstarted = await fires.instants_on_record(conn, tenant_id, trigger_id, found[0].instant, found[-1].instant)
    return Candidates(found, ran | await _run_at_another_time(conn, trigger_id, found), unstarted)


async def _run_at_another_time(conn: Connection, trigger_id: str, found: Sequence[Occurrence]) -> set[datetime]:
    """Return the instants from before the schedule's creation whose runs an edit has moved to after it."""
    if not any(each.moved_from and each.instant < each.moved_from for each in found):
        return set()
    trigger = (await triggers.by_ids(conn, [trigger_id]))[trigger_id]
    pacer = pacer_for(conn, trigger.tenant_id)
    left = moved = await pacer.run(partial(moved_before_creation, found, trigger.created_at))
    if moved:
        last = max(originals[-1] for originals in moved.values())  # No edit gives a past original a run.
        async for part, _ in TimelineParts(conn, trigger).between(trigger.created_at, last):
            left = await pacer.run(partial(not_placed_again, left, part.backfill_spans()))
    return moved.keys() - left.keys()


def check_range(resources: Resources, first: datetime, last: datetime, now: datetime) -> None:
    if last < first:
        raise InvalidInput("to", "is before from: the range is reversed")
    check_in_history(resources, "from", first, now)
    check_in_history(resources, "to", last, now)


async def _decided_through(conn: Connection, trigger_id: str) -> datetime:
    return (await due_index.read(conn, [trigger_id]))[trigger_id].decided_through


async def estimate(
    conn: Connection, resources: Resources, tenant_id: str, name: str, first: datetime, last: datetime
) -> Estimate:
    trigger = await lifecycle.named(conn, tenant_id, name)
    check_range(resources, first, last, await resources.clock.now(conn))
    through = min(last, await _decided_through(conn, trigger.trigger_id))
    left, would_run, already_ran = ESTIMATED_INSTANTS, 0, 0
    sample: list[datetime] = []
    async for part, begins_after in TimelineParts(conn, trigger).between(first - ONE_MICROSECOND, through):
        after = begins_after
        while (page := await _candidates(conn, part, after, through, min(left, 1000))).occurrences:
            wanted = [each.instant for each in page.occurrences if page.should_run(each)]
            would_run += len(wanted)
            already_ran += sum(each.instant in page.ran for each in page.occurrences)
            sample = (sample + wanted)[:_SAMPLE_SIZE]
            after, left = page.occurrences[-1].instant, left - len(page.occurrences)
        if any(occurrences(part.backfill_spans(), after, through)):
            return Estimate(would_run, already_ran, True, sample)
    return Estimate(would_run, already_ran, False, sample)


async def warnings_for(
    conn: Connection, resources: Resources, tenant_id: str, name: str, first: datetime, last: datetime
) -> list[str]:
    """Return what a backfill of this range would run that its owner may not mean it to."""
    trigger = await lifecycle.named(conn, tenant_id, name)
    trigger_id, warnings = trigger.trigger_id, []
    timeline = TimelineParts(conn, trigger)
    began = (await timeline.version_at(first)).effective_at
    by_hand = await fires.instants_run_by_hand(conn, tenant_id, trigger_id, first, last, _MANUAL_RUNS_CHECKED)
    earliest, repeated = None, list[datetime]()
    async for part, after in timeline.between(first - ONE_MICROSECOND, last):
        spans = part.backfill_spans()
        earliest = earliest or next(occurrences(spans, after, min(last, began)), None)
        repeated += [instant for instant in by_hand if instant > after and is_occurrence(spans, instant)]
    if earliest:
        warnings.append(
            f"the range reaches back before the schedule was created at {format_instant(trigger.created_at)}: "
            f"its instants from {format_instant(earliest.instant)} on run too, under version 1"
        )
    if repeated:
        more = f" and {len(repeated) - 3:,} more" if len(repeated) > 3 else ""
        named = ", ".join(map(format_instant, repeated[:3])) + more
        warnings.append(f"the backfill repeats what was run by hand, under a new id: {named}")
    if repeats := await _possible_repeats(conn, resources, tenant_id, name, first, last):
        warnings.append(repeats)
    return warnings


async def _possible_repeats(
    conn: Connection, resources: Resources, tenant_id: str, name: str, first: datetime, last: datetime
) -> str | None:
    """Return a sentence about the range's instants that may have run although a restore left no record of it."""
    lost = await service_switches.lost_period(conn)
    if lost is None or (first := max(first, lost.after or first)) > (last := min(last, lost.through)):
        return None
    found = await estimate(conn, resources, tenant_id, name, first, last)
    trigger = await lifecycle.named(conn, tenant_id, name)
    if not (found.would_run or found.truncated or await _decided_through(conn, trigger.trigger_id) < last):
        return None
    return (
        f"the database was restored from a backup, so instants from {format_instant(first)} through "
        f"{format_instant(last)} may have run without a record, and a backfill would repeat them under new ids"
    )


async def start(
    tx: TenantTransaction, name: str, first: datetime, last: datetime, *, allow_repeats: bool = False
) -> Backfill:
    trigger, due_row, _ = await calendar_moves.lock_up_to_date(tx, name)
    now = await tx.now()
    check_range(tx.resources, first, last, now)
    tx.refuse_if_blocked("start a backfill")
    if await backfills.count_running(tx.conn, tx.tenant_id) >= MAX_RUNNING:
        raise Conflict(f"the tenant already has {MAX_RUNNING} backfills running", cause="too_many_backfills")
    if not allow_repeats and (
        repeats := await _possible_repeats(tx.conn, tx.resources, tx.tenant_id, name, first, last)
    ):
        raise Conflict(f"{repeats}; choose another range, or set allow_repeats", cause="may_have_run")
    backfill = Backfill(
        backfill_id=new_id(),
        tenant_id=tx.tenant_id,
        trigger_id=trigger.trigger_id,
        partition_id=due_row.partition_id,
        from_instant=first,
        to_instant=last,
        done_through=first - ONE_MICROSECOND,
        created_at=now,
        created_by=tx.actor,
        stepped_at=now,
    )
    await backfills.insert(tx.conn, backfill)
    detail = {"backfill_id": backfill.backfill_id, "from": first, "to": last}
    tx.audit("backfill.start", now, name, trigger_id=trigger.trigger_id, detail=detail)
    tx.wakeups.loops.add("backfill")
    return backfill


async def cancel(tx: TenantTransaction, name: str, backfill_id: str) -> Backfill:
    """Stop a backfill from creating runs. The few that already wait still go out."""
    trigger = (await lifecycle.lock_named(tx, name)).trigger
    backfill = await backfills.get(tx.conn, trigger.trigger_id, backfill_id)
    if backfill is None:
        raise NotFound(f"schedule {name} has no backfill with that id")
    if backfill.state == "running":
        backfill.state, backfill.finished_at = "cancelled", await tx.now()
        await backfills.save(tx.conn, backfill)
        detail = {"backfill_id": backfill_id}
        tx.audit("backfill.cancel", backfill.finished_at, name, trigger_id=trigger.trigger_id, detail=detail)
    return backfill


async def step(tx: Transaction, known: Backfill, payloads_of: PayloadSource, *, may_deliver: bool) -> bool:
    """Take one backfill a little further, and return whether it moved."""
    conn, trigger_id = tx.conn, known.trigger_id
    due_row = (await due_index.lock(conn, [trigger_id], wait=False)).get(trigger_id)
    backfill = await backfills.get(conn, trigger_id, known.backfill_id)
    if due_row is None or backfill is None or backfill.state != "running":
        return False
    now = backfill.stepped_at = await tx.now()
    began_at = backfill.done_through = max(backfill.done_through, now - tx.resources.history)
    tenant = (await load_policies(conn, [backfill.tenant_id]))[backfill.tenant_id]
    if not tenant.blocked_reason and tenant.catchup_rate_pct:
        through = min(backfill.to_instant, due_row.decided_through)  # the tick decides its instants first
        try:
            runs, done_through, already_ran = await _plan_step(
                conn, backfill, through, TickContext(now, tenant, may_deliver=may_deliver)
            )
            payloads = await payloads_of(conn, [run.version for run in runs if not run.is_open])
            if any(run.version.version_id not in payloads for run in runs if not run.is_open):
                raise InvalidInput("payload", "cannot be decrypted")
        except DuecourseError:
            pass  # it waits until the schedule can be read
        else:
            backfill.done_through = done_through
            backfill.already_ran += already_ran
            reopened = [run for run in runs if run.redrives]
            await run_writer.reopen(tx, reopened)
            new = await run_writer.record_new(tx, [run for run in runs if not run.redrives], payloads, now)
            backfill.runs_created += new + len(reopened)
            if backfill.done_through >= backfill.to_instant:
                backfill.state, backfill.finished_at = "done", now
            await self_deletion.reconsider(conn, runs)
    await backfills.save(conn, backfill)
    return backfill.done_through > began_at


async def _plan_step(
    conn: Connection, backfill: Backfill, through: datetime, context: TickContext
) -> tuple[list[Run], datetime, int]:
    """Return the next runs, how far they take the backfill, and how many instants on the way had run already."""
    trigger_id, after = backfill.trigger_id, backfill.done_through
    timeline, valid_through = await triggers.timeline_part(conn, trigger_id, after, _VERSIONS_PER_STEP)
    through = min(through, valid_through)
    others = (await open_runs.count(conn, [trigger_id])).get(trigger_id, OpenRuns())
    page = await _candidates(conn, timeline, after, through, _INSTANTS_PER_STEP)
    runs, handled = plan_backfill(page, timeline.current.spec, others, context)
    if len(handled) == len(page.occurrences) < _INSTANTS_PER_STEP:
        done_through = max(after, through)
    else:
        done_through = handled[-1].instant if handled else after
    return runs, done_through, sum(each.instant in page.ran for each in handled)
