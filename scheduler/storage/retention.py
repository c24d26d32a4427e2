"""Deleting expired data, and all the data of a deleted tenant."""

from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta

from scheduler.ids import id_range_of_tenant
from scheduler.storage import windows
from scheduler.storage.database import Connection, fetch_column, fetch_value, id_array
from scheduler.storage.fires import day_table
from scheduler.storage.windows import IN_WINDOW

# `fire` is last: while its partition exists, the day counts as there.
HISTORY_TABLES = ("attempt", "work_outcome", "fire")

_DELETED_AT_UTC = "timezone('UTC', deleted_at)"  # as the index `trigger_deleted_by_age` has it
_TABLES_PER_PURGE = 15  # each stays locked, with its indexes, until the commit
_BY_TRIGGER_ID = ("due_index_row", "open_run", "failure_streak")
_BY_TENANT = (
    "target",
    "calendar",
    "calendar_revision",
    "api_key",
    "actor_name",
    "audit_entry",
    "command_source",
    "idempotency_key",
    "bulk_job",
    "rejected_command",
    "tenant_status",
    "tenant_entitlement",
    "tenant_block",
)


async def day_is_needed(conn: Connection, day: date, history_from: datetime) -> bool:
    """Return whether the day has an open run, an undecided instant, or a missed stretch that reaches into history."""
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
    """Drop the day's tables, outside any transaction. Detaching waits for others and blocks nobody.

    Postgres detaches nothing from a table while an interrupted detach is pending, so those days are finished first.
    """
    pending = await fetch_column(
        conn,
        """SELECT (SELECT relname::text FROM pg_class WHERE oid = inhrelid) FROM pg_inherits
            WHERE inhparent = ANY(%s::regclass[]) AND inhdetachpending""",
        [list(HISTORY_TABLES)],
    )
    for table in pending:
        await conn.execute(f"ALTER TABLE {table.rpartition('_')[0]} DETACH PARTITION {table} FINALIZE")
    for dropped in sorted({day, *(date.fromisoformat(table[-8:]) for table in pending)}):
        for parent in HISTORY_TABLES:
            table = day_table(parent, dropped)
            if await fetch_value(conn, "SELECT true FROM pg_inherits WHERE inhrelid = to_regclass(%s)", [table]):
                await conn.execute(f"ALTER TABLE {parent} DETACH PARTITION {table} CONCURRENTLY")
            await conn.execute(f"DROP TABLE IF EXISTS {table}")


async def _delete_some(conn: Connection, table: str, condition: str, values: Sequence[object], limit: int) -> int:
    sql = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT ctid FROM {table} WHERE {condition} LIMIT %s))"
    return (await conn.execute(sql, [*values, limit])).rowcount


async def expire_leftovers(conn: Connection, now: datetime, history_from: datetime, limit: int) -> int:
    """Delete idempotency keys and the order of rejections after a day, and the other leftovers with the history."""
    day_ago = now - timedelta(days=1)
    return (
        await _delete_some(conn, "idempotency_key", "created_at < %s", [day_ago], limit)
        + await _delete_some(conn, "rejected_event", "rejected_at < %s", [history_from], limit)
        + await _delete_some(conn, "rejected_command", "rejected_at < %s", [history_from], limit)
        + await _delete_some(conn, "rejection_order", "rejected_at < %s", [day_ago], limit)
        + await _delete_some(conn, "rejection_count", "changed_at < %s", [day_ago], limit)
        + await _delete_some(conn, "backfill", "finished_at < %s", [history_from], limit)
        + await _delete_some(conn, "bulk_job", "finished_at < %s", [history_from], limit)
        + await _expire_schedules(conn, history_from, limit)
    )


async def expire_calendar_history(conn: Connection, before: datetime, limit: int) -> int:
    """Delete the placements and calendar revisions that ended before a time, and that no schedule still needs."""
    placements = """replaced_at < %s AND NOT EXISTS (
                      SELECT FROM due_index_row WHERE trigger_id = trigger_placement.trigger_id
                         AND least(computed_after, deferred_after) <= replaced_at)"""
    pinned = "SELECT FROM trigger_placement WHERE revision_ids && ARRAY[revision_id] AND replaced_at"
    revisions = f"superseded_at < %s AND NOT EXISTS ({pinned} IS NULL) AND NOT EXISTS ({pinned} IS NOT NULL)"
    deleted = await _delete_some(conn, "trigger_placement", placements, [before], limit)
    return deleted + await _delete_some(conn, "calendar_revision", revisions, [before], limit)


async def expire_blocks(conn: Connection, before: datetime, limit: int) -> int:
    """Delete the tenants' blocks that ended before a time, and that no deferred schedule still needs."""
    unneeded = """ended_at < %s AND NOT EXISTS (
                    SELECT FROM due_index_row WHERE tenant_id = tenant_block.tenant_id AND deferred_after < ended_at)"""
    return await _delete_some(conn, "tenant_block", unneeded, [before], limit)


async def _expire_schedules(conn: Connection, history_from: datetime, limit: int) -> int:
    """Delete the schedules that were deleted before history's first day, and have no run and no due row left."""
    # Runs go a day at a time. Until then, each pass would check in vain all the timers that ran on that day.
    first_day = history_from.astimezone(UTC).date()
    no_runs = f"""(SELECT true FROM fire WHERE (tenant_id, trigger_id) = (trigger.tenant_id, trigger.trigger_id)
                      AND {IN_WINDOW} LIMIT 1) IS NULL"""
    # Any runs that they have left are most likely on the days just before history.
    likely, *_ = await windows.newest_first(conn, until=history_from)
    ids = await fetch_column(
        conn,
        f"""SELECT trigger_id FROM trigger WHERE {_DELETED_AT_UTC} < %(before)s AND {no_runs}
               AND (SELECT true FROM due_index_row WHERE trigger_id = trigger.trigger_id) IS NULL
             ORDER BY {_DELETED_AT_UTC} LIMIT %(limit)s""",
        {"before": first_day, "limit": limit, **likely._asdict()},
    )
    if not ids:
        return 0
    for window in await windows.oldest_first(conn):
        sql = f"SELECT trigger_id FROM trigger WHERE trigger_id = ANY(%(ids)s::uuid[]) AND {no_runs}"
        ids = await fetch_column(conn, sql, {"ids": id_array(ids), **window._asdict()})
    return (await conn.execute("DELETE FROM trigger WHERE trigger_id = ANY(%s::uuid[])", [id_array(ids)])).rowcount


async def tenants_to_purge(conn: Connection, partitions: Collection[int]) -> list[str]:
    sql = "SELECT tenant_id FROM tenant WHERE deleted_at IS NOT NULL AND purged_at IS NULL AND partition_id = ANY(%s)"
    return await fetch_column(conn, sql, [list(partitions)])


async def purge_some(conn: Connection, tenant_id: str, now: datetime, limit: int) -> None:
    """Delete one batch, first from the tables that could lead to new rows. The last call leaves only the tombstone."""
    in_range = "trigger_id BETWEEN %s AND %s AND tenant_id = %s"
    ranged = [*id_range_of_tenant(tenant_id), tenant_id]
    history = [day_table(parent, day) for day in await windows.history_days(conn) for parent in HISTORY_TABLES]
    steps: list[tuple[str, str, list[str]]] = [
        *((table, in_range, ranged) for table in _BY_TRIGGER_ID),
        *((table, "tenant_id = %s", [tenant_id]) for table in history),
        ("trigger", in_range, ranged),
        *((table, "tenant_id = %s", [tenant_id]) for table in _BY_TENANT),
    ]
    tables_left = _TABLES_PER_PURGE
    for table, condition, values in steps:
        async with conn.transaction() as step:
            # Retention may be half way through dropping a day.
            exists = await fetch_value(conn, "SELECT to_regclass(%s)", [table])
            deleted = await _delete_some(conn, table, condition, values, limit) if exists else 0
            step.force_rollback = not deleted  # which gives the table's locks back
        limit -= deleted
        tables_left -= bool(deleted)
        if limit <= 0 or not tables_left:
            return
    await conn.execute(
        """UPDATE tenant SET purged_at = %s, admin_emails = NULL, granted_topics = '{}', granted_commands = '{}',
                  granted_hosts = '{}'
            WHERE tenant_id = %s""",
        [now, tenant_id],
    )
