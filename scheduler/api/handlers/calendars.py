"""Exclusion calendars."""

import orjson

from scheduler.api import paging
from scheduler.api.calendar_edit_views import edit_view, revision_view
from scheduler.api.calendar_views import calendar_view
from scheduler.api.context import NO_CONTENT, RequestContext, Response, to_json
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.operations import calendars
from scheduler.storage import calendar_revisions
from scheduler.storage import calendars as stored_calendars
from scheduler.storage.calendars import StoredCalendar
from schemas.api.calendars import CalendarBody
from schemas.api.queries import DryRunQuery, PageQuery


async def list_calendars(context: RequestContext, query: PageQuery) -> Response:
    after = paging.position(query, paging.NAME)

    async def read(last: tuple[str, bytes] | None, count: int) -> list[tuple[str, bytes]]:
        found = await stored_calendars.page(conn, context.tenant_id, last[0] if last else after, count)
        return [(calendar.name, to_json(calendar_view(calendar, now))) for calendar in found]

    async with context.read_connection() as conn:
        now = await context.resources.clock.now(conn)
        page = await paging.page_in_steps(read, query.limit, lambda view: view[0], lambda view: len(view[1]))
    return page.response([orjson.Fragment(text) for _, text in page.rows])


async def get_calendar(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        stored = await calendars.get(conn, context.tenant_id, context.name)
        now = await context.resources.clock.now(conn)
    return Response(calendar_view(stored, now), etag=_etag(stored))


async def list_revisions(context: RequestContext, query: PageQuery) -> Response:
    below = paging.numeric_position(query)

    async def read(last: tuple[int, bytes] | None, count: int) -> list[tuple[int, bytes]]:
        found = await calendar_revisions.page(conn, context.tenant_id, context.name, last[0] if last else below, count)
        return [(revision.revision_id, to_json(revision_view(revision))) for revision in found]

    async with context.read_connection() as conn:
        page = await paging.page_in_steps(read, query.limit, lambda view: view[0], lambda view: len(view[1]))
        if not page.rows:
            await calendars.get(conn, context.tenant_id, context.name)
    return page.response([orjson.Fragment(text) for _, text in page.rows])


async def put_calendar(context: RequestContext, body: CalendarBody, query: DryRunQuery) -> Response:
    async with context.tenant_transaction() as tx:
        stored = await stored_calendars.find(tx.conn, context.tenant_id, context.name)
        check_preconditions(context.request, _etag(stored) if stored else None)
        if query.dry_run:
            return Response(edit_view(await calendars.dry_run(tx, context.name, body, stored), exists=bool(stored)))
        saved = await calendars.save(tx, context.name, body, stored)
        now = await tx.now()
    return Response(calendar_view(saved, now), 200 if stored else 201, _etag(saved))


async def delete_calendar(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        stored = await calendars.get(tx.conn, context.tenant_id, context.name)
        check_preconditions(context.request, _etag(stored))
        await calendars.delete(tx, stored)
    return NO_CONTENT


def _etag(calendar: StoredCalendar) -> str:
    return etag_of(calendar.revision, calendar.created_at)
