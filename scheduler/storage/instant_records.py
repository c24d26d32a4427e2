"""Reading `fire` as the record of what was decided for each instant, for `verify` and `explain`."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.decisions.scheduling.verifier import InstantRecord
from scheduler.ids import BACKFILLED, FIRST_ID, LAST_ID, SCHEDULED, id_range_of_tenant
from scheduler.storage import windows
from scheduler.storage.database import Connection, as_json, fetch_value, rolled_back
from scheduler.storage.triggers import Trigger
from scheduler.storage.windows import IN_WINDOW

# The columns are generated from the fields, so their order agrees. Matching names would slow `verify`.
_RECORD = ", ".join("scheduled_instant" if name == "instant" else name for name in InstantRecord._fields)
_ROWS_PER_FETCH = 5000

_OF_RANGES = f"""
    SELECT found.* FROM json_to_recordset(%(ranges)s) wanted(tenant text, low uuid, high uuid), LATERAL (
      SELECT trigger_id, CASE WHEN sequence = {BACKFILLED} THEN (
               SELECT started_at FROM fire WHERE {IN_WINDOW} AND (tenant_id, trigger_id, scheduled_instant, sequence)
                 = (f.tenant_id, f.trigger_id, f.scheduled_instant, {SCHEDULED})) IS NOT NULL END, {_RECORD}
        FROM fire f WHERE tenant_id = wanted.tenant AND trigger_id BETWEEN wanted.low AND wanted.high
         AND {IN_WINDOW} AND sequence IN ({SCHEDULED}, {BACKFILLED})
       ORDER BY trigger_id, scheduled_instant) found"""


class OrphanRuns(NamedTuple):
    """The runs of a schedule that does not exist."""

    tenant_id: str
    trigger_id: str
    first: datetime
    last: datetime


async def use_one_snapshot(conn: Connection) -> None:
    """Make the transaction read one snapshot. It locks no row, so it may stay idle while costly rules are evaluated."""
    await conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    await conn.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")


async def scan(
    conn: Connection,
    triggers: Sequence[Trigger],
    since: datetime,
    visit: Callable[[str, bool | None, InstantRecord], None],
) -> None:
    """Visit the scheduled and backfilled runs of schedules that are neighbours by id, each schedule's in order.

    `visit` gets the schedule's id, which may also be that of another between the given ones. Its second argument is
    None for a scheduled run, and for a backfilled one whether the scheduled run started too.
    """
    ranges: dict[str, dict[str, str]] = {}
    for trigger in sorted(triggers):
        bounds = ranges.setdefault(trigger.tenant_id, {"tenant": trigger.tenant_id, "low": trigger.trigger_id})
        bounds["high"] = trigger.trigger_id
    wanted = {"ranges": as_json(list(ranges.values()))}
    # Day by day, schedules that share a spec ask it for the same instants, which it caches.
    for window in await windows.oldest_first(conn, since, days=1):
        async with rolled_back(conn), conn.cursor("records") as cursor:
            await cursor.execute(_OF_RANGES, wanted | window._asdict())
            while rows := await cursor.fetchmany(_ROWS_PER_FETCH):
                for row in rows:
                    visit(row[0], row[1], InstantRecord._make(row[2:]))


async def _nearest(
    conn: Connection, triggers: Collection[Trigger], moment: datetime, *, later: bool, counted: bool
) -> dict[str, InstantRecord]:
    """Return by schedule id the first record after the moment, or the last up to it. `counted` omits the skipped."""
    sql = f"""SELECT wanted.id, found.* FROM json_to_recordset(%(wanted)s) wanted(tenant text, id uuid), LATERAL (
                SELECT {_RECORD} FROM fire WHERE tenant_id = wanted.tenant AND trigger_id = wanted.id
                   AND sequence = {SCHEDULED} AND {IN_WINDOW} {"AND run_number IS NOT NULL" if counted else ""}
                 ORDER BY scheduled_instant {"ASC" if later else "DESC"} LIMIT 1) found"""
    found: dict[str, InstantRecord] = {}
    if not triggers:
        return found
    for window in await (
        windows.oldest_first(conn, moment + ONE_MICROSECOND) if later else windows.newest_first(conn, None, moment)
    ):
        wanted = [
            {"tenant": each.tenant_id, "id": each.trigger_id} for each in triggers if each.trigger_id not in found
        ]
        if not wanted:
            break
        rows = await windows.fetch_in(conn, window, sql, {"wanted": as_json(wanted)})
        found |= {row[0]: InstantRecord._make(row[1:]) for row in rows}
    return found


async def last_of_each(conn: Connection, triggers: Collection[Trigger], moment: datetime) -> dict[str, InstantRecord]:
    """Return by schedule id the last record up to the moment."""
    return await _nearest(conn, triggers, moment, later=False, counted=False)


async def last_through(conn: Connection, trigger: Trigger, moment: datetime) -> InstantRecord | None:
    return (await last_of_each(conn, [trigger], moment)).get(trigger.trigger_id)


async def first_after(conn: Connection, trigger: Trigger, moment: datetime) -> InstantRecord | None:
    return (await _nearest(conn, [trigger], moment, later=True, counted=False)).get(trigger.trigger_id)


async def next_time(conn: Connection, trigger: Trigger, after: datetime, through: datetime) -> datetime | None:
    """Return the first time in the range for which the schedule has a run of any origin."""
    sql = f"""SELECT scheduled_instant FROM fire WHERE tenant_id = %(tenant)s AND trigger_id = %(id)s AND {IN_WINDOW}
               ORDER BY 1 LIMIT 1"""
    for window in await windows.oldest_first(conn, after + ONE_MICROSECOND, through):
        if rows := await windows.fetch_in(conn, window, sql, {"tenant": trigger.tenant_id, "id": trigger.trigger_id}):
            found: datetime = rows[0][0]
            return found
    return None


async def runs_counted_of_each(conn: Connection, triggers: Collection[Trigger], moment: datetime) -> dict[str, int]:
    """Return the counts toward `max_runs` at a moment, even if the runs before it have left history.

    A schedule with no counted run on record is left out.
    """
    earlier = await _nearest(conn, triggers, moment, later=False, counted=True)
    others = [trigger for trigger in triggers if trigger.trigger_id not in earlier]
    later = await _nearest(conn, others, moment, later=True, counted=True)
    counts = {trigger_id: record.run_number or 0 for trigger_id, record in earlier.items()}
    return counts | {trigger_id: (record.run_number or 1) - 1 for trigger_id, record in later.items()}


async def runs_counted_at(conn: Connection, trigger: Trigger, moment: datetime, counted_now: int) -> int:
    return (await runs_counted_of_each(conn, [trigger], moment)).get(trigger.trigger_id, counted_now)


async def orphans(conn: Connection, tenant_id: str | None, since: datetime) -> list[OrphanRuns]:
    sql = f"""SELECT * FROM (SELECT tenant_id, trigger_id, min(scheduled_instant), max(scheduled_instant) FROM fire
                              WHERE {IN_WINDOW} AND (%(tenant)s::text IS NULL OR tenant_id = %(tenant)s)
                              GROUP BY 1, 2) f
               WHERE NOT EXISTS (
                 SELECT FROM trigger t WHERE (t.tenant_id, t.trigger_id) = (f.tenant_id, f.trigger_id))"""
    found: dict[str, OrphanRuns] = {}
    for window in await windows.oldest_first(conn, since):
        for owner, trigger_id, first, last in await windows.fetch_in(conn, window, sql, {"tenant": tenant_id}):
            earliest = found[trigger_id].first if trigger_id in found else first
            found[trigger_id] = OrphanRuns(owner, trigger_id, earliest, last)
    return list(found.values())


async def count_schedules(conn: Connection, tenant_id: str | None) -> int:
    """Count the schedules that `verify` checks, including deleted ones."""
    sql = "SELECT count(*) FROM trigger WHERE trigger_id BETWEEN %s AND %s AND tenant_id = coalesce(%s, tenant_id)"
    first, last = id_range_of_tenant(tenant_id) if tenant_id else (FIRST_ID, LAST_ID)
    return int(await fetch_value(conn, sql, [first, last, tenant_id]))
