"""`idempotency_key`: the responses that a repeated request gets again."""

from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_row


class StoredResponse(NamedTuple):
    fingerprint: bytes
    status: int
    response: str


async def find(conn: Connection, tenant_id: str, key: str, *, since: datetime) -> StoredResponse | None:
    sql = """SELECT fingerprint, status, response FROM idempotency_key
              WHERE tenant_id = %s AND key = %s AND created_at > %s"""
    return await fetch_row(StoredResponse, conn, sql, [tenant_id, key, since])


async def save(conn: Connection, tenant_id: str, key: str, stored: StoredResponse, now: datetime) -> None:
    """Store the response, replacing a row that has expired but is not yet removed."""
    await conn.execute(
        """INSERT INTO idempotency_key (tenant_id, key, fingerprint, status, response, created_at)
           VALUES (%s, %s, %s, %s, %s, %s)
           ON CONFLICT (tenant_id, key) DO UPDATE SET fingerprint = excluded.fingerprint, status = excluded.status,
               response = excluded.response, created_at = excluded.created_at""",
        [tenant_id, key, stored.fingerprint, stored.status, stored.response, now],
    )
