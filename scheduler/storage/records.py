"""Reading `fire` as evidence, for `verify` and `explain`."""

from datetime import datetime

from scheduler.decisions.reckoning import Record
from scheduler.ids import BACKFILLED, SCHEDULED
from scheduler.storage.database import Connection, fetch_all, fetch_as
from scheduler.storage.triggers import Trigger

_RECORDS = f"""SELECT scheduled_instant, missed_through, version_id, run_number, tzdata_version, utc_offset_s
                 FROM fire WHERE tenant_id = %s AND trigger_id = %s AND sequence = {SCHEDULED}"""
_COUNTED = "AND run_number IS NOT NULL"


async def use_one_snapshot(conn: Connection) -> None:
    await conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


async def after(
    conn: Connection, trigger: Trigger, moment: datetime, limit: int, *, counted: bool = False
) -> list[Record]:
    """`counted` leaves out the skipped."""
    sql = f"{_RECORDS} AND scheduled_instant > %s {_COUNTED if counted else ''} ORDER BY scheduled_instant LIMIT %s"
    return await fetch_as(Record, conn, sql, [trigger.tenant_id, trigger.trigger_id, moment, limit])


async def last_through(conn: Connection, trigger: Trigger, moment: datetime, *, counted: bool = False) -> Record | None:
    sql = (
        f"{_RECORDS} AND scheduled_instant <= %s {_COUNTED if counted else ''} ORDER BY scheduled_instant DESC LIMIT 1"
    )
    return next(iter(await fetch_as(Record, conn, sql, [trigger.tenant_id, trigger.trigger_id, moment])), None)


async def runs_counted_at(conn: Connection, trigger: Trigger, moment: datetime, counted_now: int) -> int:
    """The count toward `max_runs` at a moment, even if the runs before it have left history."""
    if earlier := await last_through(conn, trigger, moment, counted=True):
        return earlier.run_number or 0
    later = await after(conn, trigger, moment, 1, counted=True)
    return (later[0].run_number or 1) - 1 if later else counted_now


async def backfilled_after(
    conn: Connection, trigger: Trigger, moment: datetime, limit: int
) -> list[tuple[datetime, str, bool]]:
    """Each backfilled instant, its zone rules, and whether its scheduled run started too."""
    sql = f"""SELECT scheduled_instant, tzdata_version, (
                       SELECT started_at FROM fire WHERE (tenant_id, trigger_id, scheduled_instant, sequence)
                         = (b.tenant_id, b.trigger_id, b.scheduled_instant, {SCHEDULED})) IS NOT NULL
                FROM fire b WHERE tenant_id = %s AND trigger_id = %s AND sequence = {BACKFILLED}
                 AND scheduled_instant > %s ORDER BY scheduled_instant LIMIT %s"""
    rows = await fetch_all(conn, sql, [trigger.tenant_id, trigger.trigger_id, moment, limit])
    return [(row[0], row[1], row[2]) for row in rows]


async def orphans(
    conn: Connection, tenant_id: str | None, since: datetime
) -> list[tuple[str, str, datetime, datetime]]:
    """The tenant, trigger id and range of runs whose schedule does not exist."""
    sql = """SELECT * FROM (SELECT tenant_id, trigger_id, min(scheduled_instant), max(scheduled_instant) FROM fire
                             WHERE scheduled_instant >= %(since)s
                               AND (%(tenant)s::text IS NULL OR tenant_id = %(tenant)s)
                             GROUP BY 1, 2) f
              WHERE NOT EXISTS (
                SELECT FROM trigger t WHERE (t.tenant_id, t.trigger_id) = (f.tenant_id, f.trigger_id))"""
    return [
        (row[0], row[1], row[2], row[3]) for row in await fetch_all(conn, sql, {"since": since, "tenant": tenant_id})
    ]
