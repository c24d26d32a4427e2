"""`installation_setting` and `process`, and what the stored data says about the settings."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, time
from typing import Any

from scheduler.decisions.installation.shared_settings import ProcessRecord
from scheduler.key_ring import KEY_ID_BYTES
from scheduler.storage import encrypted_columns, windows
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import (
    Connection,
    as_json,
    fetch_all,
    fetch_column,
    fetch_rows,
    fetch_value,
    id_array,
)
from scheduler.storage.fires import day_table
from scheduler.storage.listings.audit import COLUMNS as AUDIT_COLUMNS
from scheduler.storage.listings.audit import AuditRow

_SEEN_WITHIN = "abs(extract(epoch FROM now() - seen_at)) < %s"
_LIVE_FOR_S = 15
_REFUSAL_SHOWN_FOR_S = 300
_RANGES_UNKNOWN = "ranges_unknown"  # a row of `service_switch`, from the upgrade that began to record egress ranges


def audit_entry(
    actor: str, action: str, at: datetime, subject: str | None = None, prior_value: Any = None, detail: Any = None
) -> AuditEntry:
    return AuditEntry(None, actor, action, at, subject, None, prior_value, detail)


def application_of(process_id: str) -> str:
    """Return the name of the connections that show a process to be alive."""
    return f"process {process_id}"


async def lock(conn: Connection) -> None:
    """Order the transactions that change the recorded settings."""
    await conn.execute("SELECT pg_advisory_xact_lock(hashtext('duecourse installation'))")


async def settings(conn: Connection) -> dict[str, Any]:
    return dict(await fetch_all(conn, "SELECT name, value FROM installation_setting ORDER BY name"))


async def record(conn: Connection, name: str, value: Any) -> None:
    await conn.execute(
        """INSERT INTO installation_setting VALUES (%s, %s::jsonb)
               ON CONFLICT (name) DO UPDATE SET value = excluded.value""",
        [name, as_json(value)],
    )


async def may_need_unrecorded_range(conn: Connection, target_ids: Collection[str]) -> set[str]:
    """Return the targets that were verified before ranges were recorded, for a week after that upgrade."""
    sql = """SELECT target_id FROM target, service_switch s
              WHERE target_id = ANY(%s::uuid[]) AND kind = 'http' AND s.name = %s
                AND verified_at <= s.since AND now() < s.since + interval '7 days'"""
    return set(await fetch_column(conn, sql, [id_array(target_ids), _RANGES_UNKNOWN]))


async def note_ranges_known(conn: Connection) -> None:
    await conn.execute("DELETE FROM service_switch WHERE name = %s", [_RANGES_UNKNOWN])


async def announce(conn: Connection, process: ProcessRecord) -> None:
    await conn.execute(
        """INSERT INTO process VALUES (%s, %s, %s::jsonb, %s, now())
               ON CONFLICT (process_id) DO UPDATE SET refusal = excluded.refusal, seen_at = now()""",
        [process.process_id, list(process.roles), as_json(process.settings), process.refusal],
    )


async def forget_processes(conn: Connection) -> None:
    await conn.execute(f"DELETE FROM process WHERE NOT {_SEEN_WITHIN}", [_REFUSAL_SHOWN_FOR_S])


async def processes(conn: Connection) -> list[ProcessRecord]:
    """Return the live processes, and the recently refused. A killed one is gone as soon as its connections are."""
    sql = f"""SELECT process_id, roles, settings, refusal FROM process
               WHERE refusal IS NOT NULL AND {_SEEN_WITHIN}
                  OR {_SEEN_WITHIN} AND 'duecourse process ' || process_id IN (
                       SELECT application_name FROM pg_stat_activity WHERE datname = current_database())
               ORDER BY process_id"""
    return await fetch_rows(ProcessRecord, conn, sql, [_REFUSAL_SHOWN_FOR_S, _LIVE_FOR_S])


async def values_by_key(conn: Connection, key_ids: Collection[str]) -> Mapping[str, int]:
    """Count the stored values that each of these keys encrypts. It reads every version."""
    stored = " UNION ALL ".join(f"SELECT {column.name} FROM {column.table}" for column in encrypted_columns.COLUMNS)
    sql = f"""SELECT key_id, count(*) FROM ({stored}) stored (encrypted),
                     encode(substring(encrypted FOR {KEY_ID_BYTES}), 'hex') key_id
               WHERE key_id = ANY(%s) GROUP BY key_id"""
    return dict(await fetch_all(conn, sql, [list(key_ids)]))


async def oldest_history(conn: Connection) -> datetime | None:
    """Return the start of the oldest day that has a run."""
    for day in await windows.history_days(conn):
        if await fetch_value(conn, f"SELECT true FROM {day_table('fire', day)} LIMIT 1"):
            return datetime.combine(day, time(), UTC)
    return None


async def oldest_audit_entry(conn: Connection) -> datetime | None:
    at: datetime | None = await fetch_value(conn, "SELECT at FROM audit_entry ORDER BY audit_id LIMIT 1")
    return at


async def audit_entries(conn: Connection, limit: int) -> list[AuditRow]:
    """Return the installation's own entries, newest first."""
    sql = f"""SELECT {AUDIT_COLUMNS}
               FROM audit_entry WHERE tenant_id IS NULL ORDER BY tenant_id DESC, audit_id DESC LIMIT %s"""
    return await fetch_rows(AuditRow, conn, sql, [limit])
