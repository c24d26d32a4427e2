"""One schedule at a time, and the lists of schedules and versions."""

from typing import Any

from scheduler.api import paging
from scheduler.api.call import NO_CONTENT, Answer, Call
from scheduler.api.inputs import validated
from scheduler.api.preconditions import check_preconditions
from scheduler.api.schedule_lookup import history_id, matching_schedule, named_schedule, schedule_etag
from scheduler.api.schedule_views import add_recent_runs, schedule_views, version_views
from scheduler.operations import lifecycle, pauses, schedules
from scheduler.operations.context import Change
from scheduler.storage.database import Connection
from scheduler.storage.listings import schedules as listing
from schemas.api.definition import Definition
from schemas.api.queries import DryRunQuery, PageQuery, SchedulesQuery
from schemas.api.schedules import PauseBody, ResumeBody, SchedulePatch
from schemas.times import format_instant

_RECENT_RUN_BYTES = 150
_CALENDAR_BYTES = 16 * 1024


async def list_schedules(call: Call, query: SchedulesQuery) -> Answer:
    name, _, trigger_id = (paging.position(query, f"{paging.NAME} {paging.UUID}") or "").partition(" ")
    calendars: set[str] = set()

    def size(row: dict[str, Any]) -> int:
        """Also count the calendars that the page must load to find next runs."""
        further = set(row["calendars"]) - calendars
        calendars.update(further)
        return int(row["size"]) + query.recent * _RECENT_RUN_BYTES + len(further) * _CALENDAR_BYTES

    async with call.reading() as conn:
        rows = await listing.page(conn, call.tenant_id, query, (name, trigger_id) if name else None, query.limit + 1)
        page = paging.page_of(rows, query.limit, lambda row: f"{row['name']} {row['trigger_id']}", size)
        views = await schedule_views(conn, call.resources.key_ring, call.tenant_id, page.rows)
        if query.recent:
            await add_recent_runs(conn, call.tenant_id, views, query.recent)
    return page.answer(views)


async def get_schedule(call: Call) -> Answer:
    async with call.reading() as conn:
        return await _answer(conn, call)


async def put_schedule(call: Call, body: Definition, query: DryRunQuery) -> Answer:
    async with call.changing() as change:
        if "If-Match" in call.request.headers or "If-None-Match" in call.request.headers:
            row = await listing.find(change.conn, call.tenant_id, call.name)
            check_preconditions(call.request, schedule_etag(row) if row else None)
        return await _save(change, call, body, query.dry_run)


async def patch_schedule(call: Call, body: SchedulePatch, query: DryRunQuery) -> Answer:
    async with call.changing() as change:
        await matching_schedule(change.conn, call)
        named = {name: getattr(body, name) for name in body.model_fields_set}
        patched = await schedules.patched_definition(change, call.name, named)
        return await _save(change, call, validated(Definition, patched), query.dry_run)


async def _save(change: Change, call: Call, definition: Definition, dry_run: bool) -> Answer:
    saved = await schedules.save(change, call.name, definition, dry_run=dry_run)
    if not dry_run:
        answer = await _answer(change.conn, call, 201 if saved.outcome == "created" else 200)
        answer.body["warnings"][:0] = saved.warnings
        return answer
    return Answer(
        {
            "dry_run": True,
            "outcome": saved.outcome,
            "changed": saved.changed,
            "added": [format_instant(instant) for instant in saved.added],
            "removed": [format_instant(instant) for instant in saved.removed],
            "warnings": saved.warnings,
        }
    )


async def delete_schedule(call: Call) -> Answer:
    async with call.changing() as change:
        await matching_schedule(change.conn, call)
        await lifecycle.delete(change, call.name)
    return NO_CONTENT


async def pause_schedule(call: Call, body: PauseBody) -> Answer:
    async with call.changing() as change:
        await matching_schedule(change.conn, call)
        stopped = await pauses.pause(change, call.name, body.reason)
        return await _answer(change.conn, call, runs_cancelled=stopped.cancelled, runs_in_flight=stopped.in_flight)


async def resume_schedule(call: Call, body: ResumeBody) -> Answer:
    async with call.changing() as change:
        await matching_schedule(change.conn, call)
        resumed = await pauses.resume(change, call.name, catch_up=body.catch_up)
        return await _answer(change.conn, call, **resumed._asdict())


async def list_versions(call: Call, query: PageQuery) -> Answer:
    below = paging.numeric_position(query, paging.NUMBER)
    async with call.reading() as conn:
        rows = await listing.versions_page(conn, await history_id(conn, call), below, query.limit + 1)
        page = paging.page_of(rows, query.limit, lambda row: row["number"], lambda row: row["size"])
        return page.answer(await version_views(conn, call.resources.key_ring, page.rows))


async def _answer(conn: Connection, call: Call, status: int = 200, **more: int) -> Answer:
    row = await named_schedule(conn, call)
    [view] = await schedule_views(conn, call.resources.key_ring, call.tenant_id, [row])
    return Answer(view | more, status, schedule_etag(row))
