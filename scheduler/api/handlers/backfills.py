"""Backfills."""

from typing import Any

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response, time_or_null
from scheduler.api.idempotency import change_once
from scheduler.api.schedule_lookup import history_id, matching_schedule
from scheduler.operations import backfills
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import backfills as stored_backfills
from scheduler.storage.backfills import Backfill
from scheduler.storage.database import Connection
from scheduler.storage.listings import backfills as listing
from schemas.api.queries import PageQuery
from schemas.api.runs import BackfillBody
from schemas.errors import NotFound
from schemas.times import format_instant, format_time


async def start_backfill(context: RequestContext, body: BackfillBody) -> Response:
    async def start(tx: TenantTransaction) -> Response:
        await matching_schedule(tx.conn, context)
        backfill_id = await backfills.start(tx, context.name, body.start, body.to)
        warnings = await backfills.warnings_for(tx.conn, context.tenant_id, context.name, body.start, body.to)
        return Response((await _answer(tx.conn, context, backfill_id)).body | {"warnings": warnings}, 201)

    if not body.dry_run:
        return await change_once(context, body, start)
    async with context.read_connection() as conn:
        await matching_schedule(conn, context)
        found = await backfills.estimate(conn, context.resources, context.tenant_id, context.name, body.start, body.to)
        warnings = await backfills.warnings_for(conn, context.tenant_id, context.name, body.start, body.to)
    return Response(
        {
            "dry_run": True,
            "would_run": found.would_run,
            "already_ran": found.already_ran,
            "truncated": found.truncated,
            "sample": [format_instant(instant) for instant in found.sample],
            "warnings": warnings,
        }
    )


async def list_backfills(context: RequestContext, query: PageQuery) -> Response:
    below = paging.position(query, paging.UUID)
    async with context.read_connection() as conn:
        found = await listing.page(conn, await history_id(conn, context), below, query.limit + 1)
    page = paging.page_of(found, query.limit, lambda backfill: backfill.backfill_id)
    return page.answer([_view(backfill, context.name) for backfill in page.rows])


async def get_backfill(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return await _answer(conn, context, context.id)


async def cancel_backfill(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await backfills.cancel(tx, context.name, context.id)
        return await _answer(tx.conn, context, context.id)


async def _answer(conn: Connection, context: RequestContext, backfill_id: str) -> Response:
    backfill = await stored_backfills.get(conn, await history_id(conn, context), backfill_id)
    if backfill is None:
        raise NotFound(f"there is no backfill {backfill_id}")
    return Response(_view(backfill, context.name))


def _view(backfill: Backfill, schedule_name: str) -> dict[str, Any]:
    begun = backfill.done_through >= backfill.from_instant
    return {
        "id": backfill.backfill_id,
        "schedule_name": schedule_name,
        "from": format_instant(backfill.from_instant),
        "to": format_instant(backfill.to_instant),
        "state": backfill.state,
        "done_through": format_instant(backfill.done_through) if begun else None,
        "progress": _progress(backfill),
        "runs_created": backfill.runs_created,
        "already_ran": backfill.already_ran,
        "created_at": format_time(backfill.created_at),
        "created_by": backfill.created_by,
        "finished_at": time_or_null(backfill.finished_at),
    }


def _progress(backfill: Backfill) -> float:
    if backfill.state == "done" or backfill.done_through >= backfill.to_instant:
        return 1.0
    if backfill.done_through <= backfill.from_instant:
        return 0.0
    return (backfill.done_through - backfill.from_instant) / (backfill.to_instant - backfill.from_instant)
