"""Following a tzdata update: recomputing due rows that older zone rules placed."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.position import Position, advance
from scheduler.decisions.timeline import LONG_AGO, Timeline
from scheduler.ids import FIRST_ID, LAST_ID
from scheduler.operations.context import Work
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import due, triggers
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import Database
from schemas.errors import DuecourseError
from schemas.vocabulary import SYSTEM_ACTOR


class Move(NamedTuple):
    tenant_id: str
    name: str
    zone: str
    computed_by: str
    before: datetime
    after: datetime | None


def retime(work: Work, position: Position, timeline: Timeline, now: datetime) -> None:
    """An instant that moves into the past is overdue and not lost: the tick decides it like any late one."""
    before, computed_by = position.next_instant, position.tzdata_version
    moved = advance(position, timeline, position.computed_after)
    if position.next_instant != before:
        entry = AuditEntry(position.tenant_id, SYSTEM_ACTOR, "schedule.retime", now, timeline.current.name)
        entry.trigger_id = position.trigger_id
        entry.prior_value = {"next_instant": before, "tzdata_version": computed_by}
        entry.detail = {"next_instant": moved.instant if moved else None, "tzdata_version": TZDATA_VERSION}
        work.audit_entries.append(entry)
        work.wakeups.instant_due(position.partition_id, min(before, position.next_instant))


async def pending_moves(database: Database, tenant_id: str | None) -> AsyncIterator[Move]:
    """The schedules whose stored next instant differs from what the installed zone rules give. It changes nothing."""
    last_id = FIRST_ID
    while True:
        async with database.connection() as conn:
            page = await triggers.page(conn, last_id, LAST_ID, tenant_id, 1000)
            positions = await due.read(conn, [trigger.trigger_id for trigger in page])
            others = [p for p in positions.values() if p.tzdata_version != TZDATA_VERSION and not p.dormant]
            since = min((position.computed_after for position in others), default=LONG_AGO)
            timelines = await triggers.timelines(conn, [position.trigger_id for position in others], since)
        if not page:
            return
        last_id = page[-1].trigger_id
        for position in others:
            before, computed_by = position.next_instant, position.tzdata_version
            timeline = timelines[position.trigger_id]
            try:
                moved = advance(position, timeline, position.computed_after)
            except DuecourseError:
                continue  # damaged, which `verify` reports
            if position.next_instant != before:
                name, zone = timeline.current.name, timeline.current.rules.zone
                yield Move(position.tenant_id, name, zone, computed_by, before, moved.instant if moved else None)
