"""Exclusion calendars."""

from typing import Any

import orjson

from scheduler.api import paging
from scheduler.api.call import NO_CONTENT, Answer, Call
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.operations import calendars
from scheduler.storage import calendars as stored_calendars
from scheduler.storage.calendars import StoredCalendar
from scheduler.storage.database import Connection
from schemas.api.calendars import CalendarBody
from schemas.api.queries import PageQuery
from schemas.errors import NotFound
from schemas.json_bytes import compact_json
from schemas.times import format_time


async def list_calendars(call: Call, query: PageQuery) -> Answer:
    after = paging.position(query, paging.NAME)

    async def read(last: tuple[str, bytes] | None, count: int) -> list[tuple[str, bytes]]:
        found = await stored_calendars.page(conn, call.tenant_id, last[0] if last else after, count)
        return [(calendar.name, compact_json(_view(calendar))) for calendar in found]

    async with call.reading() as conn:
        page = await paging.page_in_steps(read, query.limit, lambda view: view[0], lambda view: len(view[1]))
    return page.answer([orjson.Fragment(text) for _, text in page.rows])


async def get_calendar(call: Call) -> Answer:
    async with call.reading() as conn:
        stored = await _named(conn, call)
    return Answer(_view(stored), etag=_etag(stored))


async def put_calendar(call: Call, body: CalendarBody) -> Answer:
    async with call.changing() as change:
        stored = await stored_calendars.find(change.conn, call.tenant_id, call.name)
        check_preconditions(call.request, _etag(stored) if stored else None)
        saved = await calendars.save(change, call.name, body, stored)
    return Answer(_view(saved), 200 if stored else 201, _etag(saved))


async def delete_calendar(call: Call) -> Answer:
    async with call.changing() as change:
        stored = await _named(change.conn, call)
        check_preconditions(call.request, _etag(stored))
        await calendars.delete(change, stored)
    return NO_CONTENT


async def _named(conn: Connection, call: Call) -> StoredCalendar:
    stored = await stored_calendars.find(conn, call.tenant_id, call.name)
    if stored is None:
        raise NotFound(f"there is no calendar {call.name}")
    return stored


def _etag(calendar: StoredCalendar) -> str:
    return etag_of(calendar.revision, calendar.created_at)


def _view(calendar: StoredCalendar) -> dict[str, Any]:
    return {
        "name": calendar.name,
        **calendar.content,
        "description": calendar.description,
        "revision": calendar.revision,
        "created_at": format_time(calendar.created_at),
        "updated_at": format_time(calendar.updated_at),
    }
