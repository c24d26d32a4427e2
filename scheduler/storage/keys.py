"""`api_key`, and the other credential: an attempt's token."""

from datetime import datetime
from typing import Any

from scheduler.ids import RunKey
from scheduler.storage.database import Connection, fetch_dicts, fetch_value


async def find(conn: Connection, key_hash: bytes) -> dict[str, Any] | None:
    rows = await fetch_dicts(conn, "SELECT key_id, tenant_id, scope FROM api_key WHERE key_hash = %s", [key_hash])
    return rows[0] if rows else None


async def page(conn: Connection, tenant_id: str, after: str | None, limit: int) -> list[dict[str, Any]]:
    return await fetch_dicts(
        conn,
        """SELECT key_id, scope, description, created_at FROM api_key
            WHERE tenant_id = %s AND key_id > %s ORDER BY key_id LIMIT %s""",
        [tenant_id, after or "", limit],
    )


async def count(conn: Connection, tenant_id: str) -> int:
    return int(await fetch_value(conn, "SELECT count(*) FROM api_key WHERE tenant_id = %s", [tenant_id]))


async def insert(
    conn: Connection, tenant_id: str, key_id: str, key_hash: bytes, scope: str, description: str | None, now: datetime
) -> None:
    await conn.execute(
        """INSERT INTO api_key (tenant_id, key_id, key_hash, scope, description, created_at)
           VALUES (%s, %s, %s, %s, %s, %s)""",
        [tenant_id, key_id, key_hash, scope, description, now],
    )


async def delete(conn: Connection, tenant_id: str, key_id: str) -> bool:
    cursor = await conn.execute("DELETE FROM api_key WHERE tenant_id = %s AND key_id = %s", [tenant_id, key_id])
    return cursor.rowcount > 0


async def delete_all(conn: Connection, tenant_id: str) -> None:
    await conn.execute("DELETE FROM api_key WHERE tenant_id = %s", [tenant_id])


async def attempt_has_token(conn: Connection, key: RunKey, jti: str) -> bool:
    """False once the tenant is deleted, although its attempts are not yet purged."""
    sql = """SELECT true FROM attempt JOIN tenant USING (tenant_id)
              WHERE tenant_id = %s AND trigger_id = %s AND scheduled_instant = %s AND sequence = %s
                AND token_jti = %s AND deleted_at IS NULL LIMIT 1"""
    return bool(await fetch_value(conn, sql, [*key, jti]))
