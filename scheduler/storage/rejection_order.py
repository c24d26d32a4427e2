"""`rejection_count` and `rejection_order`: the order of each schedule's rejected commands, keyed by digests."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, as_json, fetch_all, id_array


class RejectionCount(NamedTuple):
    rejected: int = 0
    superseded: int = 0  # So many of the first have been followed by a command that was applied.


async def counts(conn: Connection, schedules: Collection[str]) -> dict[str, RejectionCount]:
    sql = "SELECT digest, rejected, superseded FROM rejection_count WHERE digest = ANY(%s::uuid[])"
    rows = await fetch_all(conn, sql, [id_array(schedules)]) if schedules else []
    return {digest.replace("-", ""): RejectionCount(rejected, superseded) for digest, rejected, superseded in rows}


async def numbers(conn: Connection, commands: Collection[str]) -> dict[str, int]:
    """Return for each of the commands that was rejected which of its schedule's rejections that was, from 1."""
    sql = "SELECT digest, number FROM rejection_order WHERE digest = ANY(%s::uuid[])"
    rows = await fetch_all(conn, sql, [id_array(commands)]) if commands else []
    return {digest.replace("-", ""): number for digest, number in rows}


async def save_counts(conn: Connection, changed: Mapping[str, RejectionCount], now: datetime) -> None:
    # A tenant that does not exist has no lock, so two readers may write its rows. They do so in the same order.
    sql = """INSERT INTO rejection_count AS old (digest, rejected, superseded, changed_at)
             SELECT *, %s FROM json_to_recordset(%s) new(digest uuid, rejected bigint, superseded bigint)
                 ON CONFLICT (digest) DO UPDATE SET rejected = greatest(old.rejected, excluded.rejected),
                    superseded = greatest(old.superseded, excluded.superseded), changed_at = excluded.changed_at"""
    if rows := [{"digest": digest, **count._asdict()} for digest, count in sorted(changed.items())]:
        await conn.execute(sql, [now, as_json(rows)])


async def add_numbers(conn: Connection, new: Mapping[str, int], now: datetime) -> None:
    sql = """INSERT INTO rejection_order (digest, number, rejected_at)
             SELECT *, %s FROM unnest(%s::uuid[], %s::bigint[]) ON CONFLICT DO NOTHING"""
    if new:
        await conn.execute(sql, [now, id_array(new), list(new.values())])
