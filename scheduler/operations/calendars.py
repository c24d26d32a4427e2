"""Saving and deleting exclusion calendars. An edit makes a revision, which governs the instants after it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from scheduler.operations import calendar_moves
from scheduler.operations.calendar_content import content_of
from scheduler.operations.calendar_previews import Changes, changes_from, check_edit
from scheduler.operations.transactions import TenantTransaction
from scheduler.recurrence import parse_calendar
from scheduler.storage import calendar_revisions, calendars
from scheduler.storage.calendars import StoredCalendar
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.parsed_calendars import DamagedCalendar, parse_stored
from schemas.api.calendars import CalendarBody
from schemas.errors import Conflict, NotFound

MAX_CALENDARS = 1000
MAX_HISTORY_BYTES = 64 * 2**20


async def get(conn: Connection, tenant_id: str, name: str) -> StoredCalendar:
    stored = await calendars.find(conn, tenant_id, name)
    if stored is None:
        raise NotFound(f"there is no calendar {name}")
    return stored


async def save(tx: TenantTransaction, name: str, body: CalendarBody, stored: StoredCalendar | None) -> StoredCalendar:
    content = await checked_content(tx, name, body, stored)
    if content is None:
        return await get(tx.conn, tx.tenant_id, name)
    return await revise(tx, name, content, body.description, stored)


async def dry_run(
    tx: TenantTransaction, name: str, body: CalendarBody, stored: StoredCalendar | None
) -> Changes | None:
    """Refuse what `save` would, and return the coming runs that it would change. None if it would not save anything."""
    content = await checked_content(tx, name, body, stored)
    return None if content is None else await changes_from(tx.conn, tx.tenant_id, name, content, await tx.now())


async def checked_content(
    tx: TenantTransaction, name: str, body: CalendarBody, stored: StoredCalendar | None
) -> dict[str, Any] | None:
    """Return the content to store, or None if nothing differs from the stored calendar."""
    now = await tx.now()
    content = content_of(body, stored.content if stored else None, now.year)
    parsed = parse_calendar(content)
    if stored and (stored.content, stored.description) == (content, body.description):
        return None
    if not stored and await calendars.count(tx.conn, tx.tenant_id) >= MAX_CALENDARS:
        raise Conflict(
            f"a tenant has at most {MAX_CALENDARS:,} calendars; delete one first", cause="too_many_calendars"
        )
    if await calendar_revisions.stored_bytes(tx.conn, tx.tenant_id) >= MAX_HISTORY_BYTES:
        raise Conflict(
            f"the earlier revisions of the tenant's calendars take over {MAX_HISTORY_BYTES // 2**20} MiB; "
            "save it once the oldest have left history",
            cause="too_many_edits",
        )
    await check_edit(tx.conn, tx.tenant_id, name, parsed, now)
    return content


async def revise(
    tx: TenantTransaction, name: str, content: Mapping[str, Any], description: str | None, stored: StoredCalendar | None
) -> StoredCalendar:
    """Make valid content the calendar's next revision, and move the first batch of the schedules that use it."""
    now = await tx.now()
    if stored:
        await _supersede(tx, stored, content, now)
    saved = await calendars.save(tx.conn, tx.tenant_id, name, content, description, now)
    action = "calendar.update" if stored else "calendar.create"
    tx.audit(action, now, name, prior_value=stored and stored.content, detail={"revision": saved.revision})
    if stored:
        await calendar_moves.move_batch(tx, tx.tenant_id, pacer_for(tx.conn, tx.tenant_id))
    return saved


async def delete(tx: TenantTransaction, stored: StoredCalendar) -> None:
    if users := await calendars.schedules_using(tx.conn, tx.tenant_id, stored.name, 5):
        raise Conflict(
            f"the calendar {stored.name} is in use by schedules such as {', '.join(users)}", cause="calendar_in_use"
        )
    now = await tx.now()
    await _supersede(tx, stored, {}, now)
    await calendars.delete(tx.conn, tx.tenant_id, stored.name)
    tx.audit("calendar.delete", now, stored.name, prior_value=stored.content)


async def _supersede(tx: TenantTransaction, stored: StoredCalendar, content: Mapping[str, Any], now: datetime) -> None:
    """Keep the stored revision. A damaged one can decide nothing, so the new content also stands in for it."""
    damaged = isinstance(parse_stored(stored.content), DamagedCalendar)
    tx.wakeups.loops.add("calendar_moves")
    await calendar_revisions.supersede(tx.conn, tx.tenant_id, stored.name, now, content if damaged else None)
