"""One schedule at a time, and the lists of schedules and versions."""

from typing import Any

from scheduler.api import paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response, instant_or_null
from scheduler.api.idempotency import HEADER, Action, change_once, keyed_digest
from scheduler.api.preconditions import check_preconditions, is_conditional
from scheduler.api.schedule_lookup import history_id, matching_schedule, named_schedule, schedule_etag
from scheduler.api.schedule_puts import put_in_group, saved_response
from scheduler.api.schedule_views import add_recent_runs, schedule_views, version_views
from scheduler.operations import lifecycle, pauses, schedules
from scheduler.operations.schedules import Saved
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage.database import Connection
from scheduler.storage.listings import schedules as listing
from schemas.api.definition import Definition
from schemas.api.queries import DryRunQuery, PageQuery, SchedulesQuery
from schemas.api.schedules import EditView, PauseBody, PausedView, ResumeBody, ResumedView, SchedulePatch, ScheduleView
from schemas.times import format_instant

_RECENT_RUN_BYTES = 150
_CALENDAR_BYTES = 16 * 1024


async def list_schedules(context: RequestContext, query: SchedulesQuery) -> Response:
    name, _, trigger_id = (paging.position(query, f"{paging.NAME} {paging.UUID}") or "").partition(" ")
    calendars: set[str] = set()

    def size(row: listing.ScheduleRow) -> int:
        """Return the bytes that a row adds to the page, with the calendars loaded to find its next run."""
        further = set(row.calendars) - calendars
        calendars.update(further)
        return row.size + query.recent * _RECENT_RUN_BYTES + len(further) * _CALENDAR_BYTES

    async with context.read_connection() as conn:
        after, now = (name, trigger_id) if name else None, await context.resources.clock.now(conn)
        rows = await listing.page(conn, context.tenant_id, query, after, query.limit + 1, now)
        page = paging.page_of(rows, query.limit, lambda row: f"{row.name} {row.trigger_id}", size)
        views = await schedule_views(conn, context.resources, context.tenant_id, page.rows)
        if query.recent:
            await add_recent_runs(conn, context.tenant_id, views, query.recent)
    return page.response(views)


async def get_schedule(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return await _schedule_response(conn, context)


async def put_schedule(context: RequestContext, body: Definition, query: DryRunQuery) -> Response:
    async def put(tx: TenantTransaction) -> Response:
        if is_conditional(context.request):
            row = await listing.find(tx.conn, context.tenant_id, context.name)
            check_preconditions(context.request, schedule_etag(row) if row else None)
        saved = await schedules.save(tx, context.name, body, dry_run=query.dry_run)
        return _edit_response(saved) if query.dry_run else await _saved_response(tx.conn, context, saved)

    if not query.dry_run and not _has_key_to_honour(context, body) and (response := await put_in_group(context, body)):
        return response
    return await _edit(context, body, query, put)


async def patch_schedule(context: RequestContext, body: SchedulePatch, query: DryRunQuery) -> Response:
    async def patch(tx: TenantTransaction) -> Response:
        await matching_schedule(tx.conn, context)
        saved = await schedules.patch(tx, context.name, body, dry_run=query.dry_run)
        return _edit_response(saved) if query.dry_run else await _saved_response(tx.conn, context, saved)

    return await _edit(context, body, query, patch)


async def _edit(context: RequestContext, body: Definition, query: DryRunQuery, edit: Action) -> Response:
    if not query.dry_run and _has_key_to_honour(context, body):
        compared = body.recurrence if body.recurrence.in_ else keyed_digest(context, body)
        return await change_once(context, compared, edit, lambda tx: _schedule_response(tx.conn, context))
    async with context.tenant_transaction() as tx:
        return await edit(tx)


def _has_key_to_honour(context: RequestContext, body: Definition) -> bool:
    """Only an edit with `in` or a condition cannot simply be repeated, so only those honour an `Idempotency-Key`."""
    return HEADER in context.request.headers and bool(body.recurrence.in_ or is_conditional(context.request))


def _edit_response(saved: Saved) -> Response:
    return Response(
        EditView(
            dry_run=True,
            outcome=saved.outcome,
            changed=saved.changed,
            added=[format_instant(instant) for instant in saved.added],
            removed=[format_instant(instant) for instant in saved.removed],
            compared_through=instant_or_null(saved.compared_through),
            warnings=saved.warnings,
        )
    )


async def _saved_response(conn: Connection, context: RequestContext, saved: Saved) -> Response:
    return saved_response(await _schedule_response(conn, context), saved)


async def delete_schedule(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await matching_schedule(tx.conn, context)
        await lifecycle.delete(tx, context.name)
    return NO_CONTENT


async def pause_schedule(context: RequestContext, body: PauseBody) -> Response:
    async with context.tenant_transaction() as tx:
        await matching_schedule(tx.conn, context)
        stopped = await pauses.pause(tx, context.name, body.reason, body.until)
        return await _schedule_response(
            tx.conn, context, PausedView, runs_cancelled=stopped.cancelled, runs_in_flight=stopped.in_flight
        )


async def resume_schedule(context: RequestContext, body: ResumeBody) -> Response:
    async with context.tenant_transaction() as tx:
        await matching_schedule(tx.conn, context)
        resumed = await pauses.resume(tx, context.name, catch_up=body.catch_up)
        return await _schedule_response(tx.conn, context, ResumedView, **resumed._asdict())


async def list_versions(context: RequestContext, query: PageQuery) -> Response:
    below = paging.numeric_position(query, paging.NUMBER)
    async with context.read_connection() as conn:
        rows = await listing.versions_page(conn, await history_id(conn, context), below, query.limit + 1)
        page = paging.page_of(rows, query.limit, lambda row: row.number, lambda row: row.size)
        return page.response(await version_views(conn, context.resources.key_ring, page.rows))


async def _schedule_response(
    conn: Connection, context: RequestContext, model: type[ScheduleView] = ScheduleView, **more: Any
) -> Response:
    row = await named_schedule(conn, context)
    [view] = await schedule_views(conn, context.resources, context.tenant_id, [row], model, **more)
    return Response(view, etag=schedule_etag(row))
