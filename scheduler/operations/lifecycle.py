"""Pausing, resuming and deleting schedules, one at a time for users and in batches for the service itself."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from scheduler.decisions import events
from scheduler.decisions.position import Position, after_change, after_stop, rest
from scheduler.decisions.timeline import LONG_AGO, NEVER, TICK, Timeline
from scheduler.decisions.versions import Version
from scheduler.operations import ledger
from scheduler.operations.context import Change, Work
from scheduler.storage import backfills, due, open_runs, streaks, triggers, versions
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import Connection
from scheduler.storage.triggers import Trigger
from schemas.errors import DuecourseError, NotFound
from schemas.events import EventType
from schemas.vocabulary import SYSTEM_ACTOR

_RUNS_A_BATCH = 2000


class Locked(NamedTuple):
    """A schedule whose lock this transaction holds."""

    trigger: Trigger
    position: Position
    version: Version


async def named(conn: Connection, tenant_id: str, name: str) -> Trigger:
    trigger = (await triggers.by_names(conn, tenant_id, [name])).get(name)
    if trigger is None:
        raise NotFound(f"there is no schedule {name}")
    return trigger


async def lock(
    conn: Connection, trigger_ids: Collection[str], known: Mapping[str, Version] | None = None
) -> list[Locked]:
    """Reads the schedules only once it has their locks. The caller reads the clock after that.

    `known` has versions that need not be read again, by id.
    """
    if not trigger_ids:
        return []
    positions = await due.lock(conn, trigger_ids)
    found = await triggers.by_ids(conn, positions)
    current = dict(known or {})
    current |= await versions.load(conn, {trigger.current_version for trigger in found.values()} - current.keys())
    return [
        Locked(trigger, positions[trigger_id], current[trigger.current_version])
        for trigger_id, trigger in found.items()
        if trigger.current_version in current
    ]


async def lock_batch(conn: Connection, candidates: Sequence[Trigger]) -> list[Locked]:
    """Locks as many as have few enough open runs between them to be ended in one transaction."""
    counts = await open_runs.count(conn, [trigger.trigger_id for trigger in candidates])
    chosen, runs = [], 0
    for trigger in candidates:
        if runs < _RUNS_A_BATCH:
            chosen.append(trigger.trigger_id)
            runs += counts[trigger.trigger_id].total if trigger.trigger_id in counts else 0
    return await lock(conn, chosen)


async def still_done(conn: Connection, schedules: Sequence[Locked]) -> list[Locked]:
    """Those that `delete_when_done` applies to, now that nothing can edit or run them."""
    busy = await open_runs.count(conn, [schedule.trigger.trigger_id for schedule in schedules])
    return [each for each in schedules if each.position.to_delete and each.trigger.trigger_id not in busy]


async def lock_named(change: Change, name: str) -> Locked:
    trigger = await named(change.conn, change.tenant_id, name)
    for schedule in await lock(change.conn, [trigger.trigger_id]):
        return schedule
    raise NotFound(f"there is no schedule {name}")


async def pause(change: Change, name: str, reason: str | None) -> None:
    """A user's pause replaces the system's, so that the system does not undo it."""
    schedule = await lock_named(change, name)
    if schedule.trigger.state == "live" or schedule.trigger.pause_actor == SYSTEM_ACTOR:
        await pause_all(change, [schedule], change.actor, reason)


async def resume(change: Change, name: str) -> None:
    change.refuse_if_barred("resume a schedule")
    schedule = await lock_named(change, name)
    if schedule.trigger.state == "paused":
        await resume_all(change, [schedule], change.actor, None)


async def delete(change: Change, name: str) -> None:
    await delete_all(change, [await lock_named(change, name)], change.actor)


async def pause_all(work: Work, schedules: Sequence[Locked], actor: str, reason: str | None) -> datetime:
    now = await work.now()
    moments = _stop(schedules, now)
    await _write_pause(work, schedules, moments, actor, reason, now)
    await _end_waiting_runs(
        work, moments, "paused", now, suspended=actor == SYSTEM_ACTOR and reason == "tenant_suspended"
    )
    return now


async def set_aside(work: Work, trigger_ids: Collection[str], now: datetime) -> None:
    """Pauses schedules that cannot be decided, from just before the instant at which they stand."""
    schedules = await lock(work.conn, trigger_ids)
    live = [schedule for schedule in schedules if schedule.trigger.state == "live"]
    moments = {each.trigger.trigger_id: min(now, each.position.next_instant - TICK) for each in live}
    for schedule in schedules:
        rest(schedule.position, schedule.version.version_id)
    await due.save(work.conn, [each.position for each in schedules if each.trigger.state == "paused"])
    await due.delete(
        work.conn, set(trigger_ids) - {s.trigger.trigger_id for s in schedules if s.trigger.state != "deleted"}
    )
    await _write_pause(work, live, moments, SYSTEM_ACTOR, "undecidable", now)


async def _write_pause(
    work: Work, schedules: Sequence[Locked], moments: dict[str, datetime], actor: str, reason: str | None, now: datetime
) -> None:
    await due.save(work.conn, [schedule.position for schedule in schedules])
    await triggers.set_state(work.conn, moments, "paused", actor, reason)
    for schedule in schedules:
        events.schedule_event(work.events, EventType.PAUSED, schedule.version, now, actor=actor, reason=reason)
        _audit(work, schedule, actor, "schedule.pause", now, {"reason": reason})


async def resume_all(work: Work, schedules: Sequence[Locked], actor: str, reason: str | None) -> None:
    """Continues from now, and resets the breaker."""
    now = await work.now()
    moments = {schedule.trigger.trigger_id: schedule.position.change_time(now) for schedule in schedules}
    damaged = []
    for schedule in schedules:
        trigger, position, version = schedule
        try:
            after_change(position, Timeline([version]), moments[trigger.trigger_id])
        except DuecourseError:
            if actor != SYSTEM_ACTOR:
                raise
            damaged.append(trigger.trigger_id)
        wake_for(work, position)
        events.schedule_event(work.events, EventType.RESUMED, version, now, actor=actor, reason=reason)
        _audit(work, schedule, actor, "schedule.resume", now, {"reason": reason})
    await due.save(work.conn, [schedule.position for schedule in schedules])
    await triggers.set_state(work.conn, moments, "live")
    await streaks.delete(work.conn, moments)
    if damaged:
        await set_aside(work, damaged, now)


async def delete_all(work: Work, schedules: Sequence[Locked], actor: str) -> None:
    """An overdue row stays until the tick has recorded its instants as cancelled."""
    if not schedules:
        return
    now = await work.now()
    moments = _stop(schedules, now)
    positions = [schedule.position for schedule in schedules]
    await due.save(work.conn, [position for position in positions if not position.dormant])
    await due.delete(work.conn, [position.trigger_id for position in positions if position.dormant])
    await triggers.set_state(work.conn, moments, "deleted")
    for schedule in schedules:
        events.definition_event(work.events, EventType.DELETED, schedule.version, now, actor)
        _audit(work, schedule, actor, "schedule.delete", now, None, schedule.version.terms())
    await _end_waiting_runs(work, moments, "deleted", now)
    await streaks.delete(work.conn, moments)


def wake_for(work: Work, position: Position) -> None:
    if LONG_AGO <= position.next_instant < NEVER:
        work.wakeups.instant_due(position.partition_id, position.next_instant)


def _stop(schedules: Sequence[Locked], now: datetime) -> dict[str, datetime]:
    moments = {}
    for trigger, position, version in schedules:
        moments[trigger.trigger_id] = moment = position.change_time(now)
        after_stop(position, version.version_id, moment)
    return moments


async def _end_waiting_runs(
    work: Work,
    trigger_ids: Collection[str],
    cause: Literal["paused", "deleted"],
    now: datetime,
    *,
    suspended: bool = False,
) -> None:
    """A run in flight goes on, but is not retried."""
    runs = await ledger.with_versions(work.conn, await open_runs.lock_of_schedules(work.conn, trigger_ids))
    for run in runs:
        if not run.waits:
            run.stop_cause = cause
        elif suspended and run.started_at is None:
            run.end("skipped", "tenant_suspended", now)
        else:
            run.end("cancelled", cause, now)
    await ledger.settle(work, runs, now)
    await backfills.cancel_of_schedules(work.conn, trigger_ids, now)


def _audit(
    work: Work, schedule: Locked, actor: str, action: str, now: datetime, detail: object, definition: object = None
) -> None:
    trigger = schedule.trigger
    prior = definition or {"state": trigger.state, "actor": trigger.pause_actor, "reason": trigger.pause_reason}
    entry = AuditEntry(trigger.tenant_id, actor, action, now, trigger.name, trigger.trigger_id, prior, detail)
    work.audit_entries.append(entry)
