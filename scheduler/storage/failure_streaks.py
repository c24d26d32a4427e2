"""`failure_streak`: each schedule's consecutive failed runs, for the breaker."""

from collections.abc import Collection, Mapping
from datetime import datetime

from scheduler.decisions.delivery.breaker import Streak
from scheduler.storage.database import Connection, as_json, fetch_all, fetch_row, fetch_rows, id_array
from schemas.placement import partition_of


async def begin(conn: Connection, tenants_by_trigger: Mapping[str, str], now: datetime) -> None:
    """Give each schedule a locked row, so that two first failures are both counted."""
    rows = [
        {"trigger_id": trigger_id, "tenant_id": tenant_id, "partition_id": partition_of(tenant_id)}
        for trigger_id, tenant_id in sorted(tenants_by_trigger.items())
    ]
    await conn.execute(
        """INSERT INTO failure_streak (trigger_id, tenant_id, partition_id, failures, first_failed_at, last_cause,
                                       should_trip)
           SELECT trigger_id, tenant_id, partition_id, 0, %s, '', false
             FROM json_populate_recordset(null::failure_streak, %s)
               ON CONFLICT (trigger_id) DO UPDATE SET failures = failure_streak.failures""",
        [now, as_json(rows)],
    )


async def lock(conn: Connection, trigger_ids: Collection[str]) -> dict[str, Streak]:
    sql = f"""SELECT {", ".join(Streak.__slots__)} FROM failure_streak WHERE trigger_id = ANY(%s::uuid[])
               ORDER BY trigger_id FOR UPDATE"""
    return {streak.trigger_id: streak for streak in await fetch_rows(Streak, conn, sql, [id_array(trigger_ids)])}


async def read(conn: Connection, trigger_id: str) -> Streak | None:
    sql = f"SELECT {', '.join(Streak.__slots__)} FROM failure_streak WHERE trigger_id = %s"
    return await fetch_row(Streak, conn, sql, [trigger_id])


async def disarm(conn: Connection, trigger_id: str) -> None:
    await conn.execute("UPDATE failure_streak SET should_trip = false WHERE trigger_id = %s", [trigger_id])


async def save(conn: Connection, streaks: Collection[Streak]) -> None:
    if unbroken := [streak for streak in streaks if streak.failures]:
        await conn.execute(
            """UPDATE failure_streak s SET failures = new.failures, first_failed_at = new.first_failed_at,
                      last_cause = new.last_cause, should_trip = new.should_trip
                 FROM json_populate_recordset(null::failure_streak, %s) new
                WHERE s.trigger_id = new.trigger_id AND s.trigger_id = ANY(%s::uuid[])""",
            [as_json(unbroken), id_array(streak.trigger_id for streak in unbroken)],
        )
    await delete(conn, [streak.trigger_id for streak in streaks if not streak.failures])


async def delete(conn: Connection, trigger_ids: Collection[str]) -> None:
    if trigger_ids:
        await conn.execute("DELETE FROM failure_streak WHERE trigger_id = ANY(%s::uuid[])", [id_array(trigger_ids)])


async def to_trip(conn: Connection, partitions: Collection[int], limit: int) -> list[tuple[str, str]]:
    """Return the tenant id and trigger id of each schedule that the breaker should pause."""
    sql = "SELECT tenant_id, trigger_id FROM failure_streak WHERE should_trip AND partition_id = ANY(%s) LIMIT %s"
    return await fetch_all(conn, sql, [list(partitions), limit])
