"""Which due timers wait because a command that cancels or moves them may still be unread.

A timer is a one-off, however it was set. No other schedule is ever held, and nothing of a tenant that has sent no
command. `command_source` has the partitions from which each tenant's commands have come. A timer is held while any of
these times in `command_position` is before its instant, or before the moment at which a command last set it:

- `read_through` of one of its tenant's partitions. Every record that was published by then has been applied.
- `read_through` of its tenant, where that is `waiting`.
- `attended_at` of any partition. That stands still from when the reader stops until it has read what it missed, or has
  tried to for a minute. Producers differ in where they put a key, so after downtime the cancellation can be anywhere.

A reader that is not `behind` may trail an instant by `GRACE`, so that a steady stream delays nothing.
No partition holds a timer up to its `released_through`, which bounds the wait for a reader that is absent or stuck.
"""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling.timeline import NEVER
from scheduler.storage.database import Connection, fetch_column, fetch_row, fetch_value

GRACE = timedelta(seconds=2)
READER_AWAITED = timedelta(minutes=5)  # while no reader is heard of
PROGRESS_AWAITED = timedelta(minutes=15)  # while one is heard of, and its position stands still


def _needed(behind: str) -> str:
    """Return SQL for the time through which commands must have been read before a timer may run."""
    grace = f"interval '{GRACE.total_seconds()} s'"
    return f"greatest(CASE WHEN {behind} THEN next_instant ELSE next_instant - {grace} END, commanded_at)"


_SOURCES = "ARRAY(SELECT partition FROM command_source WHERE tenant_id = due_index_row.tenant_id)"
_HOLDING = f"""
    WITH p AS MATERIALIZED (
      SELECT partition, lag, heard_at, read_through, behind, attended_at, released_through,
             waiting || jsonb_build_object() AS waiting -- which unpacks it once, and not for each timer
        FROM command_position WHERE released_through < '{NEVER.isoformat()}')
    SELECT partition, lag, heard_at FROM p
     WHERE released_through < {_needed("true")} AND (
           attended_at < {_needed("false")} AND cardinality({_SOURCES}) > 0
        OR read_through < {_needed("behind")} AND partition = ANY({_SOURCES})
        OR (waiting -> tenant_id ->> 'read_through')::timestamptz
           < {_needed("behind OR (waiting -> tenant_id -> 'behind')::bool")})"""
# A condition on a row of `due_index_row` that is due. The row and the positions are read in one snapshot.
NOT_HELD = f"(commanded_at IS NULL OR NOT EXISTS ({_HOLDING}))"
# The same for a row that is not due yet: no position can hold it, unless its tenant sends a first command.
NEVER_HELD = f"(commanded_at IS NULL OR cardinality({_SOURCES}) = 0)"

_OLDEST = """least(read_through, attended_at,
                   (SELECT min((value ->> 'read_through')::timestamptz) FROM jsonb_each(waiting)))"""


class Hold(NamedTuple):
    partition: int
    lag: int
    heard_at: datetime


async def note_sources(conn: Connection, partitions: Mapping[str, int]) -> None:
    """Note the partition from which each of these tenants' commands came. The caller must have their locks."""
    if partitions:
        sql = """INSERT INTO command_source (tenant_id, partition)
                 SELECT * FROM unnest(%s::text[], %s::int[]) ON CONFLICT DO NOTHING"""
        await conn.execute(sql, [list(partitions), list(partitions.values())])


async def with_sources(conn: Connection, tenant_ids: Collection[str]) -> set[str]:
    """Return those of the tenants that have sent a command."""
    sql = "SELECT DISTINCT tenant_id FROM command_source WHERE tenant_id = ANY(%s)"
    return set(await fetch_column(conn, sql, [list(tenant_ids)]))


async def hold_on(conn: Connection, trigger_id: str) -> Hold | None:
    """Return the partition for which a due timer waits, if there is one."""
    sql = f"""SELECT hold.* FROM due_index_row, LATERAL ({_HOLDING} ORDER BY lag DESC LIMIT 1) hold
               WHERE trigger_id = %s AND commanded_at IS NOT NULL"""
    return await fetch_row(Hold, conn, sql, [trigger_id])


async def held_since(conn: Connection) -> datetime | None:
    """Return the time from which timers may be held, or None if no partition can hold any."""
    sql = f"SELECT min(greatest(released_through, {_OLDEST})) FROM command_position WHERE released_through < %s"
    since: datetime | None = await fetch_value(conn, sql, [NEVER])
    return since


async def release_silent(conn: Connection, silent_since: datetime) -> int:
    """Hold nothing for the partitions that have had no reader since then, until one is back. Return how many."""
    return await _release(conn, NEVER, "heard_at", silent_since)


async def release_stuck(conn: Connection, moment: datetime) -> int:
    """Release the timers that were due by then, in the partitions that have not advanced since. Return how many."""
    return await _release(conn, moment, f"greatest(advanced_at, {_OLDEST})", moment)


async def _release(conn: Connection, through: datetime, time: str, before: datetime) -> int:
    sql = f"""UPDATE command_position SET released_through = %(through)s WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM command_position WHERE released_through < %(through)s AND {time} < %(before)s
                   FOR UPDATE SKIP LOCKED))"""
    return (await conn.execute(sql, {"through": through, "before": before})).rowcount
