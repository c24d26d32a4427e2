"""The schedules whose current version names a calendar."""

from scheduler.decisions.spec import Version
from scheduler.storage import versions
from scheduler.storage.database import Connection, fetch_column, fetch_value

_USERS = """FROM trigger_version v JOIN trigger t USING (trigger_id)
           WHERE v.tenant_id = %s AND v.calendars <> '[]'::jsonb AND v.calendars ? %s
             AND t.current_version = v.version_id AND t.state <> 'deleted'"""
_PLACING = "recurrence, zone, calendars, on_excluded, offset_days, starts_at, ends_at"


async def count(conn: Connection, tenant_id: str, name: str) -> int:
    return int(await fetch_value(conn, f"SELECT count(*) {_USERS}", [tenant_id, name]))


async def digest_of_recurring(conn: Connection, tenant_id: str, name: str) -> str:
    """Return a value that changes with the versions of all but the one-offs, which come and go by themselves."""
    sql = f"SELECT sum(hashtextextended(version_id::text, 0)) {_USERS} AND NOT recurrence ? 'at'"
    return str(await fetch_value(conn, sql, [tenant_id, name]))


async def by_name(conn: Connection, tenant_id: str, name: str, limit: int) -> list[Version]:
    """Return the versions of the first schedules, in the order of their names."""
    return await _versions(conn, f"SELECT version_id {_USERS} ORDER BY t.name LIMIT %s", tenant_id, name, limit)


async def distinct_moves(conn: Connection, tenant_id: str, name: str, limit: int) -> list[Version]:
    """Return one version for each way in which they move runs, recurring schedules first."""
    sql = f"""SELECT version_id FROM (
                SELECT DISTINCT ON ({_PLACING}) version_id, recurrence ? 'at' AS one_off {_USERS}
                   AND (on_excluded <> 'skip' OR offset_days <> 0)) moving ORDER BY one_off LIMIT %s"""
    return await _versions(conn, sql, tenant_id, name, limit)


async def _versions(conn: Connection, sql: str, *values: object) -> list[Version]:
    version_ids = await fetch_column(conn, sql, values)
    found = await versions.load(conn, version_ids)
    return [found[each] for each in version_ids if each in found]
