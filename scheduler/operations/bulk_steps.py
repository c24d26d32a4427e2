"""Carrying out bulk jobs in short steps, through the operations of single schedules.

A step holds the tenant's lock. It commits its changes together with the job's progress, so a crash repeats nothing.
"""

import time
from collections.abc import Sequence
from datetime import datetime

from scheduler.decisions.bulk import BulkJob, Standing, jobs_ahead, next_jobs, why_left_alone
from scheduler.operations import backfills, bulk, calendar_moves, lifecycle, pauses, runs
from scheduler.operations.lifecycle import LockedSchedule
from scheduler.operations.transactions import TenantTransaction, subtransaction
from scheduler.storage import backfills as stored_backfills
from scheduler.storage import bulk_jobs, bulk_pauses, outbox, triggers
from scheduler.storage.triggers import Trigger
from schemas.errors import DuecourseError, Unavailable

STEP_S = 0.15  # A step begins no further schedules after this long.
_MAX_BACKFILLS = backfills.MAX_RUNNING - 10  # The rest is for those that are started one by one.


async def step_next(tx: TenantTransaction) -> bool:
    """Take a step of the tenant's first job that can, and return whether any could."""
    for queued in next_jobs(await bulk_jobs.running(tx.conn, tx.tenant_id)):
        if await _step(tx, await bulk.named(tx.conn, tx.tenant_id, queued.job_id)):
            return True
    return False


async def step_now(tx: TenantTransaction, job_id: str) -> tuple[BulkJob, bool]:
    """Take a step of this job, unless an earlier one has yet to reach its schedules. Return whether it moved."""
    job = await bulk.named(tx.conn, tx.tenant_id, job_id)
    if job.state != "running":
        return job, False
    ahead = jobs_ahead(job_id, await bulk_jobs.running(tx.conn, tx.tenant_id))
    return job, not await bulk_jobs.overlaps(tx.conn, job_id, [each.job_id for each in ahead]) and await _step(tx, job)


async def _step(tx: TenantTransaction, job: BulkJob) -> bool:
    if job.action == "resume" and await outbox.is_overflowing(tx.conn, tx.tenant_id):
        return False
    ends_at, handled = time.monotonic() + STEP_S, job.handled
    while part := await bulk_jobs.first_part(tx.conn, job.job_id):
        left = await _step_part(tx, job, part.trigger_ids, ends_at)
        await bulk_jobs.keep_of_part(tx.conn, job.job_id, part.position, left)
        if left or time.monotonic() >= ends_at:
            break
    if job.handled >= job.matched:
        job.state, job.finished_at = "done", await tx.now()
    if moved := job.handled > handled:
        await bulk_jobs.save(tx.conn, job)
    return moved


async def _step_part(tx: TenantTransaction, job: BulkJob, trigger_ids: Sequence[str], ends_at: float) -> list[str]:
    """Act on some of these schedules, and return the ids of those that are left."""
    room = len(trigger_ids)
    if job.action == "backfill":
        room = min(room, _MAX_BACKFILLS - await stored_backfills.count_running(tx.conn, tx.tenant_id))
        if room <= 0:
            return list(trigger_ids)
    found = await triggers.by_ids(tx.conn, trigger_ids)
    standings = await _standings(tx, job, list(found.values()))
    if job.action == "pause" and (earlier := [key for key, each in standings.items() if each.state == "paused"]):
        await bulk_pauses.mark_earlier(tx.conn, job, earlier)
    waiting = []
    for trigger_id in trigger_ids:
        if cause := why_left_alone(job.action, job.selection, standings.get(trigger_id, Standing("deleted"))):
            job.leave(cause)
        else:
            waiting.append(found[trigger_id])
    # Batches start small, because a tenant chooses what its rules cost, and they halve around a refusal.
    size = largest = 1 if job.action == "backfill" or job.catch_up else room
    if job.action == "resume" or job.until:
        size = min(size, 10)
    while waiting and room > 0:
        batch = waiting
        try:
            _check_may_act(tx, job, await tx.now())
            count = await _act_on_some(tx, job, batch := waiting[: min(size, room)])
        except Unavailable:
            raise
        except DuecourseError as error:
            if batch is not waiting and len(batch) > 1:
                size = len(batch) // 2
                continue
            for trigger in batch:
                job.refuse(trigger.name, error.cause or "invalid_input", str(error))
            count = len(batch)
        else:
            size = min(largest, 9 * size)
        waiting, room = waiting[count:], room - count
        if time.monotonic() >= ends_at:
            break
    return [trigger.trigger_id for trigger in waiting]


def _check_may_act(tx: TenantTransaction, job: BulkJob, now: datetime) -> None:
    """Raise what refuses every schedule alike."""
    if job.action not in ("pause", "delete"):
        tx.refuse_if_blocked(f"{job.action} a schedule")
    if job.until and job.until <= now:
        raise DuecourseError("the pause's end passed before the job reached it", cause="until_passed")


async def _standings(tx: TenantTransaction, job: BulkJob, found: Sequence[Trigger]) -> dict[str, Standing]:
    now = await tx.now()
    paused = {each.trigger_id for each in found if each.state == "paused" and not each.pause_has_expired(now)}
    later: set[str] = set()
    if paused and job.action not in ("pause", "delete"):
        recorded = await triggers.pauses_since(tx.conn, dict.fromkeys(paused, now))
        if recent := {key: each[-1] for key, each in recorded.items() if each[-1].paused_at > job.created_at}:
            in_order = await bulk_jobs.pauses_ahead_of(tx.conn, job)
            later = {key for key, pause in recent.items() if (pause.actor, pause.reason) not in in_order}
    origins = await bulk_pauses.origins(tx.conn, paused) if paused else {}

    def standing(trigger: Trigger) -> Standing:
        if not (origin := origins.get(trigger.trigger_id)):
            return Standing("deleted" if trigger.state == "deleted" else "live")
        actor, reason, is_later = trigger.pause_actor, trigger.pause_reason, trigger.trigger_id in later
        return Standing("paused", actor, reason, is_later, origin.pause_job_id, origin.pause_is_earlier)

    return {each.trigger_id: standing(each) for each in found}


async def _act_on_some(tx: TenantTransaction, job: BulkJob, candidates: Sequence[Trigger]) -> int:
    """Act on the first of the candidates, all or none, in the name of whoever asked. Return on how many."""
    async with subtransaction(tx, tx.tenant, job.created_by) as asked:
        schedules = await lifecycle.lock_batch(tx.conn, candidates)
        locked = {each.trigger.trigger_id for each in schedules}
        if not locked or locked != {each.trigger_id for each in candidates[: len(locked)]}:
            raise DuecourseError("its due row or its version is missing", cause="damaged")
        cancelled = await _act(asked, job, schedules)
        for entry in asked.audit_entries:
            if entry.actor == job.created_by:
                entry.detail = {**(entry.detail or {}), "reason": job.reason, "bulk_id": job.job_id}
    job.changed += len(schedules)
    job.runs_cancelled += cancelled
    return len(schedules)


async def _act(tx: TenantTransaction, job: BulkJob, schedules: Sequence[LockedSchedule]) -> int:
    """Do the job's action, and return how many waiting runs a pause cancelled."""
    name = schedules[0].trigger.name
    if job.action == "pause":
        schedules, now = await calendar_moves.brought_up_to_date(tx, schedules), await tx.now()
        _check_may_act(tx, job, now)
        stopped = await lifecycle.pause_all(tx, schedules, tx.actor, job.reason, now, job.until)
        await bulk_pauses.mark_made(tx.conn, job, [each.trigger.trigger_id for each in schedules])
        return stopped.cancelled
    if job.action == "resume" and job.catch_up:
        await pauses.resume(tx, name, catch_up=True, reason=job.reason)
    elif job.action == "resume":
        await lifecycle.resume_all(tx, await calendar_moves.brought_up_to_date(tx, schedules), tx.actor, job.reason)
    elif job.action == "delete":
        await lifecycle.delete_all(tx, schedules, tx.actor)
    elif job.action == "run":
        await runs.run_all(tx, [each.version for each in schedules], None, paced=tx.tenant.catchup_rate_pct > 0)
    else:
        assert job.from_instant
        assert job.to_instant
        await backfills.start(tx, name, job.from_instant, job.to_instant, allow_repeats=job.allow_repeats)
    return 0
