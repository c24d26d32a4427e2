"""Previews of a recurrence, and the list of zones."""

from collections.abc import Sequence
from datetime import datetime

from scheduler.api.call import Answer, Call
from scheduler.decisions.preview import preview
from scheduler.recurrence import TZDATA_VERSION, Calendar, parse_calendar, zone_names
from scheduler.storage import references
from schemas.api.calendars import CalendarBody
from schemas.api.previews import PreviewBody, PreviewTerms, TenantPreviewBody
from schemas.errors import InvalidInput
from schemas.times import format_instant


async def list_zones(call: Call) -> Answer:
    return Answer({"items": zone_names(), "next": None, "tzdata_version": TZDATA_VERSION})


async def preview_recurrence(call: Call, body: PreviewBody) -> Answer:
    async with call.shared.previews.take(call.meter.tenant_id), call.place() as place, place.restartable():
        calendars = [_inline_calendar(index, calendar) for index, calendar in enumerate(body.calendars)]
        return _preview(body, body.after or await _now(call), calendars)


async def preview_for_tenant(call: Call, body: TenantPreviewBody) -> Answer:
    async with call.shared.previews.take(call.tenant_id), call.reading() as conn:
        calendars = await references.calendars_of(conn, call.tenant_id, body.calendars)
        if unknown := [name for name in body.calendars if name not in calendars]:
            raise InvalidInput("calendars", f"there is no calendar {unknown[0]}")
        return _preview(body, body.after or await call.resources.clock.now(conn), list(calendars.values()))


def _inline_calendar(index: int, body: CalendarBody) -> Calendar:
    try:
        return parse_calendar(body.content())
    except InvalidInput as error:
        field, cause = error.faults[0]
        raise InvalidInput(f"calendars[{index}].{field}", cause) from None


async def _now(call: Call) -> datetime:
    async with call.resources.database.connection() as conn:
        return await call.resources.clock.now(conn)


def _preview(terms: PreviewTerms, after: datetime, calendars: Sequence[Calendar]) -> Answer:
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
    return Answer(
        {
            "instants": [detail["instant"] for detail in details],
            "description": found.description,
            "details": details,
            "excluded": [format_instant(instant) for instant in found.excluded],
            "warnings": found.warnings,
        }
    )
