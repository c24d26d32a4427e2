"""Finding and undoing what was stored while the database's clock was ahead."""

from collections.abc import Collection
from datetime import datetime

from scheduler.storage import usage
from scheduler.storage.database import Connection, fetch_by_scan, fetch_column, fetch_value, id_array

_OF_SCHEDULE = "tenant_id = %(tenant)s AND trigger_id = %(id)s AND sequence = 0"
_DECIDED_AFTER = "greatest(computed_after, ahead_through) > %s"
_TIME_COLUMNS = {
    "trigger": ("created_at", "updated_at", "deleted_at"),
    "trigger_version": ("effective_at", "created_at"),
    "trigger_pause": ("paused_at", "resumed_at", "catch_up_after"),
    "trigger_placement": ("effective_at", "replaced_at"),
}


def _clamped(columns: Collection[str]) -> str:
    """Return the assignments that move each later time back to the parameter `now`, and keep nulls."""
    return ", ".join(f"{name} = CASE WHEN {name} > %(now)s THEN %(now)s ELSE {name} END" for name in columns)


async def count_due_rows(conn: Connection, after: datetime) -> int:
    return int(await fetch_value(conn, f"SELECT count(*) FROM due_index_row WHERE {_DECIDED_AFTER}", [after]))


async def schedules_ahead(conn: Connection, partitions: Collection[int], after: datetime, limit: int) -> list[str]:
    """Return schedules whose due row was computed from a later time. It reads all due rows of the partitions."""
    sql = f"SELECT trigger_id FROM due_index_row WHERE partition_id = ANY(%s::smallint[]) AND {_DECIDED_AFTER} LIMIT %s"
    return await fetch_by_scan(conn, sql, [list(partitions), after, limit])


async def backdate_changes(conn: Connection, trigger_ids: Collection[str], now: datetime) -> None:
    """Make the schedules' changes that are dated after now take effect now."""
    for table, columns in _TIME_COLUMNS.items():
        await conn.execute(
            f"""UPDATE {table} SET {_clamped(columns)}
                 WHERE trigger_id = ANY(%(ids)s::uuid[]) AND greatest({", ".join(columns)}) > %(now)s""",
            {"now": now, "ids": id_array(trigger_ids)},
        )


async def undo_unsent(conn: Connection, tenant_id: str, trigger_id: str, now: datetime) -> datetime | None:
    """Delete the records which say that instants after now did not run. Return the first instant that they covered."""
    first: datetime | None = await fetch_value(
        conn,
        f"""WITH undone AS (
              DELETE FROM fire WHERE {_OF_SCHEDULE} AND state IN ('skipped', 'failed') AND started_at IS NULL
                 AND greatest(scheduled_instant, missed_through) > %(now)s
              RETURNING tenant_id, scheduled_instant, state),
                 uncounted AS ({usage.counting("SELECT *, -1 FROM undone")})
            SELECT min(scheduled_instant) FROM undone""",
        {"tenant": tenant_id, "id": trigger_id, "now": now},
    )
    return first


async def first_run_number_after(conn: Connection, tenant_id: str, trigger_id: str, moment: datetime) -> int | None:
    """Return the first run number that was given to an instant after that moment."""
    sql = f"SELECT min(run_number) FROM fire WHERE {_OF_SCHEDULE} AND scheduled_instant > %(moment)s"
    number: int | None = await fetch_value(conn, sql, {"tenant": tenant_id, "id": trigger_id, "moment": moment})
    return number


async def release_open_runs(conn: Connection, trigger_ids: Collection[str], now: datetime) -> None:
    """Bring back the waits and deadlines of the schedules' open runs. A run that is not yet due waits for its time."""
    values = {"now": now, "ids": id_array(trigger_ids)}
    await conn.execute(
        """UPDATE open_run SET ready_at = CASE WHEN started_at IS NULL AND scheduled_instant > %(now)s
                                               THEN least(ready_at, due_at) ELSE %(now)s END
            WHERE trigger_id = ANY(%(ids)s::uuid[]) AND ready_at > %(now)s""",
        values,
    )
    await conn.execute(
        """UPDATE open_run o SET deadline = least(deadline, %(now)s + make_interval(secs => coalesce(
               (SELECT timeout_s FROM target WHERE target_id = o.lane AND o.phase = 'sending'),
               (SELECT work_timeout_s FROM trigger_version WHERE version_id = o.version_id))))
            WHERE trigger_id = ANY(%(ids)s::uuid[]) AND deadline > %(now)s""",
        values,
    )


async def forget_projection_times(conn: Connection, after: datetime) -> None:
    """Make a projection that claims to be current as of a later time prove it again."""
    await conn.execute("UPDATE projection_progress SET current_at = NULL WHERE current_at > %s", [after])


async def backdate_blocks(conn: Connection, after: datetime, now: datetime) -> None:
    """Make the tenants' blocks that began or ended after that time do so now. A locked row waits for the next pass."""
    columns = ("began_at", "ended_at", "held_from", "held_until")
    ahead = f"SELECT id FROM tenant_block WHERE greatest({', '.join(columns)}) > %(after)s FOR UPDATE SKIP LOCKED"
    sql = f"UPDATE tenant_block SET {_clamped(columns)} WHERE id IN ({ahead})"
    await conn.execute(sql, {"after": after, "now": now})


async def instants_decided_after(conn: Connection, tenant_id: str, trigger_id: str, now: datetime) -> set[datetime]:
    """Return a schedule's future instants that were decided while the clock was ahead."""
    sql = f"""SELECT scheduled_instant FROM fire
               WHERE {_OF_SCHEDULE} AND scheduled_instant > %(now)s AND decided_at >= scheduled_instant"""
    return set(await fetch_column(conn, sql, {"tenant": tenant_id, "id": trigger_id, "now": now}))
