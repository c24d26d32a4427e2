"""Exclusion calendars."""

import orjson

from scheduler.api import paging
from scheduler.api.calendar_views import calendar_view
from scheduler.api.context import NO_CONTENT, RequestContext, Response, to_json
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.operations import calendars
from scheduler.storage import calendars as stored_calendars
from scheduler.storage.calendars import StoredCalendar
from schemas.api.calendars import CalendarBody
from schemas.api.queries import PageQuery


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


async def put_calendar(context: RequestContext, body: CalendarBody) -> Response:
    async with context.tenant_transaction() as tx:
        stored = await stored_calendars.find(tx.conn, context.tenant_id, context.name)
        check_preconditions(context.request, _etag(stored) if stored else None)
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
