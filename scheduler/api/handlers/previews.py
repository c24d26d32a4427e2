"""Previews of a recurrence, and the list of zones."""

from collections.abc import Sequence
from datetime import datetime

from scheduler.api.context import RequestContext, Response
from scheduler.decisions.scheduling.preview import preview
from scheduler.recurrence import TZDATA_VERSION, Calendar, parse_calendar, zone_names
from scheduler.storage.parsed_calendars import calendars_of
from schemas.api.calendars import CalendarBody
from schemas.api.previews import PreviewBody, PreviewTerms, TenantPreviewBody
from schemas.errors import InvalidInput
from schemas.times import format_instant


async def list_zones(context: RequestContext) -> Response:
    return Response({"items": zone_names(), "next": None, "tzdata_version": TZDATA_VERSION})


async def preview_recurrence(context: RequestContext, body: PreviewBody) -> Response:
    async with context.shared.previews.take(context.meter.tenant_id), context.place() as place, place.restartable():
        calendars = [_inline_calendar(index, calendar) for index, calendar in enumerate(body.calendars)]
        return _preview(body, body.after or await _now(context), calendars)


async def preview_for_tenant(context: RequestContext, body: TenantPreviewBody) -> Response:
    async with context.shared.previews.take(context.tenant_id), context.read_connection() as conn:
        calendars = await calendars_of(conn, context.tenant_id, body.calendars)
        if unknown := [name for name in body.calendars if name not in calendars]:
            raise InvalidInput("calendars", f"there is no calendar {unknown[0]}")
        return _preview(body, body.after or await context.resources.clock.now(conn), list(calendars.values()))


def _inline_calendar(index: int, body: CalendarBody) -> Calendar:
    try:
        return parse_calendar(body.content())
    except InvalidInput as error:
        field, cause = error.faults[0]
        raise InvalidInput(f"calendars[{index}].{field}", cause) from None


async def _now(context: RequestContext) -> datetime:
    async with context.resources.database.connection() as conn:
        return await context.resources.clock.now(conn)


def _preview(terms: PreviewTerms, after: datetime, calendars: Sequence[Calendar]) -> Response:
    found = preview(
        terms.recurrence.model_dump(),
        terms.zone,
        after,
        terms.count,
        starts_at=terms.starts_at,
        ends_at=terms.ends_at,
        max_runs=terms.max_runs,
        jitter_s=terms.jitter_s,
        calendars=calendars,
    )
    details = [upcoming.as_json() for upcoming in found.details]
    return Response(
        {
            "instants": [detail["instant"] for detail in details],
            "description": found.description,
            "details": details,
            "excluded": [format_instant(instant) for instant in found.excluded],
            "warnings": found.warnings,
        }
    )
