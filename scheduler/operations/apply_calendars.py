"""The `calendars` of an apply."""

from collections.abc import Collection, Sequence
from typing import Any

from scheduler.operations import calendars
from scheduler.operations.apply_items import AppliedItem, ItemFaults
from scheduler.operations.calendar_previews import Changes, changes_from
from scheduler.operations.transactions import DryRun, TenantTransaction
from scheduler.recurrence.calendar_ends import end_of
from scheduler.storage import calendar_users
from scheduler.storage import calendars as stored_calendars
from scheduler.storage.calendars import StoredCalendar
from schemas.api.apply import NamedCalendar
from schemas.api.calendars import CalendarBody
from schemas.errors import InvalidInput

MAX_EDITS_COMPARED = 20  # A dry run lists the moves of this many calendars.
_CALENDARS_PER_READ = 25
_CONTENT_FIELDS = [name for name in CalendarBody.model_fields if name != "description"]


async def save_all(tx: TenantTransaction, items: Sequence[Any], faults: ItemFaults) -> list[AppliedItem]:
    applied: list[AppliedItem] = []
    for index, item in faults.valid_items("calendars", NamedCalendar, items):
        compare = sum(each.changes.schedules > 0 for each in applied) < MAX_EDITS_COMPARED
        try:
            applied.append(await _save(tx, item, compare))
        except InvalidInput as error:
            faults.add("calendars", index, items[index], error)
    return applied


async def _save(tx: TenantTransaction, item: NamedCalendar, compare: bool) -> AppliedItem:
    conn, tenant_id, name, now = tx.conn, tx.tenant_id, item.name, await tx.now()
    body = CalendarBody.model_construct(**{field: getattr(item, field) for field in CalendarBody.model_fields})
    stored = await stored_calendars.find(conn, tenant_id, name)
    content = await calendars.checked_content(tx, name, body, stored)
    if content is None:
        return AppliedItem(name, "unchanged")
    result = AppliedItem(name, "created")
    if (end := end_of(content)) and (warning := end.warning(name, now.date())):
        result.warnings.append(warning)
    if stored:
        result.outcome, result.replaces = "updated", _state_of(stored)
        result.changed = [field for field in _CONTENT_FIELDS if content.get(field) != stored.content.get(field)]
        result.changed += ["description"] * (item.description != stored.description)
    if stored and content != stored.content:
        # The edit moves the runs of these schedules, so a change to them is a change of the plan.
        result.replaces = f"{result.replaces} {await calendar_users.digest_of_recurring(conn, tenant_id, name)}"
        if isinstance(tx, DryRun):
            result.changes = (
                await changes_from(conn, tenant_id, name, content, now) if compare else Changes(0, [], True)
            )
    await calendars.revise(tx, name, content, item.description, stored)
    await tx.flush()  # An audit entry has the whole earlier content.
    return result


async def delete_others(tx: TenantTransaction, listed: Collection[str]) -> list[AppliedItem]:
    deleted, after = [], None
    while found := await stored_calendars.page(tx.conn, tx.tenant_id, after, _CALENDARS_PER_READ):
        for stored in (each for each in found if each.name not in listed):
            await calendars.delete(tx, stored)
            deleted.append(AppliedItem(stored.name, "deleted", _state_of(stored)))
        await tx.flush()
        after = found[-1].name
    return deleted


def _state_of(calendar: StoredCalendar) -> str:
    return f"{calendar.created_at.timestamp()} {calendar.revision}"
