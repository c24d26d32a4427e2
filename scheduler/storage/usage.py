"""The counts of runs and attempts, by tenant and by the UTC day of the run's instant.

Whatever ends a run, reopens it or adds an attempt also appends the difference to `usage_change`, in the same
transaction and with one row for each tenant and day of a batch. Writers share no row, so they never wait for each
other. `fold` moves those rows into `usage_day` in one statement, and a read adds up both tables in one snapshot. So
usage equals the history at every moment, and no history is read to keep it so. Deleting expired or purged history
appends nothing, which is why usage outlasts it.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, as_json, fetch_rows, fetch_value

STATES = ("succeeded", "failed", "skipped", "cancelled", "unknown")
COUNTS = (*STATES, "attempts")
COLUMNS = f"tenant_id, day, {', '.join(COUNTS)}"
SUMS = ", ".join(f"sum({name})::bigint AS {name}" for name in COUNTS)


class DayUsage(NamedTuple):
    tenant_id: str
    day: date
    succeeded: int
    failed: int
    skipped: int
    attempts: int
    cancelled: int
    unknown: int

    @property
    def is_empty(self) -> bool:
        """Whether all that was counted has been taken back, as by a redrive or a repair of the clock."""
        return not any(getattr(self, name) for name in COUNTS)


def counting(source: str) -> str:
    """Return SQL that appends changes. `source` selects a tenant, an instant, a state or "attempts", and how many."""
    sums = ", ".join(f"coalesce(sum(n) FILTER (WHERE what = '{name}'), 0)" for name in COUNTS)
    return f"""INSERT INTO usage_change ({COLUMNS})
               SELECT tenant_id, instant::date, {sums} FROM ({source}) counted(tenant_id, instant, what, n)
                WHERE what NOT IN ('pending', 'running') GROUP BY 1, 2"""


_ADD = counting("SELECT * FROM json_to_recordset(%s) given(t text, i timestamptz, w text, n int)")


async def add(conn: Connection, counted: Iterable[tuple[str, datetime, str]], sign: int = 1) -> None:
    """Count, or with a negative sign uncount, each of these: a tenant, an instant, and a state or "attempts"."""
    changes = [
        {"t": tenant_id, "i": instant, "w": what, "n": sign * count}
        for (tenant_id, instant, what), count in Counter(counted).items()
        if what in COUNTS
    ]
    if changes:
        await conn.execute(_ADD, [as_json(changes)])


async def fold(conn: Connection, limit: int) -> int:
    """Move up to `limit` changes into the days' totals, and return how many it moved."""
    sql = f"""WITH taken AS (
                     DELETE FROM usage_change WHERE id = ANY(ARRAY(SELECT id FROM usage_change ORDER BY id LIMIT %s))
                     RETURNING *),
                   added AS (
                     INSERT INTO usage_day ({COLUMNS})
                     SELECT tenant_id, day, {SUMS} FROM taken GROUP BY 1, 2 ORDER BY 1, 2
                     ON CONFLICT (tenant_id, day) DO UPDATE
                        SET {", ".join(f"{name} = usage_day.{name} + excluded.{name}" for name in COUNTS)})
              SELECT count(*) FROM taken"""
    return int(await fetch_value(conn, sql, [limit]))


async def read(
    conn: Connection, tenant_id: str | None, first: date, last: date, after: tuple[date, str] | None, limit: int
) -> list[DayUsage]:
    """Return usage in order of day and then of tenant, from after the given pair. None stands for all tenants."""
    wanted = "day BETWEEN %(first)s AND %(last)s"
    wanted += " AND tenant_id = %(tenant)s" if tenant_id else ""
    wanted += " AND (day, tenant_id) > (%(after_day)s, %(after_tenant)s)" if after else ""
    sql = f"""SELECT tenant_id, day, {SUMS} FROM (
                (SELECT {COLUMNS} FROM usage_day WHERE {wanted} ORDER BY day, tenant_id LIMIT %(limit)s)
                UNION ALL SELECT {COLUMNS} FROM usage_change WHERE {wanted}) parts
               GROUP BY day, tenant_id ORDER BY day, tenant_id LIMIT %(limit)s"""
    after_day, after_tenant = after or (None, None)
    values = {"tenant": tenant_id, "first": max(first, after_day or first), "last": last, "limit": limit}
    return await fetch_rows(DayUsage, conn, sql, values | {"after_day": after_day, "after_tenant": after_tenant})


async def expire(conn: Connection, before: date, purged_before: datetime, limit: int) -> int:
    """Delete the usage of days before a date, and all that of the tenants that were purged before a time."""
    sql = """DELETE FROM usage_day WHERE ctid = ANY(ARRAY(
               SELECT ctid FROM usage_day WHERE day < %s UNION ALL
               SELECT found.ctid FROM tenant t, LATERAL (
                 SELECT ctid FROM usage_day WHERE tenant_id = t.tenant_id OFFSET 0) found WHERE t.purged_at < %s
               LIMIT %s))"""
    return (await conn.execute(sql, [before, purged_before, limit])).rowcount
