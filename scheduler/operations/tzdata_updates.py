"""Following a tzdata update: recomputing due rows that older zone rules placed."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.scheduling.due_row import DueRow, advance
from scheduler.decisions.scheduling.timeline import LONG_AGO, Timeline
from scheduler.ids import FIRST_ID, LAST_ID
from scheduler.operations.transactions import Transaction
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import due_index, triggers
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


def retime(tx: Transaction, due_row: DueRow, timeline: Timeline, now: datetime) -> DueRow:
    """Return the row as the installed zone rules compute it, and audit it if its instant moves.

    An instant that moves into the past is overdue and not lost: the tick decides it like any late one.
    """
    moved = advance(due_row, timeline, due_row.computed_after)
    if moved.next_instant != due_row.next_instant:
        entry = AuditEntry(due_row.tenant_id, SYSTEM_ACTOR, "schedule.retime", now, timeline.current.name)
        entry.trigger_id = due_row.trigger_id
        entry.prior_value = {"next_instant": due_row.next_instant, "tzdata_version": due_row.tzdata_version}
        entry.detail = {"next_instant": None if moved.dormant else moved.next_instant, "tzdata_version": TZDATA_VERSION}
        tx.audit_entries.append(entry)
        tx.wakeups.instant_due(due_row.partition_id, min(due_row.next_instant, moved.next_instant))
    return moved


async def pending_moves(database: Database, tenant_id: str | None) -> AsyncIterator[Move]:
    """Yield the schedules whose next instant the installed zone rules would move. Nothing is changed."""
    last_id = FIRST_ID
    while True:
        async with database.connection() as conn:
            page = await triggers.page(conn, last_id, LAST_ID, tenant_id, 1000)
            due_rows = await due_index.read(conn, [trigger.trigger_id for trigger in page])
            others = [row for row in due_rows.values() if row.tzdata_version != TZDATA_VERSION and not row.dormant]
            since = min((due_row.computed_after for due_row in others), default=LONG_AGO)
            timelines = await triggers.timelines(conn, [due_row.trigger_id for due_row in others], since)
        if not page:
            return
        last_id = page[-1].trigger_id
        for due_row in others:
            timeline = timelines[due_row.trigger_id]
            try:
                moved = advance(due_row, timeline, due_row.computed_after)
            except DuecourseError:
                continue  # damaged, which `verify` reports
            if moved.next_instant != due_row.next_instant:
                name, zone = timeline.current.name, timeline.current.spec.zone
                after = None if moved.dormant else moved.next_instant
                yield Move(due_row.tenant_id, name, zone, due_row.tzdata_version, due_row.next_instant, after)
