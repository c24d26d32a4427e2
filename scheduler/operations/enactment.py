"""Writing drafts as new versions, with their due rows, events and audit entries.

Many drafts go in parts, and the next part is worked out while Postgres writes the last. That also bounds the events
held in memory, and lets the process's other work run between.
"""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime

from scheduler.decisions import events
from scheduler.decisions.position import Position, after_change, first_position
from scheduler.decisions.timeline import LONG_AGO, TICK, Pause, Timeline
from scheduler.decisions.zone_changes import zone_change_warnings
from scheduler.operations import lifecycle
from scheduler.operations.context import Change
from scheduler.operations.drafts import NULL, Draft
from scheduler.operations.lifecycle import Locked
from scheduler.storage import changes, due, triggers, versions
from scheduler.storage.database import Connection
from schemas.errors import Conflict
from schemas.events import EventType

DRAFTS_A_PART = 500
MAX_UNDECIDED_BYTES = 16 * 2**20
_DRAFTS_A_TURN = 8

# A draft, where its schedule then stands, and its sealed payload.
_Ready = tuple[Draft, Position, bytes | None]


async def enact(change: Change, drafts: Sequence[Draft], locked: Mapping[str, Locked], now: datetime) -> None:
    """`locked` has the schedules that exist already, by id."""
    ready = await _prepare(change, drafts[:DRAFTS_A_PART], locked, now)
    for start in range(DRAFTS_A_PART, len(drafts), DRAFTS_A_PART):
        following = asyncio.create_task(_prepare(change, drafts[start : start + DRAFTS_A_PART], locked, now))
        try:
            await _store(change, ready, now)
            ready = await following
        finally:
            following.cancel()
    await _store(change, ready, now)


async def _prepare(
    change: Change, drafts: Sequence[Draft], locked: Mapping[str, Locked], now: datetime
) -> list[_Ready]:
    """It never uses the connection, which is busy with the part before."""
    ready = []
    for draft in drafts:
        schedule = locked[draft.version.trigger_id] if draft.previous else None
        position = _edit(change, draft, schedule, now) if schedule else _create(change, draft, now)
        sealed = None if draft.payload == NULL else change.resources.key_ring.seal(change.tenant_id, draft.payload)
        ready.append((draft, position, sealed))
        if len(ready) % _DRAFTS_A_TURN == 0:
            await asyncio.sleep(0)
    return ready


async def _store(change: Change, ready: Sequence[_Ready], now: datetime) -> None:
    conn = change.conn
    if created := [(draft.version, position) for draft, position, _ in ready if not draft.previous]:
        await triggers.insert(conn, [version for version, _ in created], now)
        await due.insert(conn, [position for _, position in created])
    await versions.insert(conn, [(draft.version, sealed) for draft, _, sealed in ready], now, change.actor)
    if edited := [(draft.version, position) for draft, position, _ in ready if draft.previous]:
        await triggers.set_versions(conn, [version for version, _ in edited], now)
        await due.save(conn, [position for _, position in edited])
        await _check_undecided_versions(conn, [position for _, position in edited])
    await change.flush()


async def _check_undecided_versions(conn: Connection, positions: Sequence[Position]) -> None:
    """Refuse to lengthen a timeline beyond what a worker may hold, as it reads all that it has not yet passed."""
    since = {each.trigger_id: each.timeline_since for each in positions if each.amended or each.deferred_after}
    if since and (name := await changes.first_heavier(conn, since, MAX_UNDECIDED_BYTES)):
        raise Conflict(
            f"the versions of {name} that no worker has reached would take over {MAX_UNDECIDED_BYTES // 2**20} MiB; "
            "edit it again once it has caught up, or delete it",
            cause="too_many_edits",
        )


def _passed_at(draft: Draft, now: datetime) -> datetime | None:
    """Also an `at` that was still ahead when it was checked, and passed while we waited for the lock."""
    if draft.passed_at or not draft.version.rules.is_one_off:
        return draft.passed_at
    instant = draft.version.rules.series.only_instant
    return instant if instant and draft.version.effective_at < instant <= now else None


def _create(change: Change, draft: Draft, now: datetime) -> Position:
    version = draft.version
    passed_at = _passed_at(draft, now)
    version.effective_at = passed_at - TICK if passed_at else now
    position = first_position(version)
    lifecycle.wake_for(change, position)
    events.definition_event(change.events, EventType.CREATED, version, now, change.actor)
    change.audit("schedule.create", now, version.name, trigger_id=version.trigger_id, detail={"version": 1})
    return position


def _edit(change: Change, draft: Draft, schedule: Locked, now: datetime) -> Position:
    trigger, position, previous = schedule
    version = draft.version
    passed_at = _passed_at(draft, now)
    if passed_at and (position.last_instant or LONG_AGO) < passed_at:
        version.effective_at = passed_at - TICK
    else:
        version.effective_at = max(position.change_time(now), previous.effective_at)
    draft.warnings += zone_change_warnings(previous, version, position.last_instant, version.effective_at)
    pauses = []
    if trigger.state == "paused":
        # A deferred row rests until its resume. Any other wakes for a one-off, which gets a cancelled run.
        pauses = [Pause(LONG_AGO, None, "", None, records_one_offs=position.deferred_after is None)]
    after_change(position, Timeline([previous, version], pauses), version.effective_at)
    lifecycle.wake_for(change, position)
    events.definition_event(change.events, EventType.UPDATED, version, now, change.actor)
    detail = {"version": version.number, "changed": draft.changed}
    prior = previous.terms()
    change.audit("schedule.update", now, version.name, trigger_id=version.trigger_id, prior_value=prior, detail=detail)
    return position
