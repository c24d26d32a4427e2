"""The `calendar` table. A writer must have the tenant's lock."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from scheduler.recurrence.calendar_ends import end_of
from scheduler.storage.database import Connection, as_json, fetch_column, fetch_row, fetch_rows, fetch_value


class StoredCalendar(NamedTuple):
    name: str
    content: dict[str, Any]
    description: str | None
    revision: int
    created_at: datetime
    updated_at: datetime


class CalendarKey(NamedTuple):
    tenant_id: str
    name: str


_COLUMNS = ", ".join(StoredCalendar._fields)


async def find(conn: Connection, tenant_id: str, name: str) -> StoredCalendar | None:
    sql = f"SELECT {_COLUMNS} FROM calendar WHERE tenant_id = %s AND name = %s"
    return await fetch_row(StoredCalendar, conn, sql, [tenant_id, name])


async def page(conn: Connection, tenant_id: str, after: str | None, limit: int) -> list[StoredCalendar]:
    sql = f"SELECT {_COLUMNS} FROM calendar WHERE tenant_id = %s AND name > %s ORDER BY name LIMIT %s"
    return await fetch_rows(StoredCalendar, conn, sql, [tenant_id, after or "", limit])


async def with_holidays(conn: Connection, tenant_id: str | None) -> list[CalendarKey]:
    """Return the calendars that have `holidays`, of one tenant or of all."""
    sql = """SELECT tenant_id, name FROM calendar JOIN tenant USING (tenant_id)
              WHERE tenant_id = coalesce(%s, tenant_id) AND deleted_at IS NULL AND content ? 'holidays' ORDER BY 1, 2"""
    return await fetch_rows(CalendarKey, conn, sql, [tenant_id])


async def count(conn: Connection, tenant_id: str) -> int:
    return int(await fetch_value(conn, "SELECT count(*) FROM calendar WHERE tenant_id = %s", [tenant_id]))


async def save(
    conn: Connection, tenant_id: str, name: str, content: Mapping[str, Any], description: str | None, now: datetime
) -> StoredCalendar:
    sql = f"""INSERT INTO calendar (tenant_id, name, content, last_date, description, created_at, updated_at)
              VALUES (%s, %s, %s, %s, %s, %s, %s)
              ON CONFLICT (tenant_id, name) DO UPDATE SET content = excluded.content, revision = calendar.revision + 1,
                  revision_id = DEFAULT, description = excluded.description, updated_at = excluded.updated_at,
                  last_date = excluded.last_date
              RETURNING {_COLUMNS}"""
    end = end_of(content)
    values = [tenant_id, name, as_json(content), end and end.last_date, description, now, now]
    return (await fetch_rows(StoredCalendar, conn, sql, values))[0]


async def delete(conn: Connection, tenant_id: str, name: str) -> None:
    await conn.execute("DELETE FROM calendar WHERE tenant_id = %s AND name = %s", [tenant_id, name])


async def schedules_using(conn: Connection, tenant_id: str, name: str, limit: int) -> list[str]:
    sql = """SELECT t.name FROM trigger_version v JOIN trigger t USING (trigger_id)
              WHERE v.tenant_id = %s AND v.calendars <> '[]'::jsonb AND v.calendars ? %s
                AND t.current_version = v.version_id AND t.state <> 'deleted' LIMIT %s"""
    return await fetch_column(conn, sql, [tenant_id, name, limit])
