"""`idempotency_key`: the answers that a repeated request gets again."""

from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_as


class Stored(NamedTuple):
    fingerprint: bytes
    status: int
    response: str


async def find(conn: Connection, tenant_id: str, key: str, *, since: datetime) -> Stored | None:
    rows = await fetch_as(
        Stored,
        conn,
        """SELECT fingerprint, status, response FROM idempotency_key
            WHERE tenant_id = %s AND key = %s AND created_at > %s""",
        [tenant_id, key, since],
    )
    return rows[0] if rows else None


async def save(conn: Connection, tenant_id: str, key: str, stored: Stored, now: datetime) -> None:
    """Replaces a row that is past its time but not yet removed."""
    await conn.execute(
        """INSERT INTO idempotency_key (tenant_id, key, fingerprint, status, response, created_at)
           VALUES (%s, %s, %s, %s, %s, %s)
           ON CONFLICT (tenant_id, key) DO UPDATE SET fingerprint = excluded.fingerprint, status = excluded.status,
               response = excluded.response, created_at = excluded.created_at""",
        [tenant_id, key, *stored, now],
    )
