"""Previewing a definition that is not stored, with a tenant's calendars or with ones given in the request."""

from datetime import datetime

from scheduler.decisions.scheduling.occurrences import Calendars
from scheduler.decisions.scheduling.preview import Preview, Saving, preview
from scheduler.operations import lifecycle
from scheduler.operations.calendar_content import content_of
from scheduler.recurrence import parse_calendar
from scheduler.storage import due_index, versions
from scheduler.storage.database import Connection
from scheduler.storage.parsed_calendars import calendars_of
from schemas.api.previews import PreviewBody, PreviewTerms, TenantPreviewBody
from schemas.errors import InvalidInput


def with_inline_calendars(body: PreviewBody, after: datetime) -> Preview:
    calendars = {}
    for index, calendar in enumerate(body.calendars):
        try:
            calendars[f"calendars[{index}]"] = parse_calendar(content_of(calendar, None, after.year))
        except InvalidInput as error:
            field, cause = error.faults[0]
            raise InvalidInput(f"calendars[{index}].{field}", cause) from None
    return _preview(body, after, calendars)


async def with_stored_calendars(conn: Connection, tenant_id: str, body: TenantPreviewBody, now: datetime) -> Preview:
    calendars = await calendars_of(conn, tenant_id, body.calendars)
    if unknown := [name for name in body.calendars if name not in calendars]:
        raise InvalidInput("calendars", f"there is no calendar {unknown[0]}")
    return _preview(body, body.after or now, calendars, await _saving(conn, tenant_id, body, now))


async def _saving(conn: Connection, tenant_id: str, body: TenantPreviewBody, now: datetime) -> Saving | None:
    if body.replaces is None:
        return Saving(now) if body.saved_now else None
    trigger = await lifecycle.named(conn, tenant_id, body.replaces)
    version = (await versions.load(conn, [trigger.current_version]))[trigger.current_version]
    due_row = (await due_index.read(conn, [trigger.trigger_id])).get(trigger.trigger_id)
    return Saving(now, version.spec.recurrence.members, due_row.runs_counted if due_row else 0)


def _preview(body: PreviewTerms, after: datetime, calendars: Calendars, saving: Saving | None = None) -> Preview:
    limits = body.model_dump(include={"starts_at", "ends_at", "max_runs", "jitter_s", "on_excluded", "offset_days"})
    return preview(
        body.recurrence.model_dump(), body.zone, after, body.count, calendars=calendars, saving=saving, **limits
    )
