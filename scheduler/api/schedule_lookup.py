"""Finding the schedule that a path names."""

import re

from scheduler.api.context import RequestContext
from scheduler.api.paging import UUID
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.operations import lifecycle
from scheduler.storage import triggers
from scheduler.storage.database import Connection
from scheduler.storage.listings import schedules
from scheduler.storage.listings.schedules import ScheduleRow
from schemas.errors import NotFound


def schedule_etag(row: ScheduleRow) -> str:
    return etag_of(row.number, row.trigger_id)


async def named_schedule(conn: Connection, context: RequestContext) -> ScheduleRow:
    row = await schedules.find(conn, context.tenant_id, context.name)
    if row is None:
        raise NotFound(f"there is no schedule {context.name}")
    return row


async def matching_schedule(conn: Connection, context: RequestContext) -> ScheduleRow:
    """Return the named schedule, or raise if it fails the request's `If-Match` or `If-None-Match`."""
    row = await named_schedule(conn, context)
    check_preconditions(context.request, schedule_etag(row))
    return row


async def history_id(conn: Connection, context: RequestContext) -> str:
    """Return the id of the schedule of that name or, while the name is not reused, of the last one deleted.

    A schedule's id stands for it too, which is how a deleted one is found once its name is reused.
    """
    try:
        return await lifecycle.history_id(conn, context.tenant_id, context.name)
    except NotFound:
        found = await triggers.by_ids(conn, [context.name]) if re.fullmatch(UUID, context.name) else {}
        if context.name in found and found[context.name].tenant_id == context.tenant_id:
            return context.name
        raise
