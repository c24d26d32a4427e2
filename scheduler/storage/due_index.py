"""`due_index_row`: each schedule's next instant, in the order in which the tick reads them."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.scanner import IndexKey
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER
from scheduler.ids import FIRST_ID, id_range_of_tenant
from scheduler.storage.database import (
    Connection,
    as_json,
    copy_rows,
    fetch_all,
    fetch_by_scan,
    fetch_column,
    fetch_rows,
    id_array,
    time_text,
)
from scheduler.storage.timer_holds import NEVER_HELD, NOT_HELD
from schemas.vocabulary import DeferralCause


@dataclass
class _StoredRow(DueRow):
    """A due row with its physical address, which is valid while it is locked. A copy keeps the address."""

    ctid: str = ""


_NAMES = [field.name for field in fields(DueRow)]
_COLUMNS = ", ".join([*_NAMES, "ctid::text"])
_MOVING = {
    "next_instant": "timestamptz",
    "version_id": "uuid",
    "computed_after": "timestamptz",
    "tzdata_version": "text",
    "next_offset_s": "int",
    "last_instant": "timestamptz",
    "last_offset_s": "int",
    "runs_counted": "bigint",
    "amended": "bool",
    "finished": "bool",
    "to_delete": "bool",
    "deferred_after": "timestamptz",
    "deferred_for": "text",
    "deferred_through": "timestamptz",
    "catch_up_through": "timestamptz",
    "ahead_through": "timestamptz",
    "commanded_at": "timestamptz",
}
_SAVE = f"""
    UPDATE due_index_row d SET {", ".join(f"{name} = moved.{name}" for name in _MOVING)}
      FROM json_to_recordset(%s) moved(ctid tid, {", ".join(f"{name} {kind}" for name, kind in _MOVING.items())})
     WHERE d.ctid = moved.ctid
"""
_BUT_NOT = "tenant_id <> ALL(%s::text[])"
_LOCKING = "FOR UPDATE SKIP LOCKED"
_MAY_BE_EARLY = f"(deferred_after IS NULL AND {NEVER_HELD})"


class Scan(NamedTuple):
    partition_id: int
    start: IndexKey  # included
    through: datetime
    limit: int


class Deferral(NamedTuple):
    tenant_id: str
    cause: DeferralCause


def _scans(scans: Sequence[Scan]) -> str:
    return as_json(
        [{"p": s.partition_id, "i": s.start[0], "t": s.start[1], "z": s.through, "n": s.limit} for s in scans]
    )


def _scanning(columns: str, whose: str, locking: str = "") -> str:
    return f"""
        SELECT scan.ordinality - 1, found.*
          FROM ROWS FROM (json_to_recordset(%s) AS (p smallint, i timestamptz, t uuid, z timestamptz, n int))
               WITH ORDINALITY scan, LATERAL (
            SELECT {columns} FROM due_index_row
             WHERE partition_id = scan.p AND (next_instant, trigger_id) >= (scan.i, scan.t) AND next_instant <= scan.z
               AND {whose} ORDER BY next_instant, trigger_id LIMIT scan.n {locking}) found"""


async def take(conn: Connection, scans: Sequence[Scan], but_not: Collection[str] = ()) -> list[list[DueRow]]:
    """Lock the rows of each scan, passing over locked rows, held timers and the tenants in `but_not`."""
    return await _take(conn, scans, NOT_HELD, but_not)


async def take_early(conn: Connection, scans: Sequence[Scan], but_not: Collection[str]) -> list[list[DueRow]]:
    """Do what `take` does, for the rows that may be decided before their instant."""
    idle = "(SELECT true FROM open_run WHERE trigger_id = due_index_row.trigger_id LIMIT 1) IS NULL"
    return await _take(conn, scans, f"{_MAY_BE_EARLY} AND {idle}", but_not)


async def _take(
    conn: Connection, scans: Sequence[Scan], condition: str, but_not: Collection[str]
) -> list[list[DueRow]]:
    taken: list[list[DueRow]] = [[] for _ in scans]
    sql = _scanning(_COLUMNS, f"{_BUT_NOT} AND {condition}", _LOCKING)
    for row in await fetch_all(conn, sql, [_scans(scans), list(but_not)]):
        # The columns are generated from the fields, so their order agrees. Matching names would slow the tick.
        taken[row[0]].append(_StoredRow(*row[1:]))
    return taken


async def count_coming(conn: Connection, scans: Sequence[Scan], limit: int) -> dict[datetime, int]:
    """Return how many of the scans' rows are due at each instant and may be decided early. It reads up to `limit`."""
    rows = _scanning(f"next_instant, {_MAY_BE_EARLY} AS early", "true")
    sql = f"SELECT next_instant, count(*) FROM ({rows} LIMIT %s) coming WHERE early GROUP BY 1"
    return dict(await fetch_all(conn, sql, [_scans(scans), limit]))


async def take_of_tenant(conn: Connection, tenant_id: str, scan: Scan) -> list[DueRow]:
    """Lock one tenant's rows of a scan. The range of its ids lets the index pass over the other tenants' rows."""
    sql = _scanning(_COLUMNS, f"trigger_id BETWEEN %s AND %s AND tenant_id = %s AND {NOT_HELD}", _LOCKING)
    values = [_scans([scan]), *id_range_of_tenant(tenant_id), tenant_id]
    return [*await fetch_rows(_StoredRow, conn, f"SELECT {_COLUMNS} FROM ({sql}) taken", values)]


async def peek(
    conn: Connection, scans: Sequence[Scan], but_not: Collection[str] = (), due_by: datetime = LONG_AGO
) -> list[list[tuple[IndexKey, str]]]:
    """Return the index keys and version ids of each scan's rows, locked or not, but for timers held at `due_by`."""
    seen: list[list[tuple[IndexKey, str]]] = [[] for _ in scans]
    sql = _scanning("next_instant, trigger_id, version_id", f"{_BUT_NOT} AND (next_instant > %s OR {NOT_HELD})")
    for index, instant, trigger_id, version_id in await fetch_all(conn, sql, [_scans(scans), list(but_not), due_by]):
        seen[index].append((IndexKey(instant, trigger_id), version_id))
    return seen


async def lock(conn: Connection, trigger_ids: Collection[str], *, wait: bool = True) -> dict[str, DueRow]:
    sql = f"""SELECT {_COLUMNS} FROM due_index_row WHERE trigger_id = ANY(%s::uuid[])
               ORDER BY trigger_id FOR UPDATE {"" if wait else "SKIP LOCKED"}"""
    due_rows = starmap(_StoredRow, await fetch_all(conn, sql, [id_array(trigger_ids)]))  # by position, as in `take`
    return {due_row.trigger_id: due_row for due_row in due_rows}


async def read(conn: Connection, trigger_ids: Collection[str]) -> dict[str, DueRow]:
    sql = f"SELECT {_COLUMNS} FROM due_index_row WHERE trigger_id = ANY(%s::uuid[])"
    return {due_row.trigger_id: due_row for due_row in await fetch_rows(_StoredRow, conn, sql, [id_array(trigger_ids)])}


async def insert(conn: Connection, due_rows: Sequence[DueRow]) -> None:
    times = ("next_instant", "computed_after")
    others = [name for name in _NAMES if name not in times]
    values_of = attrgetter(*others)
    rows = ((time_text(row.next_instant), time_text(row.computed_after), *values_of(row)) for row in due_rows)
    await copy_rows(conn, "due_index_row", [*times, *others], rows)


async def save(conn: Connection, due_rows: Sequence[DueRow]) -> None:
    """Write rows that this transaction has locked and not yet written, or rows that were moved on from those."""
    if due_rows:
        cursor = await conn.execute(_SAVE, [as_json(due_rows)])
        assert cursor.rowcount == len(due_rows)


async def delete(conn: Connection, trigger_ids: Collection[str]) -> None:
    if trigger_ids:
        await conn.execute("DELETE FROM due_index_row WHERE trigger_id = ANY(%s::uuid[])", [id_array(trigger_ids)])


async def sample_versions(conn: Connection, other_than: Collection[str]) -> list[str]:
    """Return the version ids of a few schedules that have a next instant, from random parts of the id range.

    A schedule's id starts with its tenant's hash, so the sample mixes tenants.
    """
    starts = [FIRST_ID, *(str(uuid.uuid4()) for _ in range(4))]
    sql = """SELECT DISTINCT version_id FROM unnest(%s::uuid[]) first_id, LATERAL (
               SELECT version_id FROM due_index_row
                WHERE trigger_id >= first_id AND trigger_id <> ALL(%s::uuid[]) AND next_instant < %s
                ORDER BY trigger_id LIMIT 5) near"""
    return await fetch_column(conn, sql, [id_array(starts), id_array(other_than), NEVER])


async def done_with(conn: Connection, partitions: Collection[int], limit: int) -> list[tuple[str, str]]:
    """Return the tenant and id of schedules under `delete_when_done` that have finished and have no work under way."""
    sql = """SELECT tenant_id, trigger_id FROM due_index_row d WHERE to_delete AND partition_id = ANY(%s)
                AND (SELECT true FROM open_run WHERE trigger_id = d.trigger_id LIMIT 1) IS NULL
                AND (SELECT true FROM backfill WHERE trigger_id = d.trigger_id AND state = 'running' LIMIT 1) IS NULL
              LIMIT %s"""
    return [(row[0], row[1]) for row in await fetch_all(conn, sql, [list(partitions), limit])]


async def reconsider_deletion(conn: Connection, trigger_ids: Collection[str]) -> None:
    """Mark the finished ones for `delete_when_done` again. The caller must have locked them."""
    if trigger_ids:
        sql = """UPDATE due_index_row d SET to_delete = true WHERE trigger_id = ANY(%s::uuid[]) AND finished
                    AND (SELECT delete_when_done FROM trigger_version WHERE version_id = d.version_id)"""
        await conn.execute(sql, [id_array(trigger_ids)])


async def deferrals(conn: Connection, partitions: Collection[int]) -> list[Deferral]:
    """Return each tenant and cause that has deferred rows, at one probe of the index each."""
    first = """SELECT tenant_id, deferred_for, partition_id FROM due_index_row WHERE deferred_after IS NOT NULL {}
                ORDER BY tenant_id, deferred_for LIMIT 1"""
    following = first.format("AND (tenant_id, deferred_for) > (head.tenant_id, head.deferred_for)")
    sql = f"""WITH RECURSIVE head AS (
                ({first.format("")}) UNION ALL SELECT found.* FROM head, LATERAL ({following}) found)
              SELECT tenant_id, deferred_for AS cause FROM head WHERE partition_id = ANY(%s)"""
    return await fetch_rows(Deferral, conn, sql, [list(partitions)])


async def deferred_ids(conn: Connection, deferral: Deferral, after_id: str, limit: int) -> list[str]:
    sql = """SELECT trigger_id FROM due_index_row
              WHERE deferred_after IS NOT NULL AND tenant_id = %s AND deferred_for = %s AND trigger_id > %s
              ORDER BY trigger_id LIMIT %s"""
    return await fetch_column(conn, sql, [*deferral, after_id, limit])


async def mark_for_replay(conn: Connection, through: datetime) -> int:
    """Make every undecided instant up to `through` run, whatever its missed policy. Return the number of schedules."""
    sql = "UPDATE due_index_row SET replay_through = %s WHERE next_instant <= %s AND deferred_after IS NULL"
    return (await conn.execute(sql, [through, through])).rowcount


async def run_however_late(conn: Connection, trigger_ids: Collection[str], through: datetime) -> None:
    """Do what `mark_for_replay` does, for some locked schedules."""
    if trigger_ids:
        sql = "UPDATE due_index_row SET replay_through = %s WHERE trigger_id = ANY(%s::uuid[])"
        await conn.execute(sql, [through, id_array(trigger_ids)])


async def with_older_rules(conn: Connection, partitions: Collection[int], tzdata_version: str) -> list[int]:
    """Return those of the partitions in which a next instant comes from older zone rules."""
    sql = """SELECT DISTINCT partition_id FROM due_index_row
              WHERE partition_id = ANY(%s::smallint[]) AND next_instant < %s AND tzdata_version < %s"""
    return await fetch_by_scan(conn, sql, [list(partitions), NEVER, tzdata_version])


async def computed_before(
    conn: Connection,
    partition_id: int,
    tzdata_version: str,
    limit: int,
    *,
    only: str | None = None,
    but_not: Collection[str] = (),
) -> list[str]:
    """Return schedules whose next instant comes from older zone rules, of `only` one tenant or of all but some."""
    sql = f"""SELECT trigger_id FROM due_index_row
               WHERE partition_id = %s AND next_instant < %s AND tzdata_version < %s
                 AND tenant_id = coalesce(%s, tenant_id) AND {_BUT_NOT} ORDER BY next_instant LIMIT %s"""
    return await fetch_column(conn, sql, [partition_id, NEVER, tzdata_version, only, list(but_not), limit])
