"""Reading usage, which is either exact or refused."""

import asyncio
import time
from datetime import date

from scheduler.storage import uncounted_days, usage
from scheduler.storage.database import Connection
from scheduler.storage.usage import DayUsage
from schemas.errors import InvalidInput, Unavailable

_COUNT_FOR_S = 3


async def read(
    conn: Connection,
    tenant_id: str | None,
    first: date | None,
    last: date | None,
    limit: int,
    after: tuple[date, str] | None = None,
) -> list[DayUsage]:
    """Return the usage of one tenant or of all, in order of day and then of tenant."""
    first, last = first or date.min, last or date.max
    if last < first:
        raise InvalidInput("to", "is before from")
    await _count_older_history(conn, first, last)
    return await usage.read(conn, tenant_id, first, last, after, limit)


async def _count_older_history(conn: Connection, first: date, last: date) -> None:
    """Count those of the days that no worker has counted since the upgrade, or raise if that takes long."""
    give_up_at = time.monotonic() + _COUNT_FOR_S
    while days := await uncounted_days.between(conn, first, last):
        if time.monotonic() > give_up_at:
            raise Unavailable(f"the history from before the upgrade is still being counted, through {days[-1]}")
        if not await uncounted_days.count_some(conn, days[0]):
            await asyncio.sleep(0.1)
