"""The figures of the operator's overview. No query here costs more as the tables grow."""

from datetime import datetime
from typing import Any, NamedTuple

from scheduler.storage.database import Connection, fetch_rows, fetch_value
from scheduler.storage.fires import day_table

MAX_OUTBOX_ROWS_COUNTED = 100_000
MAX_REJECTIONS_COUNTED = 100_000
MAX_RUNS_READ = 60_000
MAX_PAGES_SAMPLED = 8_000

_MINUTES = """
    SELECT date_trunc('minute', scheduled_instant) AS minute, count(*) AS runs,
           percentile_cont(ARRAY[0.5, 0.99]) WITHIN GROUP (
               ORDER BY extract(epoch FROM started_at - coalesce(due_at, scheduled_instant))::float8
           ) FILTER (WHERE origin = 'sched') AS lateness
      FROM ({}) recent GROUP BY 1
"""
_RUN_COLUMNS = "scheduled_instant, started_at, due_at, origin"
_IN_PERIOD = "scheduled_instant BETWEEN %(since)s AND %(until)s"


class WorkerRow(NamedTuple):
    owner_id: str
    tzdata_version: str
    started_at: datetime
    expires_at: datetime


class LeaseOwnerRow(NamedTuple):
    owner_id: str
    partitions: list[int]


class OutboxFigures(NamedTuple):
    counted: int  # up to `MAX_OUTBOX_ROWS_COUNTED`
    id_span: int | None
    oldest_age_s: float | None


class ProjectionRow(NamedTuple):
    consumer_group: str
    lag: int
    current_at: datetime | None
    expired_records: int
    checked_at: datetime


class CommandFigures(NamedTuple):
    lag: int
    current_at: datetime | None
    checked_at: datetime | None
    rejected: int


class MinuteRow(NamedTuple):
    minute: datetime
    runs: int
    lateness: list[float] | None  # the median and the 99th percentile, in seconds


async def schema_revision(conn: Connection) -> str:
    return str(await fetch_value(conn, "SELECT version_num FROM alembic_version"))


async def live_workers(conn: Connection, now: datetime) -> list[WorkerRow]:
    sql = "SELECT owner_id, tzdata_version, started_at, expires_at FROM worker WHERE expires_at > %s ORDER BY owner_id"
    return await fetch_rows(WorkerRow, conn, sql, [now])


async def lease_owners(conn: Connection, now: datetime) -> list[LeaseOwnerRow]:
    sql = """SELECT owner_id, array_agg(partition_id ORDER BY partition_id) AS partitions FROM partition_lease
              WHERE owner_id IS NOT NULL AND expires_at > %s GROUP BY owner_id ORDER BY owner_id"""
    return await fetch_rows(LeaseOwnerRow, conn, sql, [now])


async def oldest_due_age_s(conn: Connection, now: datetime) -> float | None:
    age: float | None = await fetch_value(
        conn,
        """SELECT extract(epoch FROM %(now)s - min(head.next_instant))::float8 FROM partition_lease p, LATERAL (
               SELECT next_instant FROM due_index_row WHERE partition_id = p.partition_id
                  AND next_instant > '-infinity' AND next_instant <= %(now)s ORDER BY next_instant LIMIT 1) head""",
        {"now": now},
    )
    return age


async def outbox_figures(conn: Connection) -> OutboxFigures:
    [figures] = await fetch_rows(
        OutboxFigures,
        conn,
        """SELECT (SELECT count(*) FROM (SELECT FROM outbox LIMIT %s) first_rows) AS counted,
                  pg_sequence_last_value(pg_get_serial_sequence('outbox', 'id')) - min(oldest.id) + 1 AS id_span,
                  extract(epoch FROM clock_timestamp() - min(oldest.created_at))::float8 AS oldest_age_s
             FROM outbox_shard s,
                  LATERAL (SELECT id, created_at FROM outbox WHERE shard = s.shard ORDER BY id LIMIT 1) oldest""",
        [MAX_OUTBOX_ROWS_COUNTED],
    )
    return figures


async def projections(conn: Connection) -> list[ProjectionRow]:
    sql = "SELECT consumer_group, lag, current_at, expired_records, checked_at FROM projection_progress ORDER BY 1"
    return await fetch_rows(ProjectionRow, conn, sql)


async def command_figures(conn: Connection, rejected_since: datetime) -> CommandFigures:
    """Return how far the topic of commands that was read last has been applied."""
    [figures] = await fetch_rows(
        CommandFigures,
        conn,
        """SELECT coalesce(sum(lag), 0)::bigint AS lag, min(heard_at) AS checked_at,
                  nullif(min(least(read_through, (SELECT min((value ->> 'read_through')::timestamptz)
                                                    FROM jsonb_each(waiting)))), 'epoch') AS current_at,
                  (SELECT count(*) FROM (SELECT FROM rejected_command WHERE rejected_at >= %s LIMIT %s) recent)
                      AS rejected
             FROM command_position
            WHERE topic_id = (SELECT topic_id FROM command_position ORDER BY heard_at DESC LIMIT 1)""",
        [rejected_since, MAX_REJECTIONS_COUNTED],
    )
    return figures


async def runs_by_minute(conn: Connection, since: datetime, until: datetime) -> tuple[list[MinuteRow], float]:
    """Return the minutes of up to a day, and the share of the runs that was read. Too many runs are sampled."""
    values: dict[str, Any] = {"since": since, "until": until, "limit": MAX_RUNS_READ}
    by_tenant = f"""SELECT f.* FROM tenant t, LATERAL (
                      SELECT {_RUN_COLUMNS} FROM fire WHERE tenant_id = t.tenant_id AND {_IN_PERIOD} OFFSET 0) f
                    LIMIT %(limit)s"""
    minutes = await fetch_rows(MinuteRow, conn, _MINUTES.format(by_tenant), values)
    if sum(minute.runs for minute in minutes) < MAX_RUNS_READ:
        return minutes, 1.0
    days = {day_table("fire", moment.date()) for moment in (since, until)}
    pages = await fetch_value(
        conn,
        """SELECT sum(pg_relation_size(to_regclass(day)))::float8 / current_setting('block_size')::int
             FROM unnest(%s::text[]) day""",
        [list(days)],
    )
    share = min(1.0, MAX_PAGES_SAMPLED / pages)
    sample = f"SELECT {_RUN_COLUMNS} FROM fire TABLESAMPLE SYSTEM (%(percent)s) REPEATABLE (0) WHERE {_IN_PERIOD}"
    return await fetch_rows(MinuteRow, conn, _MINUTES.format(sample), {**values, "percent": share * 100}), share
