"""Previews of a recurrence, and the list of zones."""

from datetime import datetime

from scheduler.api.context import RequestContext, Response
from scheduler.operations import previews
from scheduler.recurrence import TZDATA_VERSION, zone_names
from schemas.api.previews import PreviewBody, PreviewView, TenantPreviewBody, ZonesView


async def list_zones(context: RequestContext) -> Response:
    return Response(ZonesView(items=list(zone_names()), next=None, tzdata_version=TZDATA_VERSION))


async def preview_recurrence(context: RequestContext, body: PreviewBody) -> Response:
    async with context.api.previews.take(context.meter.tenant_id), context.slot() as slot, slot.restartable():
        found = previews.with_inline_calendars(body, body.after or await _now(context))
        return Response(PreviewView(**found.to_json()))


async def preview_for_tenant(context: RequestContext, body: TenantPreviewBody) -> Response:
    async with context.api.previews.take(context.tenant_id), context.read_connection() as conn:
        now = await context.resources.clock.now(conn)
        found = await previews.with_stored_calendars(conn, context.tenant_id, body, now)
        return Response(PreviewView(**found.to_json()))


async def _now(context: RequestContext) -> datetime:
    async with context.resources.database.connection() as conn:
        return await context.resources.clock.now(conn)
