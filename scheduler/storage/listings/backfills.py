"""A schedule's backfills, newest first."""

import sqlalchemy as sa

from scheduler.storage.backfills import Backfill
from scheduler.storage.database import Connection, fetch_dicts
from schemas.tables import backfill


async def page(conn: Connection, trigger_id: str, below: str | None, limit: int) -> list[Backfill]:
    own = sa.select(backfill).where(backfill.c.trigger_id == trigger_id)
    if below:
        own = own.where(backfill.c.backfill_id < below)
    rows = await fetch_dicts(conn, own.order_by(backfill.c.backfill_id.desc()).limit(limit))
    return [Backfill(**row) for row in rows]
