"""The figures of the operator's overview. None costs more as the tables grow."""

from datetime import datetime
from typing import Any

from scheduler.storage.database import Connection, fetch_all, fetch_dicts, fetch_value
from scheduler.storage.fires import day_table

MOST_OUTBOX_ROWS_COUNTED = 100_000
MOST_RUNS_READ = 60_000
MOST_PAGES_SAMPLED = 8_000

_MINUTES = """
    SELECT date_trunc('minute', scheduled_instant) AS minute, count(*) AS runs,
           percentile_cont(ARRAY[0.5, 0.99]) WITHIN GROUP (
               ORDER BY extract(epoch FROM started_at - coalesce(due_at, scheduled_instant))::float8
           ) FILTER (WHERE origin = 'sched') AS lateness
      FROM ({}) recent GROUP BY 1
"""
_RUN_COLUMNS = "scheduled_instant, started_at, due_at, origin"
_IN_PERIOD = "scheduled_instant BETWEEN %(since)s AND %(until)s"


async def schema_revision(conn: Connection) -> str:
    return str(await fetch_value(conn, "SELECT version_num FROM alembic_version"))


async def live_workers(conn: Connection, now: datetime) -> list[dict[str, Any]]:
    return await fetch_dicts(conn, "SELECT * FROM worker WHERE expires_at > %s ORDER BY owner_id", [now])


async def lease_owners(conn: Connection, now: datetime) -> list[dict[str, Any]]:
    sql = """SELECT owner_id AS owner, array_agg(partition_id ORDER BY partition_id) AS partitions FROM partition_lease
              WHERE owner_id IS NOT NULL AND expires_at > %s GROUP BY owner_id ORDER BY owner_id"""
    return await fetch_dicts(conn, sql, [now])


async def oldest_due_age_s(conn: Connection, now: datetime) -> float | None:
    age: float | None = await fetch_value(
        conn,
        """SELECT extract(epoch FROM %(now)s - min(head.next_instant))::float8 FROM partition_lease p, LATERAL (
               SELECT next_instant FROM due_index_row WHERE partition_id = p.partition_id
                  AND next_instant > '-infinity' AND next_instant <= %(now)s ORDER BY next_instant LIMIT 1) head""",
        {"now": now},
    )
    return age


async def outbox_figures(conn: Connection) -> dict[str, Any]:
    """Beyond what is counted, the size is the span of the ids."""
    [(counted, span, age)] = await fetch_all(
        conn,
        """SELECT (SELECT count(*) FROM (SELECT FROM outbox LIMIT %s) first_rows),
                  pg_sequence_last_value(pg_get_serial_sequence('outbox', 'id')) - min(oldest.id) + 1,
                  extract(epoch FROM clock_timestamp() - min(oldest.created_at))::float8
             FROM outbox_shard s,
                  LATERAL (SELECT id, created_at FROM outbox WHERE shard = s.shard ORDER BY id LIMIT 1) oldest""",
        [MOST_OUTBOX_ROWS_COUNTED],
    )
    estimated = counted == MOST_OUTBOX_ROWS_COUNTED
    return {"size": span if estimated else counted, "size_is_estimate": estimated, "oldest_age_s": age}


async def projections(conn: Connection) -> list[dict[str, Any]]:
    return await fetch_dicts(conn, "SELECT * FROM projection_progress ORDER BY consumer_group")


async def runs_by_minute(conn: Connection, since: datetime, until: datetime) -> tuple[list[dict[str, Any]], float]:
    """For up to a day. Also gives the share of the runs that was read: with too many, a sample of the pages."""
    values: dict[str, Any] = {"since": since, "until": until, "limit": MOST_RUNS_READ}
    by_tenant = f"""SELECT f.* FROM tenant t, LATERAL (
                      SELECT {_RUN_COLUMNS} FROM fire WHERE tenant_id = t.tenant_id AND {_IN_PERIOD} OFFSET 0) f
                    LIMIT %(limit)s"""
    minutes = await fetch_dicts(conn, _MINUTES.format(by_tenant), values)
    if sum(minute["runs"] for minute in minutes) < MOST_RUNS_READ:
        return minutes, 1.0
    days = {day_table("fire", moment.date()) for moment in (since, until)}
    pages = await fetch_value(
        conn,
        """SELECT sum(pg_relation_size(to_regclass(day)))::float8 / current_setting('block_size')::int
             FROM unnest(%s::text[]) day""",
        [list(days)],
    )
    share = min(1.0, MOST_PAGES_SAMPLED / pages)
    sample = f"SELECT {_RUN_COLUMNS} FROM fire TABLESAMPLE SYSTEM (%(percent)s) REPEATABLE (0) WHERE {_IN_PERIOD}"
    return await fetch_dicts(conn, _MINUTES.format(sample), {**values, "percent": share * 100}), share
