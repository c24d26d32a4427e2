"""Backfills."""

from collections.abc import Sequence

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response, time_or_null
from scheduler.api.idempotency import change_once
from scheduler.api.schedule_lookup import history_id, matching_schedule
from scheduler.operations import backfills
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import actor_names
from scheduler.storage import backfills as stored_backfills
from scheduler.storage.backfills import Backfill
from scheduler.storage.database import Connection
from schemas.api.queries import PageQuery
from schemas.api.runs import BackfillBody, BackfillEstimateView, BackfillView, StartedBackfillView
from schemas.errors import NotFound
from schemas.times import format_instant, format_time


async def start_backfill(context: RequestContext, body: BackfillBody) -> Response:
    async def start(tx: TenantTransaction) -> Response:
        await matching_schedule(tx.conn, context)
        backfill = await backfills.start(tx, context.name, body.start, body.to, allow_repeats=body.allow_repeats)
        warnings = await backfills.warnings_for(
            tx.conn, tx.resources, context.tenant_id, context.name, body.start, body.to
        )
        [view] = await _views(tx.conn, context.name, [backfill])
        return Response(StartedBackfillView(**view.model_dump(by_alias=True), warnings=warnings), 201)

    if not body.dry_run:
        return await change_once(context, body, start)
    async with context.read_connection() as conn:
        await matching_schedule(conn, context)
        found = await backfills.estimate(conn, context.resources, context.tenant_id, context.name, body.start, body.to)
        warnings = await backfills.warnings_for(
            conn, context.resources, context.tenant_id, context.name, body.start, body.to
        )
    return Response(
        BackfillEstimateView(
            dry_run=True,
            would_run=found.would_run,
            already_ran=found.already_ran,
            truncated=found.truncated,
            sample=[format_instant(instant) for instant in found.sample],
            warnings=warnings,
        )
    )


async def list_backfills(context: RequestContext, query: PageQuery) -> Response:
    below = paging.position(query, paging.UUID)
    async with context.read_connection() as conn:
        found = await stored_backfills.page(conn, await history_id(conn, context), below, query.limit + 1)
        page = paging.page_of(found, query.limit, lambda backfill: backfill.backfill_id)
        return page.response(await _views_with_failures(conn, context, page.rows))


async def get_backfill(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        backfill = await stored_backfills.get(conn, await history_id(conn, context), context.id)
        if backfill is None:
            raise NotFound(f"there is no backfill {context.id}")
        [view] = await _views_with_failures(conn, context, [backfill])
    return Response(view)


async def cancel_backfill(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        [view] = await _views(tx.conn, context.name, [await backfills.cancel(tx, context.name, context.id)])
    return Response(view)


async def _views_with_failures(
    conn: Connection, context: RequestContext, found: Sequence[Backfill]
) -> list[BackfillView]:
    failures = await stored_backfills.count_failures(conn, found)
    views = await _views(conn, context.name, found)
    for view in views:
        view.runs_failed = failures[view.id]
    return views


async def _views(conn: Connection, schedule_name: str, found: Sequence[Backfill]) -> list[BackfillView]:
    names = await actor_names.of(conn, [backfill.created_by for backfill in found])
    return [_view(backfill, schedule_name, names.get(backfill.created_by)) for backfill in found]


def _view(backfill: Backfill, schedule_name: str, created_by_name: str | None) -> BackfillView:
    begun = backfill.done_through >= backfill.from_instant
    return BackfillView(
        id=backfill.backfill_id,
        schedule_name=schedule_name,
        **{"from": format_instant(backfill.from_instant)},
        to=format_instant(backfill.to_instant),
        state=backfill.state,
        done_through=format_instant(backfill.done_through) if begun else None,
        progress=_progress(backfill),
        runs_created=backfill.runs_created,
        already_ran=backfill.already_ran,
        created_at=format_time(backfill.created_at),
        created_by=backfill.created_by,
        created_by_name=created_by_name,
        finished_at=time_or_null(backfill.finished_at),
    )


def _progress(backfill: Backfill) -> float:
    if backfill.state == "done" or backfill.done_through >= backfill.to_instant:
        return 1.0
    if backfill.done_through <= backfill.from_instant:
        return 0.0
    return (backfill.done_through - backfill.from_instant) / (backfill.to_instant - backfill.from_instant)
