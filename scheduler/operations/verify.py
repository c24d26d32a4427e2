"""Proving that every instant that was due has exactly one record."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.position import Position
from scheduler.decisions.reckoning import Fault, Reckoning
from scheduler.decisions.timeline import TICK, Timeline, walk
from scheduler.ids import FIRST_ID, LAST_ID, id_range_of_tenant
from scheduler.operations.context import Resources, existing_tenant
from scheduler.operations.verify_clock import allow_for_clock
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import due, records, standings, triggers
from scheduler.storage.database import Connection
from scheduler.storage.triggers import Trigger
from schemas.errors import DuecourseError

_SCHEDULES_A_SNAPSHOT = 200
_RECORDS_A_PAGE = 5000


class Finding(NamedTuple):
    tenant_id: str
    schedule: str
    fault: Fault


@dataclass
class Tally:
    since: datetime | None = None
    schedules: int = 0
    records: int = 0
    overdue: int = 0  # schedules with instants that the tick has yet to decide, which is no fault


async def verify(
    resources: Resources, tenant_id: str | None, since: datetime | None, tally: Tally
) -> AsyncIterator[Finding]:
    """Each schedule is read from one snapshot, so it is safe beside a running service."""
    async with resources.database.connection() as conn:
        if tenant_id:
            await existing_tenant(conn, tenant_id)
        oldest = await resources.clock.now(conn) - resources.history
    tally.since = since = max(since or oldest, oldest)
    last_id, end_id = id_range_of_tenant(tenant_id) if tenant_id else (FIRST_ID, LAST_ID)
    while True:
        async with resources.database.transaction() as conn:
            await records.use_one_snapshot(conn)
            page = await triggers.page(conn, last_id, end_id, tenant_id, _SCHEDULES_A_SNAPSHOT)
            findings = await _check_page(conn, page, since, await resources.clock.now(conn), tally)
        for finding in findings:
            yield finding
        if not page:
            break
        last_id = page[-1].trigger_id
    async with resources.database.connection() as conn:
        for owner, trigger_id, first, last in await records.orphans(conn, tenant_id, since):
            yield Finding(owner, trigger_id, Fault("stray", first, last, "there is no such schedule"))


async def _check_page(
    conn: Connection, page: list[Trigger], since: datetime, now: datetime, tally: Tally
) -> list[Finding]:
    tenants = await standings.load(conn, {trigger.tenant_id for trigger in page})
    page = [trigger for trigger in page if not tenants[trigger.tenant_id].deleted]
    ids = [trigger.trigger_id for trigger in page]
    positions = await due.read(conn, ids)
    timelines = await triggers.timelines(conn, ids, since)
    findings = []
    for trigger in page:
        position = positions.get(trigger.trigger_id)
        tally.schedules += 1
        tally.overdue += position is not None and position.next_instant <= now
        try:
            faults = await _check(conn, trigger, position, timelines[trigger.trigger_id], since, now, tally)
        except (DuecourseError, KeyError) as error:
            faults = [Fault("unreadable", None, None, f"its definition cannot be read: {error}")]
        if position:
            faults = await allow_for_clock(conn, position, faults, now)
        if position is None and trigger.state != "deleted":
            faults.append(Fault("unreadable", None, None, "it has no due row, so it will never be decided"))
        findings += [Finding(trigger.tenant_id, trigger.name, fault) for fault in faults]
    return findings


async def _check(
    conn: Connection,
    trigger: Trigger,
    position: Position | None,
    timeline: Timeline,
    since: datetime,
    now: datetime,
    tally: Tally,
) -> list[Fault]:
    after = since - TICK
    through = min(position.change_time(now), position.decided_through) if position else max(now, timeline.last_change)
    counted = 0
    if timeline.versions[0].effective_at < since:
        if any(version.rules.max_runs for version in timeline.versions):
            counted = await records.runs_counted_at(conn, trigger, after, position.runs_counted if position else 2**31)
        if (earlier := await records.last_through(conn, trigger, after)) and earlier.missed_through:
            after = max(after, earlier.missed_through)

    reckoning = Reckoning(timeline, after, through, counted)
    cursor = since - TICK
    while page := await records.after(conn, trigger, cursor, _RECORDS_A_PAGE):
        for record in page:
            if not (position and position.is_decided_ahead(record.instant)):  # checked once its catch-up has ended
                reckoning.meet(record)
        tally.records += len(page)
        cursor = page[-1].instant
        if len(page) < _RECORDS_A_PAGE:
            break
    reckoning.finish()
    return reckoning.faults + await _check_backfilled(conn, trigger, timeline, since, tally)


async def _check_backfilled(
    conn: Connection, trigger: Trigger, timeline: Timeline, since: datetime, tally: Tally
) -> list[Fault]:
    faults, spans, cursor = [], timeline.backfill_spans(), since - TICK
    while page := await records.backfilled_after(conn, trigger, cursor, _RECORDS_A_PAGE):
        for instant, tzdata_version, ran_on_time in page:
            if ran_on_time:
                faults.append(Fault("stray", instant, instant, "it was backfilled although it had run"))
            elif tzdata_version == TZDATA_VERSION and not any(walk(spans, instant - TICK, instant)):
                faults.append(
                    Fault("stray", instant, instant, "it was backfilled, but the schedule has no such instant")
                )
        tally.records += len(page)
        cursor = page[-1][0]
    return faults
