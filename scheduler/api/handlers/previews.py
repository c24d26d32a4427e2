"""Previews of a recurrence, and the list of zones."""

from datetime import datetime

from scheduler.api.context import RequestContext, Response
from scheduler.decisions.scheduling.occurrences import Calendars
from scheduler.decisions.scheduling.preview import preview
from scheduler.recurrence import TZDATA_VERSION, Calendar, parse_calendar, zone_names
from scheduler.storage.parsed_calendars import calendars_of
from schemas.api.calendars import CalendarBody
from schemas.api.previews import PreviewBody, PreviewTerms, PreviewView, TenantPreviewBody, ZonesView
from schemas.errors import InvalidInput


async def list_zones(context: RequestContext) -> Response:
    return Response(ZonesView(items=list(zone_names()), next=None, tzdata_version=TZDATA_VERSION))


async def preview_recurrence(context: RequestContext, body: PreviewBody) -> Response:
    async with context.api.previews.take(context.meter.tenant_id), context.slot() as slot, slot.restartable():
        calendars = {str(index): _inline_calendar(index, calendar) for index, calendar in enumerate(body.calendars)}
        return _preview(body, body.after or await _now(context), calendars)


async def preview_for_tenant(context: RequestContext, body: TenantPreviewBody) -> Response:
    async with context.api.previews.take(context.tenant_id), context.read_connection() as conn:
        calendars = await calendars_of(conn, context.tenant_id, body.calendars)
        if unknown := [name for name in body.calendars if name not in calendars]:
            raise InvalidInput("calendars", f"there is no calendar {unknown[0]}")
        return _preview(body, body.after or await context.resources.clock.now(conn), calendars)


def _inline_calendar(index: int, body: CalendarBody) -> Calendar:
    try:
        return parse_calendar(body.content())
    except InvalidInput as error:
        field, cause = error.faults[0]
        raise InvalidInput(f"calendars[{index}].{field}", cause) from None


async def _now(context: RequestContext) -> datetime:
    async with context.resources.database.connection() as conn:
        return await context.resources.clock.now(conn)


def _preview(body: PreviewTerms, after: datetime, calendars: Calendars) -> Response:
    found = preview(
        body.recurrence.model_dump(),
        body.zone,
        after,
        body.count,
        starts_at=body.starts_at,
        ends_at=body.ends_at,
        max_runs=body.max_runs,
        jitter_s=body.jitter_s,
        calendars=calendars,
    )
    return Response(PreviewView(**found.to_json()))
