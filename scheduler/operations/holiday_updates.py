"""Following an upgrade of the `holidays` package: finding the calendars whose dates it changes, and revising them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from scheduler.operations import calendars
from scheduler.operations.calendar_content import holidays_in, with_installed_holidays
from scheduler.operations.calendar_previews import Changes, changes_from, check_edit
from scheduler.operations.transactions import Resources, tenant_transaction
from scheduler.recurrence import parse_calendar
from scheduler.storage import calendars as stored_calendars
from scheduler.storage.calendars import StoredCalendar
from schemas.errors import InvalidInput, NotFound
from schemas.vocabulary import SYSTEM_ACTOR


@dataclass
class HolidayUpdate:
    """What the installed package changes in one calendar. `added` and `removed` name the days from today on."""

    tenant_id: str
    stored: StoredCalendar
    content: dict[str, Any] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)  # those that gave the stored dates
    added: dict[str, str] = field(default_factory=dict)
    removed: dict[str, str] = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)
    fault: str | None = None  # why the calendar keeps its dates


async def pending_updates(resources: Resources, tenant_id: str | None) -> AsyncIterator[HolidayUpdate]:
    """Yield the calendars whose holidays differ from the installed package's. Nothing is changed."""
    async with resources.database.connection() as conn:
        wanted = await stored_calendars.with_holidays(conn, tenant_id)
    for owner, name in wanted:
        async with resources.database.connection() as conn:
            stored, now = await stored_calendars.find(conn, owner, name), await resources.clock.now(conn)
            update = _update_of(owner, stored, now.date()) if stored else None
            if update and (update.added or update.removed):
                try:
                    await check_edit(conn, owner, name, parse_calendar(update.content), now)
                    update.changes = await changes_from(conn, owner, name, update.content, now)
                except InvalidInput as error:
                    update.fault = error.faults[0][1]
        if update:
            yield update


async def apply(resources: Resources, update: HolidayUpdate) -> None:
    """Make the update the calendar's next revision, or set its `fault` if its owner has changed the calendar since."""
    stored = update.stored
    try:
        async with tenant_transaction(resources, update.tenant_id, SYSTEM_ACTOR) as tx:
            if await stored_calendars.find(tx.conn, tx.tenant_id, stored.name) == stored:
                await calendars.revise(tx, stored.name, update.content, stored.description, stored)
            else:
                update.fault = "it was changed meanwhile; run the command again"
    except NotFound as error:
        update.fault = str(error)


def _update_of(tenant_id: str, stored: StoredCalendar, today: date) -> HolidayUpdate | None:
    if not stored.content.get("holidays"):
        return None
    try:
        parse_calendar(stored.content)
        content = with_installed_holidays(stored.content, today.year)
    except InvalidInput as error:
        return HolidayUpdate(tenant_id, stored, fault=str(error))
    old, new = stored.content.get("holiday_data", []), content["holiday_data"]
    if [each | {"version": None} for each in old] == [each | {"version": None} for each in new]:
        return None
    before, after = holidays_in(stored.content), holidays_in(content)
    return HolidayUpdate(
        tenant_id,
        stored,
        content,
        sorted({each["version"] for each in old}),
        added={day: name for day, name in after.items() if day not in before and day >= today.isoformat()},
        removed={day: name for day, name in before.items() if day not in after and day >= today.isoformat()},
    )
