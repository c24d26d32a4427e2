"""Asking for a job that acts on many schedules, estimating one, and cancelling one."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from scheduler.decisions.bulk import BulkJob, Standing, Tally, queue_of, why_left_alone
from scheduler.ids import new_id
from scheduler.operations import backfills, pauses
from scheduler.operations.transactions import Resources, TenantTransaction, existing_tenant, refuse_if_blocked
from scheduler.storage import bulk_jobs
from scheduler.storage.database import Connection
from scheduler.storage.listings import selections
from schemas.api.bulk import BulkBody, BulkSelect
from schemas.errors import Conflict, InvalidInput, NotFound
from schemas.vocabulary import SYSTEM_ACTOR

MAX_SCHEDULES = 250_000
MAX_RUNNING = 10  # in each of a tenant's queues
JOBS_KEPT = 1000  # for one tenant
_SAMPLE_SIZE = 100


class Selected(NamedTuple):
    trigger_ids: list[str]
    unknown_names: list[str]


class Estimate(NamedTuple):
    tally: Tally
    sample: list[str]
    unknown_names: list[str]
    pauses_to_lift: list[selections.AlikePauses]


async def select(conn: Connection, resources: Resources, tenant_id: str, wanted: BulkSelect) -> Selected:
    """Return the schedules that match now. It needs no lock, so that a large selection keeps no write waiting."""
    found = await _statement(conn, tenant_id, wanted, await resources.clock.now(conn))
    unknown = await selections.unknown_names(conn, tenant_id, wanted.names or ())
    return Selected(await selections.ids(conn, found, MAX_SCHEDULES + 1), unknown)


async def _statement(conn: Connection, tenant_id: str, wanted: BulkSelect, now: datetime) -> sa.Select[Any]:
    """Select also what running jobs will bring into the wanted state, so that a resume can follow its pause at once."""
    running = await bulk_jobs.running(conn, tenant_id)
    if wanted.pause_reason or wanted.pause_job or wanted.state == "paused":
        ahead = [job for job in running if job.action == "pause" and wanted.pause_reason in (None, job.reason)]
        ahead = [job for job in ahead if wanted.pause_job in (None, job.job_id)]
    else:
        ahead = [job for job in running if job.action == "resume" and wanted.state]
    return await selections.statement(conn, tenant_id, wanted, [job.job_id for job in ahead], now)


async def estimate(conn: Connection, resources: Resources, tenant_id: str, body: BulkBody) -> Estimate:
    now, wanted, tally = await resources.clock.now(conn), body.select, Tally()
    await _check_request(conn, resources, tenant_id, body, now)
    found = await _statement(conn, tenant_id, wanted, now)
    groups = await selections.groups(conn, found, wanted, now)
    _check_count(body, sum(group.schedules for group in groups))
    for paused, by_system, is_earlier, matches_now, count in groups:
        if not matches_now and not paused and wanted.state != "live":
            paused, matches_now, is_earlier = True, True, False  # by the earlier job
        elif not matches_now and wanted.state == "live":
            paused, matches_now = by_system, not by_system
        standing = Standing("live")
        if paused:
            standing = Standing("paused", SYSTEM_ACTOR if by_system else "", pause_is_earlier=is_earlier)
        if paused and matches_now:
            standing = standing._replace(pause_reason=wanted.pause_reason, pause_job_id=wanted.pause_job)
        if cause := why_left_alone(body.action, wanted.model_dump(), standing):
            tally.leave(cause, count)
        else:
            tally.changed += count
    unknown = await selections.unknown_names(conn, tenant_id, wanted.names or ())
    lifted = await selections.pauses_to_lift(conn, found, wanted, now, _SAMPLE_SIZE) if body.action == "resume" else []
    return Estimate(tally, await selections.first_names(conn, found, _SAMPLE_SIZE), unknown, lifted)


async def start(tx: TenantTransaction, body: BulkBody, selected: Selected) -> BulkJob:
    """Store a job, which `bulk_steps` then carries out."""
    now, matched = await tx.now(), len(selected.trigger_ids)
    await _check_request(tx.conn, tx.resources, tx.tenant_id, body, now)
    _check_count(body, matched)
    queue = queue_of(body.action)
    if sum(job.action in queue for job in await bulk_jobs.running(tx.conn, tx.tenant_id)) >= MAX_RUNNING:
        why = f"the tenant already has {MAX_RUNNING} bulk jobs running that {' or '.join(queue)}; wait, or cancel one"
        raise Conflict(why, cause="too_many_bulk_jobs")
    job = BulkJob(
        job_id=new_id(),
        tenant_id=tx.tenant_id,
        action=body.action,
        selection=body.select.model_dump(exclude_unset=True),
        unknown_names=selected.unknown_names,
        reason=body.reason,
        until=body.until,
        catch_up=body.catch_up,
        from_instant=body.start,
        to_instant=body.to,
        allow_repeats=body.allow_repeats,
        matched=matched,
        created_at=now,
        created_by=tx.actor,
    )
    if not matched:
        job.state, job.finished_at = "done", now
    await bulk_jobs.forget_oldest(tx.conn, tx.tenant_id, JOBS_KEPT - 1)
    await bulk_jobs.insert(tx.conn, job, selected.trigger_ids)
    shown = job.selection | ({"names": body.select.names[:_SAMPLE_SIZE]} if body.select.names else {})
    detail = {"action": job.action, "select": shown, "reason": job.reason, "matched": matched}
    tx.audit("bulk.start", now, job.job_id, detail=detail)
    tx.wakeups.loops.add("bulk")
    return job


async def _check_request(conn: Connection, resources: Resources, tenant_id: str, body: BulkBody, now: datetime) -> None:
    options = {
        "until": (body.until, "pause"),
        "catch_up": (body.catch_up, "resume"),
        "from": (body.start, "backfill"),
        "to": (body.to, "backfill"),
        "allow_repeats": (body.allow_repeats, "backfill"),
    }
    for field, (value, action) in options.items():
        if value and action != body.action:
            raise InvalidInput(field, f"is only for the action {action}")
    pauses.check_until(body.until, now)
    if body.action == "backfill":
        if not (body.start and body.to):
            raise InvalidInput("to" if body.start else "from", "is required for the action backfill")
        backfills.check_range(resources, body.start, body.to, now)
    if body.action not in ("pause", "delete"):
        refuse_if_blocked(await existing_tenant(conn, tenant_id), f"{body.action} schedules")


def _check_count(body: BulkBody, matched: int) -> None:
    if matched > MAX_SCHEDULES:
        raise InvalidInput("select", f"matches more than {MAX_SCHEDULES:,} schedules; act on them in parts")
    if body.expect_matched not in (None, matched):
        why = f"the selection now matches {matched:,}, not {body.expect_matched:,}, so nothing was done"
        raise Conflict(why, cause="selection_changed")


async def named(conn: Connection, tenant_id: str, job_id: str) -> BulkJob:
    if job := await bulk_jobs.get(conn, tenant_id, job_id):
        return job
    raise NotFound("there is no bulk job with that id")


async def cancel(tx: TenantTransaction, job_id: str) -> BulkJob:
    """Stop a job from reaching further schedules. What it has done stays."""
    job = await named(tx.conn, tx.tenant_id, job_id)
    if job.state == "running":
        job.state, job.finished_at = "cancelled", await tx.now()
        await bulk_jobs.save(tx.conn, job)
        tx.audit("bulk.cancel", job.finished_at, job.job_id, detail={"action": job.action, "changed": job.changed})
    return job
