"""Writing drafts as new versions, with their due rows, events and audit entries.

Drafts are written in parts, and each part is prepared while Postgres writes the one before. That also bounds the
events in memory, and lets other requests run between parts.
"""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime

from scheduler.decisions import events
from scheduler.decisions.scheduling.due_row import DueRow, after_change, first_due_row
from scheduler.decisions.scheduling.timeline import LONG_AGO, ONE_MICROSECOND, Pause, Timeline
from scheduler.decisions.scheduling.zone_changes import zone_change_warnings
from scheduler.operations import lifecycle
from scheduler.operations.drafts import NULL, Draft
from scheduler.operations.lifecycle import LockedSchedule
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import due_index, timeline_sizes, triggers, versions
from scheduler.storage.database import Connection
from schemas.errors import Conflict
from schemas.events import EventType

DRAFTS_PER_PART = 500
MAX_UNDECIDED_BYTES = 16 * 2**20
_DRAFTS_BETWEEN_YIELDS = 8

# A draft, its schedule's new due row, and its encrypted payload and delivery.
_Prepared = tuple[Draft, DueRow, tuple[bytes | None, bytes | None]]


async def write_versions(
    tx: TenantTransaction, drafts: Sequence[Draft], locked: Mapping[str, LockedSchedule], now: datetime
) -> None:
    """Write each draft as its schedule's current version. `locked` has the existing schedules, by id."""
    ready = await _prepare(tx, drafts[:DRAFTS_PER_PART], locked, now)
    for start in range(DRAFTS_PER_PART, len(drafts), DRAFTS_PER_PART):
        following = asyncio.create_task(_prepare(tx, drafts[start : start + DRAFTS_PER_PART], locked, now))
        try:
            await _store(tx, ready, now)
            ready = await following
        finally:
            following.cancel()
    await _store(tx, ready, now)


async def _prepare(
    tx: TenantTransaction, drafts: Sequence[Draft], locked: Mapping[str, LockedSchedule], now: datetime
) -> list[_Prepared]:
    """Compute due rows and events. Never use the connection here: it is busy writing the part before."""
    ready = []
    for draft in drafts:
        schedule = locked[draft.version.trigger_id] if draft.previous else None
        due_row = _edit(tx, draft, schedule, now) if schedule else _create(tx, draft, now)
        payload = None if draft.payload == NULL else tx.resources.key_ring.encrypt(tx.tenant_id, draft.payload)
        delivery = draft.delivery and tx.resources.key_ring.encrypt(tx.tenant_id, draft.delivery)
        ready.append((draft, due_row, (payload, delivery)))
        if len(ready) % _DRAFTS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
    return ready


async def _store(tx: TenantTransaction, ready: Sequence[_Prepared], now: datetime) -> None:
    conn = tx.conn
    if created := [(draft.version, due_row) for draft, due_row, _ in ready if not draft.previous]:
        await triggers.insert(conn, [version for version, _ in created], now)
        await due_index.insert(conn, [due_row for _, due_row in created])
    await versions.insert(conn, [(draft.version, *encrypted) for draft, _, encrypted in ready], now, tx.actor)
    if edited := [(draft.version, due_row) for draft, due_row, _ in ready if draft.previous]:
        await triggers.set_versions(conn, [version for version, _ in edited], now)
        await due_index.save(conn, [due_row for _, due_row in edited])
        await _check_undecided_versions(conn, [due_row for _, due_row in edited])
    await tx.flush()


async def _check_undecided_versions(conn: Connection, due_rows: Sequence[DueRow]) -> None:
    """Refuse an edit that leaves too many undecided versions, because a worker loads them all into memory."""
    since = {each.trigger_id: each.timeline_since for each in due_rows if each.amended or each.deferred_after}
    if since and (name := await timeline_sizes.first_over_limit(conn, since, MAX_UNDECIDED_BYTES)):
        raise Conflict(
            f"the versions of {name} that no worker has reached would take over {MAX_UNDECIDED_BYTES // 2**20} MiB; "
            "edit it again once it has caught up, or delete it",
            cause="too_many_edits",
        )


def _passed_at(draft: Draft, now: datetime) -> datetime | None:
    """Return the instant of a one-off that has just passed and still runs, even if it passed after drafting."""
    if draft.passed_at or not draft.version.spec.is_one_off:
        return draft.passed_at
    instant = draft.version.spec.series.only_instant
    return instant if instant and draft.version.effective_at < instant <= now else None


def _create(tx: TenantTransaction, draft: Draft, now: datetime) -> DueRow:
    version = draft.version
    passed_at = _passed_at(draft, now)
    version.effective_at = passed_at - ONE_MICROSECOND if passed_at else now
    due_row = first_due_row(version)
    lifecycle.wake_for(tx, due_row)
    events.definition_event(tx.events, EventType.CREATED, version, now, tx.actor)
    tx.audit("schedule.create", now, version.name, trigger_id=version.trigger_id, detail={"version": 1})
    return due_row


def _edit(tx: TenantTransaction, draft: Draft, schedule: LockedSchedule, now: datetime) -> DueRow:
    trigger, due_row, previous = schedule
    version = draft.version
    passed_at = _passed_at(draft, now)
    if passed_at and (due_row.last_instant or LONG_AGO) < passed_at:
        version.effective_at = passed_at - ONE_MICROSECOND
    else:
        version.effective_at = max(due_row.change_time(now), previous.effective_at)
    draft.warnings += zone_change_warnings(previous, version, due_row.last_instant, version.effective_at)
    pauses = []
    if trigger.state == "paused":
        # A deferred row stays dormant until the resume. Any other wakes for a one-off, which gets a cancelled run.
        pauses = [Pause(LONG_AGO, None, "", None, records_one_offs=due_row.deferred_after is None)]
    due_row = after_change(due_row, Timeline([previous, version], pauses), version.effective_at)
    lifecycle.wake_for(tx, due_row)
    events.definition_event(tx.events, EventType.UPDATED, version, now, tx.actor)
    detail = {"version": version.number, "changed": draft.changed}
    prior = previous.to_json()
    tx.audit("schedule.update", now, version.name, trigger_id=version.trigger_id, prior_value=prior, detail=detail)
    return due_row
