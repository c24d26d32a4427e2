"""`uncounted_day`: counting the history that was written before usage was kept."""

from datetime import date

from scheduler.storage.database import Connection, fetch_all, fetch_column, fetch_value
from scheduler.storage.fires import day_table
from scheduler.storage.usage import COLUMNS, COUNTS, STATES, SUMS

RUNS_PER_STEP = 100_000


async def between(conn: Connection, first: date = date.min, last: date = date.max) -> list[date]:
    return await fetch_column(
        conn, "SELECT day FROM uncounted_day WHERE day BETWEEN %s AND %s ORDER BY 1", [first, last]
    )


async def count_some(conn: Connection, day: date) -> bool:
    """Count the day's runs for the next tenants. Return False if the day is done, or another process is counting it.

    One statement appends the difference between the history and what has been counted, so runs that change meanwhile
    are counted once. A step ends with a whole tenant.
    """
    async with conn.transaction():
        sql = "SELECT counted_through FROM uncounted_day WHERE day = %s FOR UPDATE SKIP LOCKED"
        if not (rows := await fetch_all(conn, sql, [day])):
            return False
        sql = f"SELECT tenant_id FROM {day_table('fire', day)} WHERE tenant_id > %s ORDER BY 1 OFFSET %s LIMIT 1"
        through = await fetch_value(conn, sql, [rows[0][0], RUNS_PER_STEP])
        values = {"day": day, "after": rows[0][0], "through": through}
        await conn.execute(_correction(day, "tenant_id <= %(through)s" if through else "true"), values)
        if through:
            await conn.execute("UPDATE uncounted_day SET counted_through = %(through)s WHERE day = %(day)s", values)
        else:
            await conn.execute("DELETE FROM uncounted_day WHERE day = %(day)s", values)
    return True


def _correction(day: date, upper_bound: str) -> str:
    tenants = f"tenant_id > %(after)s AND {upper_bound}"
    by_state = ", ".join(f"count(*) FILTER (WHERE state = '{state}')" for state in STATES)
    taken_back = f"SELECT tenant_id, {', '.join(f'-{name}' for name in COUNTS)}"
    # A day whose drop was interrupted has lost its table of attempts, so they are counted from the runs.
    return f"""INSERT INTO usage_change ({COLUMNS}) SELECT tenant_id, %(day)s, {SUMS} FROM (
                 SELECT tenant_id, {by_state}, sum(attempt_count) FROM {day_table("fire", day)}
                  WHERE {tenants} GROUP BY 1
                 UNION ALL {taken_back} FROM usage_day WHERE day = %(day)s AND {tenants}
                 UNION ALL {taken_back} FROM usage_change WHERE day = %(day)s AND {tenants}
               ) parts(tenant_id, {", ".join(COUNTS)}) GROUP BY 1"""
