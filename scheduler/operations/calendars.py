"""Saving and deleting exclusion calendars. An edit applies to the instants that are decided after it."""

from scheduler.operations.calendar_content import content_of
from scheduler.operations.transactions import TenantTransaction
from scheduler.recurrence import parse_calendar
from scheduler.storage import calendars
from scheduler.storage.calendars import StoredCalendar
from scheduler.storage.database import Connection
from schemas.api.calendars import CalendarBody
from schemas.errors import Conflict, NotFound

MAX_CALENDARS = 1000


async def get(conn: Connection, tenant_id: str, name: str) -> StoredCalendar:
    stored = await calendars.find(conn, tenant_id, name)
    if stored is None:
        raise NotFound(f"there is no calendar {name}")
    return stored


async def save(tx: TenantTransaction, name: str, body: CalendarBody, stored: StoredCalendar | None) -> StoredCalendar:
    content = content_of(body, stored.content if stored else None, (await tx.now()).year)
    parse_calendar(content)
    if stored and (stored.content, stored.description) == (content, body.description):
        return stored
    if not stored and await calendars.count(tx.conn, tx.tenant_id) >= MAX_CALENDARS:
        raise Conflict(
            f"a tenant has at most {MAX_CALENDARS:,} calendars; delete one first", cause="too_many_calendars"
        )
    now = await tx.now()
    saved = await calendars.save(tx.conn, tx.tenant_id, name, content, body.description, now)
    action = "calendar.update" if stored else "calendar.create"
    tx.audit(action, now, name, prior_value=stored and stored.content, detail={"revision": saved.revision})
    return saved


async def delete(tx: TenantTransaction, stored: StoredCalendar) -> None:
    if users := await calendars.schedules_using(tx.conn, tx.tenant_id, stored.name, 5):
        raise Conflict(
            f"the calendar {stored.name} is in use by schedules such as {', '.join(users)}", cause="calendar_in_use"
        )
    await calendars.delete(tx.conn, tx.tenant_id, stored.name)
    tx.audit("calendar.delete", await tx.now(), stored.name, prior_value=stored.content)
