"""Proving that every instant that was due has exactly one record."""

import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.installation.clock_steps import SMALLEST_STEP
from scheduler.decisions.scheduling.calendar_check import COMMITS_WITHIN
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.schedule_check import CheckStart, ScheduleCheck
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.decisions.scheduling.verifier import Discrepancy, InstantRecord
from scheduler.ids import FIRST_ID, LAST_ID, id_range_of_tenant
from scheduler.operations.transactions import Resources, existing_tenant
from scheduler.storage import clock_repair, due_index, instant_records, leases, parsed_calendars, triggers
from scheduler.storage.database import Connection
from scheduler.storage.tenants import load_policies
from scheduler.storage.triggers import Trigger

# A page of schedules is read from one snapshot, which delays vacuum. So its size follows the time that it takes.
_SMALLEST_PAGE = 200
_LARGEST_PAGE = 5000
_PAGE_S = 4
_RECORDS_PER_REPORT = 10_000
_NO_TENANT = "(service)"
_IN_THE_FUTURE = "which is in the future; a running worker repairs that"


class Finding(NamedTuple):
    tenant_id: str
    schedule: str
    discrepancy: Discrepancy


@dataclass
class VerifyCounts:
    since: datetime | None = None
    schedules: int = 0
    records: int = 0
    overdue: int = 0  # schedules with instants that the tick has yet to decide, which is no discrepancy


async def verify(
    resources: Resources,
    tenant_id: str | None,
    since: datetime | None,
    counts: VerifyCounts,
    on_progress: Callable[[int], None] = lambda _total: None,
) -> AsyncIterator[Finding]:
    """Yield the discrepancies. Each schedule is read from one snapshot, so it is safe beside a running service.

    `on_progress` is called as the counts grow, with the number of schedules that there were at the start.
    """
    async with resources.database.connection() as conn:
        if tenant_id:
            await existing_tenant(conn, tenant_id)
        oldest = await resources.clock.now(conn) - resources.history
        total = await instant_records.count_schedules(conn, tenant_id)
    counts.since = since = max(since or oldest, oldest)
    last_id, end_id = id_range_of_tenant(tenant_id) if tenant_id else (FIRST_ID, LAST_ID)
    size = _SMALLEST_PAGE
    while True:
        began = time.monotonic()
        async with resources.database.transaction() as conn:
            await instant_records.use_one_snapshot(conn)
            if not (page := await triggers.page(conn, last_id, end_id, tenant_id, size)):
                break
            now = await resources.clock.now(conn)
            checks = await _begin_checks(conn, page, since, now, counts)
            await _check_records(conn, checks, since, counts, lambda: on_progress(total))
            findings = await _finish_checks(conn, checks, now)
        for finding in findings:
            yield finding
        counts.schedules += len(checks)
        on_progress(total)
        last_id = page[-1].trigger_id
        size = max(_SMALLEST_PAGE, min(_LARGEST_PAGE, 4 * size, int(size * _PAGE_S / (time.monotonic() - began))))
    async with resources.database.connection() as conn:
        for owner, trigger_id, first, last in await instant_records.orphans(conn, tenant_id, since):
            yield Finding(owner, trigger_id, Discrepancy("stray", first, last, "there is no such schedule"))


async def _begin_checks(
    conn: Connection, page: list[Trigger], since: datetime, now: datetime, counts: VerifyCounts
) -> dict[Trigger, ScheduleCheck]:
    tenants = await load_policies(conn, {trigger.tenant_id for trigger in page})
    page = [trigger for trigger in page if not tenants[trigger.tenant_id].deleted]
    ids = [trigger.trigger_id for trigger in page]
    due_rows = await due_index.read(conn, ids)
    counts.overdue += sum(due_row.next_instant <= now for due_row in due_rows.values())
    timelines = await triggers.timelines(conn, ids, since)
    specs = [(version.tenant_id, version.spec) for timeline in timelines.values() for version in timeline.versions]
    named = {(tenant_id, name) for tenant_id, spec in specs if not spec.moves for name in spec.calendars}
    calendars = await parsed_calendars.histories(conn, named, since - COMMITS_WITHIN)

    older = [t for t in page if t.trigger_id in timelines and timelines[t.trigger_id].versions[0].effective_at < since]
    limited = [t for t in older if any(version.spec.max_runs for version in timelines[t.trigger_id].versions)]
    earlier = await instant_records.last_of_each(conn, older, since - ONE_MICROSECOND)
    counted = {
        t.trigger_id: due_rows[t.trigger_id].runs_counted if t.trigger_id in due_rows else 2**31 for t in limited
    }
    counted |= await instant_records.runs_counted_of_each(conn, limited, since - ONE_MICROSECOND)

    return {
        trigger: ScheduleCheck(
            timelines.get(trigger_id),
            calendars.get(trigger.tenant_id, {}),
            due_rows.get(trigger_id),
            CheckStart(since, earlier.get(trigger_id), counted.get(trigger_id, 0)),
            now,
        )
        for trigger_id, trigger in zip(ids, page, strict=True)
    }


async def _check_records(
    conn: Connection,
    checks: dict[Trigger, ScheduleCheck],
    since: datetime,
    counts: VerifyCounts,
    on_progress: Callable[[], None],
) -> None:
    by_id = {trigger.trigger_id: check for trigger, check in checks.items()}

    def visit(trigger_id: str, ran_on_time: bool | None, record: InstantRecord) -> None:
        if check := by_id.get(trigger_id):
            check.check(record, ran_on_time)
            counts.records += 1
            if not counts.records % _RECORDS_PER_REPORT:
                on_progress()

    await instant_records.scan(conn, list(checks), since, visit)


async def _finish_checks(conn: Connection, checks: dict[Trigger, ScheduleCheck], now: datetime) -> list[Finding]:
    findings = []
    for trigger, check in checks.items():
        found = check.finish(deleted=trigger.state == "deleted")
        if check.due_row:
            found = await _allow_for_clock(conn, check.due_row, found, now)
        findings += [Finding(trigger.tenant_id, trigger.name, each) for each in found]
    return findings


async def _allow_for_clock(
    conn: Connection, due_row: DueRow, found: list[Discrepancy], now: datetime
) -> list[Discrepancy]:
    """Allow for a clock that was ahead: report only a due row that is still in the future, and no run sent early."""
    if (position := due_row.change_time(now)) > now + SMALLEST_STEP:
        return [Discrepancy("stray", position, position, f"the schedule's position is at this time, {_IN_THE_FUTURE}")]
    if not found:
        return found
    early = await clock_repair.instants_decided_after(conn, due_row.tenant_id, due_row.trigger_id, now)
    return [each for each in found if each.kind != "stray" or each.first not in early]


async def verify_leases(conn: Connection) -> list[Finding]:
    """Return a finding for each lease that was granted while the clock was ahead."""
    discrepancy = Discrepancy("stray", None, None, f"its lease was granted at a time {_IN_THE_FUTURE}")
    return [Finding(_NO_TENANT, f"partition {number}", discrepancy) for number in await leases.from_the_future(conn)]
