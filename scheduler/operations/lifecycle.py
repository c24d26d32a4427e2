"""Pausing, resuming and deleting schedules, one at a time for users and in batches for the service itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

from scheduler.decisions import events
from scheduler.decisions.owed import PauseEffect, pause_effect
from scheduler.decisions.position import (
    DeferralCause,
    Position,
    after_change,
    after_stop,
    defer,
    end_deferral,
    rest,
    wake,
)
from scheduler.decisions.timeline import LONG_AGO, NEVER, TICK, Timeline
from scheduler.decisions.versions import Version
from scheduler.operations import ledger
from scheduler.operations.context import Change, Work
from scheduler.storage import backfills, due, open_runs, streaks, triggers, versions
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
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


class StoppedRuns(NamedTuple):
    cancelled: int
    in_flight: int  # these go on, but are not retried


async def named(conn: Connection, tenant_id: str, name: str) -> Trigger:
    trigger = (await triggers.by_names(conn, tenant_id, [name])).get(name)
    if trigger is None:
        raise NotFound(f"there is no schedule {name}")
    return trigger


async def history_id(conn: Connection, tenant_id: str, name: str) -> str:
    """Return the id of the schedule of that name or, while the name is not reused, of the last one deleted."""
    found = (await triggers.by_names(conn, tenant_id, [name])).get(name)
    found = found or await triggers.last_deleted(conn, tenant_id, name, NEVER)
    if found is None:
        raise NotFound(f"there is no schedule {name}")
    return found.trigger_id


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


async def lock_named(change: Change, name: str) -> Locked:
    trigger = await named(change.conn, change.tenant_id, name)
    for schedule in await lock(change.conn, [trigger.trigger_id]):
        return schedule
    raise NotFound(f"there is no schedule {name}")


async def delete(change: Change, name: str) -> None:
    await delete_all(change, [await lock_named(change, name)], change.actor)


async def pause_all(
    work: Work, schedules: Sequence[Locked], actor: str, reason: str | None, now: datetime | None = None
) -> StoppedRuns:
    """Pauses the schedules. What that does to their runs and instants depends on who pauses: see `pause_effect`."""
    now = now or await work.now()
    effect = pause_effect(actor, reason)
    if effect is PauseEffect.DEFERS:
        moments = {each.trigger.trigger_id: each.position.change_time(now) for each in schedules}
        _defer(schedules, "tenant_suspended")
    else:
        moments = _stop(work, schedules, now, deleted=False)
    await _write_pause(work, schedules, moments, actor, reason, now)
    if effect is PauseEffect.CANCELS:
        return await _end_waiting_runs(work, moments, "paused", now)
    return StoppedRuns(0, 0)


async def set_aside(work: Work, trigger_ids: Collection[str], now: datetime) -> None:
    """Pauses schedules that cannot be decided, and defers their instants until they can."""
    schedules = await lock(work.conn, trigger_ids)
    live = [schedule for schedule in schedules if schedule.trigger.state == "live"]
    moments = {each.trigger.trigger_id: min(now, each.position.next_instant - TICK) for each in live}
    _defer(schedules, "undecidable")
    await due.save(work.conn, [each.position for each in schedules if each.trigger.state == "paused"])
    await due.delete(
        work.conn, set(trigger_ids) - {s.trigger.trigger_id for s in schedules if s.trigger.state != "deleted"}
    )
    await _write_pause(work, live, moments, SYSTEM_ACTOR, "undecidable", now)


def _defer(schedules: Sequence[Locked], cause: DeferralCause) -> None:
    for schedule in schedules:
        defer(schedule.position, cause)
        rest(schedule.position, schedule.version.version_id)


async def _write_pause(
    work: Work, schedules: Sequence[Locked], moments: dict[str, datetime], actor: str, reason: str | None, now: datetime
) -> None:
    await due.save(work.conn, [schedule.position for schedule in schedules])
    catch_up = pause_effect(actor, reason) is PauseEffect.DEFERS
    await triggers.set_state(work.conn, moments, "paused", actor, reason, catch_up=catch_up)
    for schedule in schedules:
        events.schedule_event(work.events, EventType.PAUSED, schedule.version, now, actor=actor, reason=reason)
        _audit(work, schedule, actor, "schedule.pause", now, {"reason": reason})


async def resume_all(
    work: Work,
    schedules: Sequence[Locked],
    actor: str,
    reason: str | None,
    now: datetime | None = None,
    *,
    activated_at: datetime | None = None,
) -> None:
    """Resumes the schedules and resets their breakers. One that is deferred catches up; another continues from now.

    `activated_at` is when their tenant's suspension ended. The instants since then did not fall in it.
    """
    now = now or await work.now()
    moments = {schedule.trigger.trigger_id: schedule.position.change_time(now) for schedule in schedules}
    await triggers.set_state(work.conn, moments, "live")
    # A whole tenant's rules may be costly, so the tick ends these deferrals, within the tenant's share.
    timelines = {} if activated_at else await deferred_timelines(work.conn, schedules)
    pacer = pacer_for(work.conn, schedules[0].trigger.tenant_id if schedules else "")
    positions = []
    for schedule in schedules:
        position, moment = replace(schedule.position), moments[schedule.trigger.trigger_id]
        catch_up = position.deferred_after is not None
        try:
            if not catch_up:
                await pacer.run(partial(after_change, position, Timeline([schedule.version]), moment))
            elif activated_at:
                position.deferred_through = max(position.decided_through, min(activated_at, moment))
                wake(position, position.deferred_through)
            else:
                await pacer.run(partial(catch_up_from_deferral, position, timelines[position.trigger_id], moment))
        except DuecourseError:
            if actor != SYSTEM_ACTOR:
                raise
            position = schedule.position
            wake(position, moment)  # the tick sets it aside
        positions.append(position)
        wake_for(work, position)
        data = {"actor": actor, "reason": reason, "catch_up": catch_up}
        events.schedule_event(work.events, EventType.RESUMED, schedule.version, now, **data)
        _audit(work, schedule, actor, "schedule.resume", now, {"reason": reason, "catch_up": catch_up})
    await due.save(work.conn, positions)
    await streaks.delete(work.conn, moments)


async def deferred_timelines(conn: Connection, schedules: Sequence[Locked]) -> dict[str, Timeline]:
    """Return, by id, the timelines of those schedules that are deferred."""
    since = {
        each.trigger.trigger_id: each.position.timeline_since for each in schedules if each.position.deferred_after
    }
    return await triggers.timelines(conn, since, since)


def catch_up_from_deferral(position: Position, timeline: Timeline, now: datetime) -> None:
    """Ends a deferral. A damaged rule that an edit has replaced names no instants, so its time is passed over."""
    if position.deferred_for == "undecidable":
        for version, successor in pairwise(timeline.versions):
            if not version.rules.is_readable:
                position.deferred_after = max(position.decided_through, successor.effective_at)
    end_deferral(position, timeline, now)


async def delete_all(work: Work, schedules: Sequence[Locked], actor: str) -> None:
    """An overdue row stays until the tick has recorded its instants as cancelled."""
    if not schedules:
        return
    now = await work.now()
    moments = _stop(work, schedules, now, deleted=True)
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


def _stop(work: Work, schedules: Sequence[Locked], now: datetime, *, deleted: bool) -> dict[str, datetime]:
    moments = {}
    for trigger, position, version in schedules:
        moments[trigger.trigger_id] = moment = position.change_time(now)
        after_stop(position, version, moment, deleted=deleted)
        wake_for(work, position)
    return moments


async def _end_waiting_runs(
    work: Work, trigger_ids: Collection[str], cause: Literal["paused", "deleted"], now: datetime
) -> StoppedRuns:
    """Cancels the runs that wait, and the running backfills. A run in flight goes on, but is not retried."""
    runs = await ledger.with_versions(work.conn, await open_runs.lock_of_schedules(work.conn, trigger_ids))
    cancelled = sum(run.waits for run in runs)
    for run in runs:
        if run.waits:
            run.end("cancelled", cause, now)
        else:
            run.stop_cause = cause
    await ledger.settle(work, runs, now)
    await backfills.cancel_of_schedules(work.conn, trigger_ids, now)
    return StoppedRuns(cancelled, len(runs) - cancelled)


def _audit(
    work: Work, schedule: Locked, actor: str, action: str, now: datetime, detail: object, definition: object = None
) -> None:
    trigger = schedule.trigger
    prior = definition or {"state": trigger.state, "actor": trigger.pause_actor, "reason": trigger.pause_reason}
    entry = AuditEntry(trigger.tenant_id, actor, action, now, trigger.name, trigger.trigger_id, prior, detail)
    work.audit_entries.append(entry)
