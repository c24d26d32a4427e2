"""Finding the schedule that a path names."""

from typing import Any

from scheduler.api.call import Call
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.operations import lifecycle
from scheduler.storage.database import Connection
from scheduler.storage.listings import schedules
from schemas.errors import NotFound


def schedule_etag(row: dict[str, Any]) -> str:
    return etag_of(row["number"], row["trigger_id"])


async def named_schedule(conn: Connection, call: Call) -> dict[str, Any]:
    row = await schedules.find(conn, call.tenant_id, call.name)
    if row is None:
        raise NotFound(f"there is no schedule {call.name}")
    return row


async def matching_schedule(conn: Connection, call: Call) -> dict[str, Any]:
    """It must also meet the request's preconditions."""
    row = await named_schedule(conn, call)
    check_preconditions(call.request, schedule_etag(row))
    return row


async def history_id(conn: Connection, call: Call) -> str:
    """The id of the schedule of that name or, while the name is not reused, of the last one deleted."""
    return await lifecycle.history_id(conn, call.tenant_id, call.name)
