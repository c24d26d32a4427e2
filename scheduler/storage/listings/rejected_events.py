"""Platform events that could not be read, newest first."""

from typing import Any

import sqlalchemy as sa

from scheduler.storage.database import Connection, fetch_dicts
from schemas.tables import rejected_event

SHOWN_BYTES = 4096


async def page(conn: Connection, below: int | None, limit: int) -> list[dict[str, Any]]:
    event = rejected_event.c
    start = sa.func.substr(event.value, 1, SHOWN_BYTES).label("value")
    events = sa.select(*(column for column in event if column is not event.value), start)
    if below is not None:
        events = events.where(event.id < below)
    return await fetch_dicts(conn, events.order_by(event.id.desc()).limit(limit))
