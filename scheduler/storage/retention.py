"""Removing what is past its time, and all that a deleted tenant had."""

from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta

from scheduler.ids import id_range_of_tenant
from scheduler.storage.database import Connection, fetch_all, fetch_column, fetch_value
from scheduler.storage.fires import day_table

# `fire` is last: while its partition exists, the day counts as there.
HISTORY_TABLES = ("attempt", "work_outcome", "fire")

_BY_TRIGGER_ID = ("due_index_row", "open_run", "failure_streak")
_BY_TENANT = (
    "target",
    "calendar",
    "api_key",
    "audit_entry",
    "idempotency_key",
    "tenant_status",
    "tenant_entitlement",
)


async def history_days(conn: Connection) -> list[date]:
    names = await fetch_column(
        conn,
        r"""SELECT relname::text FROM pg_class WHERE relname ~ '^fire_\d{8}$' AND relkind = 'r'
               AND relnamespace = current_schema()::regnamespace ORDER BY 1""",
    )
    return [date.fromisoformat(name[-8:]) for name in names]


async def day_is_needed(conn: Connection, day: date, history_from: datetime) -> bool:
    """It holds an open run, or a missed stretch that reaches into history, or an instant of it is still undecided."""
    start = datetime.combine(day, time(), UTC)
    return bool(
        await fetch_value(
            conn,
            f"""SELECT EXISTS (SELECT FROM open_run
                                WHERE scheduled_instant >= %(start)s AND scheduled_instant < %(end)s)
                    OR EXISTS (SELECT FROM {day_table("fire", day)}
                                WHERE non_dispatch_cause IS NOT NULL AND missed_through >= %(from)s)
                    OR EXISTS (SELECT FROM partition_lease p, LATERAL (
                                 SELECT FROM due_index_row WHERE partition_id = p.partition_id
                                    AND next_instant >= %(start)s AND next_instant < %(end)s LIMIT 1) overdue)""",
            {"start": start, "end": start + timedelta(days=1), "from": history_from},
        )
    )


async def drop_day(conn: Connection, day: date) -> None:
    """Outside any transaction. Detaching waits for others and blocks nobody, and is taken up again if interrupted."""
    for parent in HISTORY_TABLES:
        table = day_table(parent, day)
        sql = "SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = to_regclass(%s)"
        for (pending,) in await fetch_all(conn, sql, [table]):
            await conn.execute(
                f"ALTER TABLE {parent} DETACH PARTITION {table} {'FINALIZE' if pending else 'CONCURRENTLY'}"
            )
        await conn.execute(f"DROP TABLE IF EXISTS {table}")


async def _delete_some(conn: Connection, table: str, condition: str, values: Sequence[object], limit: int) -> int:
    sql = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT ctid FROM {table} WHERE {condition} LIMIT %s))"
    return (await conn.execute(sql, [*values, limit])).rowcount


async def expire_leftovers(conn: Connection, now: datetime, history_from: datetime, limit: int) -> int:
    """Idempotency keys after a day; rejected events, backfills and deleted schedules with the history."""
    no_runs = """(SELECT true FROM fire WHERE (tenant_id, trigger_id) = (trigger.tenant_id, trigger.trigger_id)
                   LIMIT 1) IS NULL"""
    not_due = "(SELECT true FROM due_index_row WHERE trigger_id = trigger.trigger_id) IS NULL"
    gone = f"state = 'deleted' AND deleted_at < %s AND {no_runs} AND {not_due}"
    return (
        await _delete_some(conn, "idempotency_key", "created_at < %s", [now - timedelta(days=1)], limit)
        + await _delete_some(conn, "rejected_event", "rejected_at < %s", [history_from], limit)
        + await _delete_some(conn, "backfill", "finished_at < %s", [history_from], limit)
        + await _delete_some(conn, "trigger", gone, [history_from], limit)
    )


async def tenants_to_purge(conn: Connection, partitions: Collection[int]) -> list[str]:
    sql = "SELECT tenant_id FROM tenant WHERE deleted_at IS NOT NULL AND purged_at IS NULL AND partition_id = ANY(%s)"
    return await fetch_column(conn, sql, [list(partitions)])


async def purge_some(conn: Connection, tenant_id: str, now: datetime, limit: int) -> None:
    """Deletes one batch, first from the tables that could lead to new rows. The last call leaves only the tombstone."""
    in_range = "trigger_id BETWEEN %s AND %s AND tenant_id = %s"
    ranged = [*id_range_of_tenant(tenant_id), tenant_id]
    history = [day_table(parent, day) for day in await history_days(conn) for parent in HISTORY_TABLES]
    steps: list[tuple[str, str, list[str]]] = [
        *((table, in_range, ranged) for table in _BY_TRIGGER_ID),
        *((table, "tenant_id = %s", [tenant_id]) for table in history),
        ("trigger", in_range, ranged),
        *((table, "tenant_id = %s", [tenant_id]) for table in _BY_TENANT),
    ]
    for table, condition, values in steps:
        exists = await fetch_value(conn, "SELECT to_regclass(%s)", [table])  # retention may be half way through a day
        limit -= await _delete_some(conn, table, condition, values, limit) if exists else 0
        if limit <= 0:
            return
    await conn.execute(
        """UPDATE tenant SET purged_at = %s, admin_emails = NULL, granted_topics = '{}', granted_commands = '{}'
            WHERE tenant_id = %s""",
        [now, tenant_id],
    )
