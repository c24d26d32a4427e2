"""Writing drafts as new versions, with their due rows, events and audit entries.

Drafts are written in parts, and each part is prepared while Postgres writes the one before. That also bounds the
events in memory, and lets other requests run between parts.
"""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions import events
from scheduler.decisions.scheduling.due_row import DueRow, after_change, defer, first_due_row
from scheduler.decisions.scheduling.placement import NO_PLACEMENTS, Placement, Placements, by_version
from scheduler.decisions.scheduling.timeline import LONG_AGO, ONE_MICROSECOND, Timeline
from scheduler.decisions.scheduling.zone_changes import zone_change_warnings
from scheduler.key_ring import KeyRing
from scheduler.operations import lifecycle
from scheduler.operations.drafts import NULL, Draft, Sealed
from scheduler.operations.lifecycle import LockedSchedule
from scheduler.operations.transactions import TenantTransaction, Transaction
from scheduler.storage import due_index, placements, timeline_sizes, triggers, versions
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import Connection
from schemas.errors import Conflict
from schemas.events import EventType

DRAFTS_PER_PART = 1000
MAX_UNDECIDED_BYTES = 16 * 2**20
_ORIGINALS_FIELDS = {"recurrence", "zone", "starts_at", "ends_at"}
_DRAFTS_BETWEEN_YIELDS = 4


class PlannedVersion(NamedTuple):
    """A draft that is ready to be stored."""

    draft: Draft
    due_row: DueRow
    sealed: Sealed


async def write_versions(
    tx: TenantTransaction, drafts: Sequence[Draft], locked: Mapping[str, LockedSchedule], now: datetime
) -> None:
    """Write each draft as its schedule's current version. `locked` has the existing schedules, by id."""
    current = await placements.load_current(tx.conn, [draft.previous for draft in drafts if draft.previous])
    changed = [draft.previous for draft in drafts if draft.previous and _ORIGINALS_FIELDS.intersection(draft.changed)]
    current |= await placements.load_unplaced(tx.conn, changed)
    for draft in drafts if current else ():
        draft.previous_placement = current.get(draft.previous.version_id) if draft.previous else None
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
) -> list[PlannedVersion]:
    """Compute due rows and events. Never use the connection here: it is busy writing the part before."""
    ready = []
    for draft in drafts:
        schedule = locked[draft.version.trigger_id] if draft.previous else None
        ready.append(planned := plan_version(tx.resources.key_ring, draft, schedule, now))
        announce_version(tx, planned, draft.actor or tx.actor, now)
        if len(ready) % _DRAFTS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
    return ready


async def _store(tx: TenantTransaction, ready: Sequence[PlannedVersion], now: datetime) -> None:
    await store_versions(tx.conn, ready, tx.actor, now)
    await tx.flush()


def plan_version(key_ring: KeyRing, draft: Draft, schedule: LockedSchedule | None, now: datetime) -> PlannedVersion:
    """Set when the draft's version takes effect, and return it with its schedule's new due row."""
    due_row = _edit(draft, schedule, now) if schedule else _create(draft, now)
    due_row.commanded_at = (due_row.commanded_at or LONG_AGO) if draft.version.spec.is_one_off else None
    tenant_id = draft.version.tenant_id
    payload = None if draft.payload == NULL else key_ring.encrypt(tenant_id, draft.payload)
    return PlannedVersion(
        draft, due_row, Sealed(payload, draft.delivery and key_ring.encrypt(tenant_id, draft.delivery))
    )


def announce_version(tx: Transaction, planned: PlannedVersion, actor: str, now: datetime) -> None:
    """Add the version's event and audit entry to the transaction, and a hint for the worker."""
    version, previous = planned.draft.version, planned.draft.previous
    lifecycle.wake_for(tx, planned.due_row)
    events.definition_event(tx.events, EventType.UPDATED if previous else EventType.CREATED, version, now, actor)
    entry = AuditEntry(version.tenant_id, actor, "schedule.create", now, version.name, version.trigger_id)
    entry.detail = {"version": version.number}
    if previous:
        entry.action, entry.prior_value = "schedule.update", previous.to_json()
        entry.detail["changed"] = planned.draft.changed
    tx.audit_entries.append(entry)


async def store_versions(conn: Connection, planned: Sequence[PlannedVersion], actor: str, now: datetime) -> None:
    """Store versions of any tenants. Of several versions of one schedule, the last becomes its current one."""
    if not planned:
        return
    latest = {each.due_row.trigger_id: each for each in planned}
    if created := [latest.pop(each.due_row.trigger_id) for each in planned if not each.draft.previous]:
        await triggers.insert(conn, [each.draft.version for each in created], now)
        await due_index.insert(conn, [each.due_row for each in created])
    await versions.insert(
        conn, [(each.draft.version, *each.sealed, each.draft.actor or actor) for each in planned], now
    )
    drafts = [each.draft for each in planned]
    await placements.insert(conn, by_version(draft.placement for draft in drafts if draft.placement))
    await placements.end(conn, [(draft.previous, draft.version.effective_at) for draft in drafts if draft.previous])
    if due_rows := [each.due_row for each in latest.values()]:
        await triggers.set_versions(conn, [each.draft.version for each in latest.values()], now)
        await due_index.save(conn, due_rows)
        await _check_undecided_versions(conn, due_rows)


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
    instant = draft.only_instant
    return instant if instant and draft.version.effective_at < instant <= now else None


def _place(draft: Draft) -> Placements:
    """Settle whether the version has a placement, once it is known when it takes effect, and return that."""
    version, previous = draft.version, draft.previous
    if previous and (draft.placement or previous.placed or draft.previous_placement):
        placement = draft.placement or Placement(version)
        placement.carry_over_from(draft.previous_placement or Placement(previous), version.effective_at)
        draft.placement = placement if version.spec.moves or placement.carried else None
    version.placed = draft.placement is not None
    return by_version([draft.placement]) if draft.placement else NO_PLACEMENTS


def _create(draft: Draft, now: datetime) -> DueRow:
    version = draft.version
    passed_at = _passed_at(draft, now)
    version.effective_at = passed_at - ONE_MICROSECOND if passed_at else now
    return first_due_row(version, _place(draft))


def _edit(draft: Draft, schedule: LockedSchedule, now: datetime) -> DueRow:
    trigger, due_row, previous = schedule
    version = draft.version
    passed_at = _passed_at(draft, now)
    if passed_at and (due_row.last_instant or LONG_AGO) < passed_at:
        version.effective_at = passed_at - ONE_MICROSECOND
    else:
        version.effective_at = max(due_row.change_time(now), previous.effective_at)
    if draft.replaces:
        version.effective_at = min(version.effective_at, draft.replaces - ONE_MICROSECOND)
    draft.warnings += zone_change_warnings(previous, version, due_row.last_instant, version.effective_at)
    if trigger.paused_by_system("tenant_suspended") and not due_row.deferred_after:
        # The tick has ended the deferral before the resume, which catches up only a deferred row.
        due_row = defer(due_row, "tenant_suspended")
    # A deferred row stays dormant until the resume. Any other wakes for a one-off, which gets a cancelled run.
    pauses = trigger.open_pauses(records_one_offs=due_row.deferred_after is None)
    return after_change(due_row, Timeline([previous, version], pauses, None, _place(draft)), version.effective_at)
