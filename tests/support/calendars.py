"""Editing calendars in a `World`."""

from scheduler.operations import calendars
from scheduler.storage import calendars as stored_calendars
from schemas.api.calendars import CalendarBody
from tests.support.world import TENANT


async def save_calendar(world, name, content, tenant=TENANT, operation=calendars.save):
    async with world.change(tenant) as tx:
        stored = await stored_calendars.find(tx.conn, tenant, name)
        return await operation(tx, name, CalendarBody.model_validate(content), stored)
