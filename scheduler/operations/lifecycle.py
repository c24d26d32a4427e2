"""Pausing, resuming and deleting schedules, one at a time for users and in batches for the service itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple

from scheduler.decisions import events
from scheduler.decisions.owed import PauseEffect, pause_effect
from scheduler.decisions.scheduling.due_row import (
    DueRow,
    after_change,
    after_stop,
    catch_up_from_deferral,
    defer,
    make_dormant,
    wake,
)
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND, Pause, Timeline
from scheduler.decisions.spec import Version
from scheduler.operations import run_writer
from scheduler.operations.transactions import TenantTransaction, Transaction
from scheduler.storage import backfills, due_index, failure_streaks, open_runs, placements, triggers, versions
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.triggers import Trigger
from schemas.errors import DuecourseError, NotFound
from schemas.events import EventType
from schemas.times import format_time
from schemas.vocabulary import SYSTEM_ACTOR, DeferralCause

PAUSE_EXPIRED = "pause_expired"  # the reason of the resume at a pause's `until`
_RUNS_PER_BATCH = 2000


class LockedSchedule(NamedTuple):
    """A schedule that this transaction has locked."""

    trigger: Trigger
    due_row: DueRow
    version: Version


class Stopped(NamedTuple):
    """When a pause or a deletion takes effect, and the due row after it."""

    at: datetime
    due_row: DueRow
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
    conn: Connection, trigger_ids: Collection[str], known: Mapping[str, Version] | None = None, *, wait: bool = True
) -> list[LockedSchedule]:
    """Lock the schedules, then read them. Read the clock only after this, as it may have waited for a lock.

    `known` has versions that need not be read again, by id. Without `wait`, locked schedules are left out.
    """
    if not trigger_ids:
        return []
    due_rows = await due_index.lock(conn, trigger_ids, wait=wait)
    found = await triggers.by_ids(conn, due_rows)
    current = dict(known or {})
    current |= await versions.load(conn, {trigger.current_version for trigger in found.values()} - current.keys())
    return [
        LockedSchedule(trigger, due_rows[trigger_id], current[trigger.current_version])
        for trigger_id, trigger in found.items()
        if trigger.current_version in current
    ]


async def lock_batch(conn: Connection, candidates: Sequence[Trigger]) -> list[LockedSchedule]:
    """Lock the first candidates, until they have as many open runs as one transaction should end."""
    counts = await open_runs.count(conn, [trigger.trigger_id for trigger in candidates])
    chosen, runs = [], 0
    for trigger in candidates:
        if runs < _RUNS_PER_BATCH:
            chosen.append(trigger.trigger_id)
            runs += counts[trigger.trigger_id].total if trigger.trigger_id in counts else 0
    return await lock(conn, chosen)


async def lock_named(tx: TenantTransaction, name: str) -> LockedSchedule:
    trigger = await named(tx.conn, tx.tenant_id, name)
    for schedule in await lock(tx.conn, [trigger.trigger_id]):
        return schedule
    raise NotFound(f"there is no schedule {name}")


async def delete(tx: TenantTransaction, name: str) -> None:
    await delete_all(tx, [await lock_named(tx, name)], tx.actor)


async def pause_all(
    tx: Transaction,
    schedules: Sequence[LockedSchedule],
    actor: str,
    reason: str | None,
    now: datetime | None = None,
    until: datetime | None = None,
) -> StoppedRuns:
    """Pause the schedules. What that does to their runs and instants depends on who pauses: see `pause_effect`."""
    now = now or await tx.now()
    effect = pause_effect(actor, reason)
    if effect is PauseEffect.DEFERS:
        moments = {each.trigger.trigger_id: each.due_row.change_time(now) for each in schedules}
        due_rows = [_suspended(schedule) for schedule in schedules]
    else:
        stopped = [_stop(tx, schedule, now, deleted=False) for schedule in schedules]
        moments, due_rows = {row.trigger_id: at for at, row, _ in stopped}, [each.due_row for each in stopped]
        if until:
            due_rows = await _past_pause(tx, stopped, until)
    await due_index.save(tx.conn, due_rows)
    await _write_pause(tx, schedules, moments, actor, reason, now, until)
    if effect is PauseEffect.CANCELS:
        return await _end_waiting_runs(tx, moments, "paused", now)
    return StoppedRuns(0, 0)


async def _past_pause(tx: Transaction, stopped: Sequence[Stopped], until: datetime) -> list[DueRow]:
    """Return the rows at their first instant from `until` on, so that the tick needs nobody to end the pause."""
    placed = await placements.load(tx.conn, [each.version for each in stopped], NEVER)
    pacer = pacer_for(tx.conn, stopped[0].version.tenant_id if stopped else "")
    due_rows = []
    for moment, due_row, version in stopped:
        timeline = Timeline([version], [Pause(moment, None, "", None, until=until)], placements=placed)
        try:
            due_rows.append(await pacer.run(partial(after_change, due_row, timeline, moment)))
        except DuecourseError:
            due_rows.append(due_row)  # It is damaged, which the end of the pause brings before the tick.
        wake_for(tx, due_rows[-1])
    return due_rows


async def end_expired_pauses(tx: Transaction, schedules: Sequence[LockedSchedule], now: datetime) -> bool:
    """Record the end of those pauses that have reached their `until`, as of that time. Return whether any had."""
    expired = [each for each in schedules if each.trigger.pause_has_expired(now)]
    if not expired:
        return False
    moments = {each.trigger.trigger_id: each.trigger.paused_until or now for each in expired}
    await triggers.set_state(tx.conn, moments, "live")
    await failure_streaks.delete(tx.conn, moments)
    # The tick settles whether a dormant row is finished or damaged.
    unsettled = [each.due_row for each in expired if each.due_row.dormant and not each.due_row.finished]
    due_rows = [
        replace(wake(row, row.change_time(moments[row.trigger_id] - ONE_MICROSECOND)), amended=True)
        for row in unsettled
    ]
    await due_index.save(tx.conn, due_rows)
    for due_row in due_rows:
        wake_for(tx, due_row)
    for schedule in expired:
        _announce_expiry(tx, schedule, now)
    return True


def _announce_expiry(tx: Transaction, schedule: LockedSchedule, now: datetime) -> None:
    """If the pause has expired, add the event and the audit entry of its end."""
    if schedule.trigger.pause_has_expired(now):
        _announce_resume(tx, schedule, SYSTEM_ACTOR, PAUSE_EXPIRED, schedule.trigger.paused_until or now, False)


def _announce_resume(
    tx: Transaction, schedule: LockedSchedule, actor: str, reason: str | None, at: datetime, catch_up: bool
) -> None:
    detail = {"reason": reason, "catch_up": catch_up}
    events.schedule_event(tx.events, EventType.RESUMED, schedule.version, at, actor=actor, **detail)
    _audit(tx, schedule, actor, "schedule.resume", at, detail)


async def pause_undecidable(tx: Transaction, trigger_ids: Collection[str], now: datetime) -> None:
    """Pause schedules that cannot be decided, and defer their instants until they are repaired."""
    schedules = await lock(tx.conn, trigger_ids)
    live = [schedule for schedule in schedules if schedule.trigger.state == "live"]
    moments = {each.trigger.trigger_id: min(now, each.due_row.next_instant - ONE_MICROSECOND) for each in live}
    await due_index.save(
        tx.conn, [_deferred(each, "undecidable") for each in schedules if each.trigger.state != "deleted"]
    )
    await due_index.delete(
        tx.conn, set(trigger_ids) - {s.trigger.trigger_id for s in schedules if s.trigger.state != "deleted"}
    )
    await _write_pause(tx, live, moments, SYSTEM_ACTOR, "undecidable", now)


def _suspended(schedule: LockedSchedule) -> DueRow:
    """Return the deferred row of a suspended schedule. One with a deadline stays due, so that the tick can alert."""
    if schedule.version.spec.deadline_s:
        return defer(schedule.due_row, "tenant_suspended")
    return _deferred(schedule, "tenant_suspended")


def _deferred(schedule: LockedSchedule, cause: DeferralCause) -> DueRow:
    return make_dormant(defer(schedule.due_row, cause), schedule.version.version_id)


async def _write_pause(
    tx: Transaction,
    schedules: Sequence[LockedSchedule],
    moments: dict[str, datetime],
    actor: str,
    reason: str | None,
    now: datetime,
    until: datetime | None = None,
) -> None:
    catch_up = pause_effect(actor, reason) is PauseEffect.DEFERS
    await triggers.set_state(tx.conn, moments, "paused", actor, reason, catch_up=catch_up, until=until)
    detail = {"reason": reason} | ({"until": format_time(until)} if until else {})
    for schedule in schedules:
        _announce_expiry(tx, schedule, now)
        events.schedule_event(tx.events, EventType.PAUSED, schedule.version, now, actor=actor, **detail)
        _audit(tx, schedule, actor, "schedule.pause", now, detail)


async def resume_all(
    tx: TenantTransaction,
    schedules: Sequence[LockedSchedule],
    actor: str,
    reason: str | None,
    now: datetime | None = None,
    *,
    leave_to_tick: bool = False,
) -> None:
    """Resume the schedules and reset their breakers. Deferred ones catch up, and the others continue from now.

    With `leave_to_tick`, deferred rows are only made due. That is for a whole tenant, whose rules may be costly.
    """
    now = now or await tx.now()
    if await end_expired_pauses(tx, schedules, now):
        schedules = [each for each in schedules if not each.trigger.pause_has_expired(now)]
    moments = {schedule.trigger.trigger_id: schedule.due_row.change_time(now) for schedule in schedules}
    await triggers.set_state(tx.conn, moments, "live")
    timelines = {} if leave_to_tick else await deferred_timelines(tx.conn, schedules)
    placed = await placements.load(
        tx.conn, [each.version for each in schedules if not each.due_row.deferred_after], NEVER
    )
    pacer = pacer_for(tx.conn, tx.tenant_id)
    due_rows = []
    for schedule in schedules:
        due_row, moment = schedule.due_row, moments[schedule.trigger.trigger_id]
        catch_up = due_row.deferred_after is not None
        try:
            if not catch_up:
                timeline = Timeline([schedule.version], placements=placed)
                due_row = await pacer.run(partial(after_change, due_row, timeline, moment))
            elif leave_to_tick:
                due_row = wake(due_row, moment)
            else:
                timeline = timelines[due_row.trigger_id]
                due_row = await pacer.run(partial(catch_up_from_deferral, due_row, timeline, moment))
        except DuecourseError:
            if actor != SYSTEM_ACTOR:
                raise
            due_row = wake(due_row, moment)  # The tick will pause it as undecidable.
        due_rows.append(due_row)
        wake_for(tx, due_row)
        _announce_resume(tx, schedule, actor, reason, now, catch_up)
    await due_index.save(tx.conn, due_rows)
    await failure_streaks.delete(tx.conn, moments)


async def deferred_timelines(conn: Connection, schedules: Sequence[LockedSchedule]) -> dict[str, Timeline]:
    """Return, by id, the timelines of those schedules that are deferred."""
    since = {each.trigger.trigger_id: each.due_row.timeline_since for each in schedules if each.due_row.deferred_after}
    return await triggers.timelines(conn, since, since)


async def delete_all(tx: Transaction, schedules: Sequence[LockedSchedule], actor: str) -> None:
    """Delete the schedules. An overdue due row stays until the tick has recorded its instants as cancelled."""
    if not schedules:
        return
    now = await tx.now()
    await store_deletions(tx, [plan_deletion(tx, schedule, actor, now) for schedule in schedules], now)


def plan_deletion(tx: Transaction, schedule: LockedSchedule, actor: str, now: datetime) -> Stopped:
    """Add the event and the audit entry of a deletion, which `store_deletions` must then store."""
    _announce_expiry(tx, schedule, now)
    events.definition_event(tx.events, EventType.DELETED, schedule.version, now, actor)
    _audit(tx, schedule, actor, "schedule.delete", now, None, schedule.version.to_json())
    return _stop(tx, schedule, now, deleted=True)


async def store_deletions(tx: Transaction, deleted: Sequence[Stopped], now: datetime) -> None:
    if not deleted:
        return
    moments = {due_row.trigger_id: at for at, due_row, _ in deleted}
    await placements.end(tx.conn, [(each.version, each.at) for each in deleted])
    # An overdue row is inserted again, not saved, because this transaction may have written it already.
    await due_index.delete(tx.conn, moments)
    if overdue := [due_row for _, due_row, _ in deleted if not due_row.dormant]:
        await due_index.insert(tx.conn, overdue)
    await triggers.set_state(tx.conn, moments, "deleted")
    await _end_waiting_runs(tx, moments, "deleted", now)
    await failure_streaks.delete(tx.conn, moments)


def wake_for(tx: Transaction, due_row: DueRow) -> None:
    """Tell the worker that owns this row when it is next due."""
    if LONG_AGO <= due_row.next_instant < NEVER:
        tx.wakeups.instant_due(due_row.partition_id, due_row.next_instant)


def _stop(tx: Transaction, schedule: LockedSchedule, now: datetime, *, deleted: bool) -> Stopped:
    moment = schedule.due_row.change_time(now)
    due_row = after_stop(schedule.due_row, schedule.version, moment, deleted=deleted)
    wake_for(tx, due_row)
    return Stopped(moment, due_row, schedule.version)


async def _end_waiting_runs(
    tx: Transaction, trigger_ids: Collection[str], cause: Literal["paused", "deleted"], now: datetime
) -> StoppedRuns:
    """Cancel the waiting runs and the running backfills. A run in flight goes on, but is not retried."""
    runs = await run_writer.with_versions(tx.conn, await open_runs.lock_of_schedules(tx.conn, trigger_ids))
    for run in runs:
        run.stop(cause, now)
    cancelled = sum(run.state == "cancelled" for run in runs)
    await run_writer.save_transitions(tx, runs, now)
    await backfills.cancel_of_schedules(tx.conn, trigger_ids, now)
    return StoppedRuns(cancelled, len(runs) - cancelled)


def _audit(
    tx: Transaction,
    schedule: LockedSchedule,
    actor: str,
    action: str,
    now: datetime,
    detail: object,
    definition: object = None,
) -> None:
    trigger = schedule.trigger
    prior = definition or {"state": trigger.state, "actor": trigger.pause_actor, "reason": trigger.pause_reason}
    entry = AuditEntry(trigger.tenant_id, actor, action, now, trigger.name, trigger.trigger_id, prior, detail)
    tx.audit_entries.append(entry)
