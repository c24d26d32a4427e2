"""`backfill`. A row is changed only under its schedule's lock."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from scheduler.ids import BACKFILLED
from scheduler.storage import windows
from scheduler.storage.database import Connection, as_json, fetch_column, fetch_row, fetch_rows, fetch_value, id_array
from schemas.vocabulary import BackfillState

_RANGES_PER_SCHEDULE = 16
MAX_FAILURES_COUNTED = 10_000


@dataclass(slots=True)
class Backfill:
    backfill_id: str
    tenant_id: str
    trigger_id: str
    partition_id: int
    from_instant: datetime
    to_instant: datetime
    done_through: datetime
    created_at: datetime
    created_by: str
    stepped_at: datetime
    state: BackfillState = "running"
    runs_created: int = 0
    already_ran: int = 0
    finished_at: datetime | None = None


class BackfilledRange(NamedTuple):
    trigger_id: str
    first: datetime
    last: datetime


_COLUMNS = ", ".join(Backfill.__slots__)


async def insert(conn: Connection, backfill: Backfill) -> None:
    await conn.execute(
        f"INSERT INTO backfill ({_COLUMNS}) SELECT {_COLUMNS} FROM json_populate_record(null::backfill, %s)",
        [as_json(backfill)],
    )


async def save(conn: Connection, backfill: Backfill) -> None:
    names = ("done_through", "stepped_at", "state", "runs_created", "already_ran", "finished_at")
    await conn.execute(
        f"UPDATE backfill SET {', '.join(f'{name} = %s' for name in names)} WHERE backfill_id = %s",
        [*(getattr(backfill, name) for name in names), backfill.backfill_id],
    )


async def get(conn: Connection, trigger_id: str, backfill_id: str) -> Backfill | None:
    sql = f"SELECT {_COLUMNS} FROM backfill WHERE trigger_id = %s AND backfill_id::text = %s"
    return await fetch_row(Backfill, conn, sql, [trigger_id, backfill_id])


async def page(conn: Connection, trigger_id: str, below: str | None, limit: int) -> list[Backfill]:
    """Return a schedule's backfills with ids below the given one, newest first."""
    sql = f"""SELECT {_COLUMNS} FROM backfill WHERE trigger_id = %s AND (%s::uuid IS NULL OR backfill_id < %s::uuid)
               ORDER BY backfill_id DESC LIMIT %s"""
    return await fetch_rows(Backfill, conn, sql, [trigger_id, below, below, limit])


async def count_failures(conn: Connection, backfills: Sequence[Backfill]) -> Counter[str]:
    """Return how many backfilled runs have failed in the range of each of one schedule's backfills, by its id."""
    if not backfills:
        return Counter()
    first, last = min(each.from_instant for each in backfills), max(each.done_through for each in backfills)
    sql = f"""SELECT b.backfill_id::text, (SELECT count(*) FROM (
                SELECT FROM fire WHERE (tenant_id, trigger_id) = (b.tenant_id, b.trigger_id) AND {windows.IN_WINDOW}
                   AND scheduled_instant BETWEEN b.from_instant AND b.done_through
                   AND origin = 'backfill' AND state = 'failed' AND end_cause IS NOT NULL
                 LIMIT {MAX_FAILURES_COUNTED}) failed)
                FROM backfill b WHERE b.backfill_id = ANY(%(ids)s::uuid[])"""
    counts: Counter[str] = Counter()
    for window in await windows.oldest_first(conn, first, last):
        wanted = id_array(each.backfill_id for each in backfills if counts[each.backfill_id] < MAX_FAILURES_COUNTED)
        counts.update(dict(await windows.fetch_in(conn, window, sql, {"ids": wanted})))
    return Counter({key: min(count, MAX_FAILURES_COUNTED) for key, count in counts.items()})


async def count_running(conn: Connection, tenant_id: str) -> int:
    sql = "SELECT count(*) FROM backfill WHERE state = 'running' AND tenant_id = %s"
    return int(await fetch_value(conn, sql, [tenant_id]))


async def running_among(conn: Connection, trigger_ids: Collection[str]) -> list[str]:
    """Return those of the schedules that have a running backfill."""
    sql = "SELECT DISTINCT trigger_id FROM backfill WHERE trigger_id = ANY(%s::uuid[]) AND state = 'running'"
    return await fetch_column(conn, sql, [id_array(trigger_ids)])


async def ranges_before_creation(conn: Connection, trigger_ids: Collection[str]) -> list[BackfilledRange]:
    """Return the latest few ranges before each schedule's creation that its backfills have run, or will."""
    sql = f"""SELECT t.trigger_id, found.* FROM trigger t, LATERAL (
                SELECT DISTINCT from_instant AS first,
                       least(t.created_at, CASE state WHEN 'cancelled' THEN done_through ELSE to_instant END) AS last
                  FROM backfill b WHERE b.trigger_id = t.trigger_id AND from_instant <= t.created_at
                 ORDER BY last DESC, first LIMIT {_RANGES_PER_SCHEDULE}) found
               WHERE t.trigger_id = ANY(ARRAY(SELECT trigger_id FROM backfill WHERE trigger_id = ANY(%s::uuid[])))"""
    return await fetch_rows(BackfilledRange, conn, sql, [id_array(trigger_ids)]) if trigger_ids else []


async def latest_instants(
    conn: Connection, tenant_id: str, trigger_id: str, first: datetime, last: datetime, limit: int
) -> list[datetime]:
    """Return the instants of a schedule's backfilled runs in a range, latest first."""
    sql = f"""SELECT scheduled_instant FROM fire WHERE tenant_id = %(tenant)s AND trigger_id = %(id)s
                 AND {windows.IN_WINDOW} AND sequence = {BACKFILLED} ORDER BY scheduled_instant DESC LIMIT %(limit)s"""
    found: list[datetime] = []
    for window in await windows.newest_first(conn, first, last):
        values = {"tenant": tenant_id, "id": trigger_id, "limit": limit - len(found)}
        found += [instant for (instant,) in await windows.fetch_in(conn, window, sql, values)]
    return found


async def longest_waiting(
    conn: Connection, partitions: Collection[int], limit: int, but_not: Collection[str]
) -> list[Backfill]:
    """Return, for each tenant outside `but_not`, the running backfill that has waited longest for a step."""
    sql = f"""SELECT * FROM (SELECT DISTINCT ON (tenant_id) {_COLUMNS} FROM backfill
                              WHERE state = 'running' AND partition_id = ANY(%s) AND tenant_id <> ALL(%s::text[])
                              ORDER BY tenant_id, stepped_at) oldest
               ORDER BY stepped_at LIMIT %s"""
    return await fetch_rows(Backfill, conn, sql, [list(partitions), list(but_not), limit])


async def cancel_of_schedules(conn: Connection, trigger_ids: Collection[str], now: datetime) -> None:
    await conn.execute(
        """UPDATE backfill SET state = 'cancelled', finished_at = %s
            WHERE trigger_id = ANY(%s::uuid[]) AND state = 'running'""",
        [now, id_array(trigger_ids)],
    )
