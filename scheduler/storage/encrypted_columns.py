"""Every encrypted column, for re-encryption. A version's meaning never changes, but its ciphertext may."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.storage import windows
from scheduler.storage.database import Connection, fetch_rows, fetch_value
from scheduler.storage.fires import day_table


class EncryptedColumn(NamedTuple):
    table: str
    key: str
    name: str


class EncryptedValue(NamedTuple):
    row_id: str
    tenant_id: str
    ciphertext: bytes


COLUMNS = (
    EncryptedColumn("trigger_version", "version_id", "payload_ref"),
    EncryptedColumn("trigger_version", "version_id", "delivery_ref"),
    EncryptedColumn("target", "target_id", "secret"),
    EncryptedColumn("target", "target_id", "previous_secrets"),
    EncryptedColumn("target", "target_id", "headers"),
    EncryptedColumn("target", "target_id", "pending_headers"),
    EncryptedColumn("target", "target_id", "auth"),
    EncryptedColumn("target", "target_id", "pending_auth"),
    EncryptedColumn("target", "target_id", "tls"),
    EncryptedColumn("target", "target_id", "pending_tls"),
    EncryptedColumn("target", "target_id", "url"),
    EncryptedColumn("target", "target_id", "pending_url"),
)


async def of_history(conn: Connection) -> list[EncryptedColumn]:
    """Return each day's column of failed answers. No run depends on these, so their keys do not count as in use."""
    days = await windows.history_days(conn)
    return [EncryptedColumn(day_table("attempt", day), "attempt_id", "response") for day in days]


async def lock_under_other_keys(
    conn: Connection, column: EncryptedColumn, key_id: bytes, after_id: str, limit: int
) -> list[EncryptedValue]:
    """Lock and return the next values of the column that another key than `key_id` has encrypted."""
    table, key, name = column
    if not await fetch_value(conn, "SELECT to_regclass(%s)", [table]):  # retention has dropped the day
        return []
    sql = f"""SELECT {key} AS row_id, tenant_id, {name} AS ciphertext FROM {table}
               WHERE {key} > %s AND substring({name} FOR %s) <> %s
               ORDER BY {key} LIMIT %s FOR NO KEY UPDATE"""
    return await fetch_rows(EncryptedValue, conn, sql, [after_id, len(key_id), key_id, limit])


async def replace(conn: Connection, column: EncryptedColumn, values: Sequence[EncryptedValue]) -> None:
    sql = f"UPDATE {column.table} SET {column.name} = %s WHERE {column.key} = %s"
    await conn.cursor().executemany(sql, [(value.ciphertext, value.row_id) for value in values])
