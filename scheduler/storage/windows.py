"""Reading history a few days at a time.

A statement locks every partition that its conditions do not rule out, with all their indexes, until its transaction
ends. That is 4 locks for a day of `fire`, and 9 with its attempts and outcomes. All sessions share one table of locks,
which by default has room for 64 for each. So a read that may span history goes window by window, with each window's
bounds among its parameters, and lets go of one window's locks before it takes the next's.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

from psycopg.pq import TransactionStatus

from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND
from scheduler.ids import RunKey
from scheduler.storage.database import Connection, as_json, fetch_all, fetch_column, rolled_back

FIRE_DAYS = 12  # of `fire` alone
RUN_DAYS = 5  # of all three tables

IN_WINDOW = "scheduled_instant BETWEEN %(first)s AND %(last)s"


class Window(NamedTuple):
    """A range of scheduled instants, with both ends included."""

    first: datetime
    last: datetime


async def history_days(conn: Connection) -> list[date]:
    names = await fetch_column(
        conn,
        r"""SELECT relname::text FROM pg_class WHERE relname ~ '^fire_\d{8}$' AND relkind = 'r'
               AND relnamespace = current_schema()::regnamespace ORDER BY 1""",
    )
    return [date.fromisoformat(name[-8:]) for name in names]


async def oldest_first(
    conn: Connection, since: datetime | None = None, until: datetime | None = None, days: int = FIRE_DAYS
) -> list[Window]:
    """Return windows that cover the period without a gap, each with at most `days` partitions."""
    since, until = since or LONG_AGO, until or NEVER
    starts = [datetime.combine(day, time(), UTC) for day in await history_days(conn)]
    cuts = [start for start in starts if since < start <= until][::-1][days - 1 :: days][::-1]
    lasts = [*(cut - ONE_MICROSECOND for cut in cuts), until]
    return [Window(first, last) for first, last in zip([since, *cuts], lasts, strict=True)]


async def newest_first(conn: Connection, since: datetime | None = None, until: datetime | None = None) -> list[Window]:
    return (await oldest_first(conn, since, until))[::-1]


def key_groups(keys: Iterable[RunKey]) -> Iterator[dict[str, Any]]:
    """Yield the parameters for looking runs up a few days at a time: their `keys` as JSON, and their window."""
    groups: dict[int, list[RunKey]] = {}
    for key in keys:
        groups.setdefault(key.scheduled_instant.toordinal() // RUN_DAYS, []).append(key)
    for group in groups.values():
        instants = [key.scheduled_instant for key in group]
        yield {"keys": as_json([key._asdict() for key in group]), "first": min(instants), "last": max(instants)}


async def fetch_in(conn: Connection, window: Window, sql: str, values: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """Run a read that has `IN_WINDOW`. Inside a transaction, rolling back to a savepoint releases its locks."""
    async with nullcontext() if conn.info.transaction_status == TransactionStatus.IDLE else rolled_back(conn):
        return await fetch_all(conn, sql, {**values, **window._asdict()})
