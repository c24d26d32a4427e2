"""Finding the calendars that are about to run out of dates, without reading their content."""

from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_rows


class EndingCalendar(NamedTuple):
    tenant_id: str
    name: str
    last_date: date


async def named(conn: Connection, tenant_id: str, names: Collection[str], until: date) -> list[EndingCalendar]:
    """Return those of a tenant's calendars whose last date is no later than `until`."""
    if not names:
        return []
    sql = "SELECT tenant_id, name, last_date FROM calendar WHERE tenant_id = %s AND name = ANY(%s) AND last_date <= %s"
    return await fetch_rows(EndingCalendar, conn, sql, [tenant_id, list(names), until])


async def in_use(conn: Connection, partitions: Collection[int], until: date) -> list[EndingCalendar]:
    """Return the calendars of these partitions that end by `until`, and that a live schedule needs after their end."""
    sql = """WITH ending AS MATERIALIZED (
                 SELECT tenant_id, name, last_date FROM calendar JOIN tenant USING (tenant_id)
                  WHERE last_date <= %s AND partition_id = ANY(%s) AND deleted_at IS NULL
             ), used AS MATERIALIZED (
                 SELECT v.tenant_id, named.name, max(coalesce(v.ends_at, 'infinity')) AS needed_until
                   FROM trigger_version v JOIN trigger t USING (trigger_id) JOIN due_index_row d USING (trigger_id),
                        jsonb_array_elements_text(v.calendars) named(name)
                  WHERE v.tenant_id IN (SELECT tenant_id FROM ending) AND v.calendars <> '[]'::jsonb
                    AND jsonb_typeof(v.calendars) = 'array' AND t.current_version = v.version_id AND t.state = 'live'
                    AND d.next_instant < '9999-01-01'
                  GROUP BY 1, 2)
             SELECT tenant_id, name, last_date FROM ending JOIN used USING (tenant_id, name)
              WHERE needed_until > last_date + 1 ORDER BY last_date DESC"""
    return await fetch_rows(EndingCalendar, conn, sql, [until, list(partitions)])
