"""The ids of the commands that were applied in the last day, as digests.

Deleting them row by row would cost as much as writing them. So four tables take turns of 12 hours, and the one whose
turn comes next, which has only expired ids, is emptied whole.
"""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

import psycopg

from scheduler.storage.database import Connection, copy_rows, fetch_column, fetch_value, id_array, time_text

KEPT_FOR = timedelta(hours=24)
_TURN = KEPT_FOR / 2
_TABLES = 4


def digest_of(tenant_id: str, command_id: str) -> str:
    return hashlib.sha256(f"{tenant_id} {command_id}".encode()).hexdigest()[:32]


def _table(moment: datetime) -> str:
    return f"command_id_{int(moment.timestamp() // _TURN.total_seconds()) % _TABLES}"


async def seen(conn: Connection, digests: Collection[str], now: datetime) -> set[str]:
    """Return those that were saved within `KEPT_FOR`. The caller must have their tenants' locks."""
    if not digests:
        return set()
    tables = [_table(now - turns * _TURN) for turns in range(_TABLES - 1)]
    sql = " UNION ALL ".join(
        f"SELECT digest FROM {table} WHERE digest = ANY(%(wanted)s::uuid[]) AND seen_at > %(since)s" for table in tables
    )
    found = await fetch_column(conn, sql, {"wanted": id_array(digests), "since": now - KEPT_FOR})
    return {digest.replace("-", "") for digest in found}


async def save(conn: Connection, digests: Collection[str], now: datetime) -> None:
    if digests:
        at = time_text(now)
        await copy_rows(conn, _table(now), ("digest", "seen_at"), ((digest, at) for digest in digests))


async def expire(conn: Connection, now: datetime) -> None:
    """Empty the table whose turn comes next, unless that turn is about to begin."""
    table = _table(now + _TURN)
    if table != _table(now + timedelta(minutes=10)) and await fetch_value(conn, "SELECT pg_relation_size(%s)", [table]):
        with suppress(psycopg.errors.LockNotAvailable):
            async with conn.transaction():
                await conn.execute("SET LOCAL lock_timeout = '1s'")  # A backup keeps its lock for long.
                await conn.execute(f"TRUNCATE {table}")
