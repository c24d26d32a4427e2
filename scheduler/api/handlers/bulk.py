"""Jobs that act on many schedules."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
import psycopg

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response, time_or_null, to_json
from scheduler.api.idempotency import change_once
from scheduler.api.request_slots import Preempted
from scheduler.decisions.bulk import BulkJob, Tally
from scheduler.operations import bulk, bulk_steps
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import bulk_jobs
from schemas.api.bulk import BulkBody, BulkEstimateView, BulkJobView, BulkRefusalView, BulkSelect, LiftedPausesView
from schemas.api.queries import PageQuery
from schemas.errors import DuecourseError
from schemas.times import format_time

# A request carries out a job of up to this size itself, for up to this long, so that it needs no worker.
SMALL_JOB = 2000
_FINISH_WITHIN_S = 20


async def start_bulk_job(context: RequestContext, body: BulkBody) -> Response:
    if body.dry_run:
        return await _estimate(context, body)
    async with context.read_connection() as conn:
        selected = await bulk.select(conn, context.resources, context.tenant_id, body.select)

    async def start(tx: TenantTransaction) -> Response:
        return _response(await bulk.start(tx, body, selected))

    response = await change_once(context, body, start)
    started = orjson.loads(to_json(response.body))  # A repeated request has the stored answer.
    job = await _finish_if_small(context, started["id"])
    return replace(_response(job), headers=response.headers) if job else response


async def _finish_if_small(context: RequestContext, job_id: str) -> BulkJob | None:
    """Return the job as far as it gets. It raises nothing, as the request would then be repeated or seem undone."""
    job, moved, ends_at = None, True, time.monotonic() + _FINISH_WITHIN_S
    with suppress(DuecourseError, psycopg.Error, Preempted):
        async with context.read_connection() as conn:
            job = await bulk.named(conn, context.tenant_id, job_id)
        while moved and job.state == "running" and job.matched <= SMALL_JOB and time.monotonic() < ends_at:
            with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected, Preempted):
                async with context.tenant_transaction() as tx:
                    stepped = await bulk_steps.step_now(tx, job_id)
                job, moved = stepped
    return job


async def _estimate(context: RequestContext, body: BulkBody) -> Response:
    async with context.read_connection() as conn:
        tally, sample, unknown, lifted = await bulk.estimate(conn, context.resources, context.tenant_id, body)
    return Response(
        BulkEstimateView(
            dry_run=True,
            action=body.action,
            matched=tally.changed + tally.unchanged,
            **_counts(tally),
            unknown_names=unknown,
            sample=sample,
            pauses=[LiftedPausesView(**each._asdict()) for each in lifted],
        )
    )


async def list_bulk_jobs(context: RequestContext, query: PageQuery) -> Response:
    below = paging.numeric_position(query)
    async with context.read_connection() as conn:
        page = await paging.page_in_steps(
            lambda last, count: bulk_jobs.page(conn, context.tenant_id, last.number if last else below, count),
            query.limit,
            lambda job: job.number,
            _size,
        )
    return page.response([_view(job) for job in page.rows])


def _size(job: BulkJob) -> int:
    return len(orjson.dumps(job))


async def get_bulk_job(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return Response(_view(await bulk.named(conn, context.tenant_id, context.id)))


async def cancel_bulk_job(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        return Response(_view(await bulk.cancel(tx, context.id)))


def _response(job: BulkJob) -> Response:
    return Response(_view(job), 202 if job.state == "running" else 200)


def _counts(tally: Tally) -> dict[str, Any]:
    return {"changed": tally.changed, "unchanged": tally.unchanged, "refused": tally.refused, "causes": tally.causes}


def _view(job: BulkJob) -> BulkJobView:
    return BulkJobView(
        id=job.job_id,
        dry_run=False,
        action=job.action,
        state=job.state,
        progress=job.handled / job.matched if job.matched else 1.0,
        select=BulkSelect.model_construct(**job.selection),
        reason=job.reason,
        until=time_or_null(job.until),
        catch_up=job.catch_up,
        **{"from": time_or_null(job.from_instant)},
        to=time_or_null(job.to_instant),
        matched=job.matched,
        **_counts(job),
        unknown_names=job.unknown_names,
        refusals=[BulkRefusalView(**each) for each in job.refusals],
        runs_cancelled=job.runs_cancelled,
        created_at=format_time(job.created_at),
        created_by=job.created_by,
        created_by_name=job.created_by_name,
        finished_at=time_or_null(job.finished_at),
    )
