"""The `api_key` table, and the look-up of an attempt's report token."""

from datetime import datetime
from typing import NamedTuple

from scheduler.ids import RunKey
from scheduler.storage.database import Connection, fetch_all, fetch_row, fetch_rows, fetch_value
from schemas.vocabulary import Scope


class ApiKey(NamedTuple):
    key_id: str
    tenant_id: str
    scope: Scope
    description: str | None
    created_at: datetime
    expires_at: datetime | None

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now


class FoundKey(NamedTuple):
    key: ApiKey
    offboarded: bool  # the platform has deleted its tenant


_COLUMNS = ", ".join(ApiKey._fields)
# Follows a `DELETE` named `gone`, so that the audit trail can still name the keys.
_KEEP_DESCRIPTIONS = """INSERT INTO actor_name (actor, tenant_id, name, saved_at)
    SELECT 'key:' || key_id, tenant_id, description, %(at)s FROM gone WHERE description IS NOT NULL"""


async def find(conn: Connection, key_hash: bytes) -> FoundKey | None:
    """Return the key with its tenant's standing, in one query because every request of a key needs both."""
    sql = f"""SELECT (SELECT status FROM tenant_status WHERE tenant_id = k.tenant_id) = 'deleted', {_COLUMNS}
                FROM api_key k WHERE key_hash = %s"""
    rows = await fetch_all(conn, sql, [key_hash])
    return next((FoundKey(ApiKey._make(key), bool(offboarded)) for offboarded, *key in rows), None)


async def page(conn: Connection, tenant_id: str, after: str | None, limit: int) -> list[ApiKey]:
    sql = f"SELECT {_COLUMNS} FROM api_key WHERE tenant_id = %s AND key_id > %s ORDER BY key_id LIMIT %s"
    return await fetch_rows(ApiKey, conn, sql, [tenant_id, after or "", limit])


async def count_live(conn: Connection, tenant_id: str, now: datetime) -> int:
    sql = "SELECT count(*) FROM api_key WHERE tenant_id = %s AND (expires_at IS NULL OR expires_at > %s)"
    return int(await fetch_value(conn, sql, [tenant_id, now]))


async def insert(conn: Connection, key: ApiKey, key_hash: bytes) -> None:
    await conn.execute(f"INSERT INTO api_key (key_hash, {_COLUMNS}) VALUES (%s{', %s' * len(key)})", [key_hash, *key])


async def delete(conn: Connection, tenant_id: str, key_id: str, now: datetime) -> ApiKey | None:
    """Delete a key, and return it."""
    sql = f"""WITH gone AS (DELETE FROM api_key WHERE tenant_id = %(tenant)s AND key_id = %(key)s RETURNING *),
                   kept AS ({_KEEP_DESCRIPTIONS}) SELECT {_COLUMNS} FROM gone"""
    return await fetch_row(ApiKey, conn, sql, {"tenant": tenant_id, "key": key_id, "at": now})


async def forget_expired(conn: Connection, before: datetime, limit: int) -> int:
    """Delete up to `limit` keys that expired before that time."""
    sql = f"""WITH gone AS (DELETE FROM api_key WHERE key_id = ANY(ARRAY(
                       SELECT key_id FROM api_key WHERE expires_at < %(at)s LIMIT %(limit)s)) RETURNING *),
                   kept AS ({_KEEP_DESCRIPTIONS}) SELECT count(*) FROM gone"""
    return int(await fetch_value(conn, sql, {"at": before, "limit": limit}))


async def delete_all(conn: Connection, tenant_id: str) -> None:
    await conn.execute("DELETE FROM api_key WHERE tenant_id = %s", [tenant_id])


async def attempt_has_token(conn: Connection, key: RunKey, jti: str) -> bool:
    """Return whether an attempt of the run was given this token, and its tenant has not been deleted since."""
    sql = """SELECT true FROM attempt JOIN tenant USING (tenant_id)
              WHERE tenant_id = %s AND trigger_id = %s AND scheduled_instant = %s AND sequence = %s
                AND token_jti = %s AND deleted_at IS NULL LIMIT 1"""
    return bool(await fetch_value(conn, sql, [*key, jti]))
