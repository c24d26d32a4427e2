"""Every encrypted column, for re-encryption. A version's meaning never changes, but its ciphertext may."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_as


class SealedColumn(NamedTuple):
    table: str
    key: str
    name: str


class SealedValue(NamedTuple):
    row_id: str
    tenant_id: str
    sealed: bytes


COLUMNS = (
    SealedColumn("trigger_version", "version_id", "payload_ref"),
    SealedColumn("target", "target_id", "secret"),
    SealedColumn("target", "target_id", "previous_secrets"),
    SealedColumn("target", "target_id", "headers"),
    SealedColumn("target", "target_id", "pending_headers"),
    SealedColumn("target", "target_id", "url"),
    SealedColumn("target", "target_id", "pending_url"),
)


async def lock_under_other_keys(
    conn: Connection, column: SealedColumn, key_id: bytes, after_id: str, limit: int
) -> list[SealedValue]:
    table, key, name = column
    sql = f"""SELECT {key}, tenant_id, {name} FROM {table} WHERE {key} > %s AND substring({name} FOR %s) <> %s
               ORDER BY {key} LIMIT %s FOR NO KEY UPDATE"""
    return await fetch_as(SealedValue, conn, sql, [after_id, len(key_id), key_id, limit])


async def replace(conn: Connection, column: SealedColumn, values: Sequence[SealedValue]) -> None:
    sql = f"UPDATE {column.table} SET {column.name} = %s WHERE {column.key} = %s"
    await conn.cursor().executemany(sql, [(value.sealed, value.row_id) for value in values])
