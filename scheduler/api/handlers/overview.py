"""The service as a whole, for its operator."""

import logging
from datetime import timedelta

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response
from scheduler.operations.overview import read_overview
from scheduler.storage import audit, clock_state, service_switches
from scheduler.storage.installation import audit_entry
from scheduler.storage.listings import rejected_events
from schemas.api.overview import DispatchView, RejectedEventView
from schemas.api.queries import PageQuery
from schemas.times import format_time

log = logging.getLogger(__name__)


async def get_overview(context: RequestContext) -> Response:
    async with context.resources.database.connection() as conn:
        clock, _ = await clock_state.read(conn)
        now = await context.resources.clock.now(conn) + timedelta(seconds=clock.step_s or 0)
        return Response(await read_overview(conn, now, context.api.settings.commands_topic))


async def hold_dispatch(context: RequestContext) -> Response:
    return await _set_held(context, True)


async def release_dispatch(context: RequestContext) -> Response:
    return await _set_held(context, False)


async def _set_held(context: RequestContext, held: bool) -> Response:
    async with context.resources.database.transaction() as conn:
        await service_switches.set_dispatch_held(conn, held)
        action, now = "dispatch.hold" if held else "dispatch.release", await context.resources.clock.now(conn)
        await audit.write(conn, [audit_entry(context.caller.actor, action, now)])
    log.warning("the operator held all dispatch" if held else "the operator released dispatch")
    return Response(DispatchView(held=held))


async def list_rejected_events(context: RequestContext, query: PageQuery) -> Response:
    async with context.resources.database.connection() as conn:
        rows = await rejected_events.page(conn, paging.numeric_position(query), query.limit + 1)
    views = [_rejected_event_view(row) for row in rows]
    page = paging.page_of(views, query.limit, lambda view: view.id, lambda view: len(view.value or ""))
    return page.response(page.rows)


def _rejected_event_view(row: rejected_events.RejectedEventRow) -> RejectedEventView:
    value = None if row.value is None else row.value.decode(errors="backslashreplace")
    return RejectedEventView(**row._asdict() | {"value": value, "rejected_at": format_time(row.rejected_at)})
