"""`command_position`: how far each partition of the topic of commands has been applied, and by which reader."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER
from scheduler.ids import new_id
from scheduler.storage.database import Connection, as_json, fetch_rows


class Fenced(Exception):
    """The stored position is not the one that this reader wrote: another has taken over, or Postgres was restored."""


@dataclass(frozen=True, slots=True)
class Position:
    partition: int
    fence: str
    next_offset: int
    waiting: dict[str, dict[str, Any]]
    lag: int
    read_through: datetime
    behind: bool
    attended_at: datetime
    advanced_at: datetime

    @property
    def applied_offset(self) -> int:
        """The offset below which every record has been applied."""
        return min([self.next_offset, *(each["offset"] for each in self.waiting.values())])


_COLUMNS = ", ".join(Position.__slots__)
_ENDS_RELEASE = "released_through = CASE WHEN released_through < %(never)s THEN released_through ELSE %(long_ago)s END"
_TIMES = {"never": NEVER, "long_ago": LONG_AGO}


async def claim(
    conn: Connection, topic_id: str, partitions: Collection[int], count: int, now: datetime
) -> list[Position]:
    """Return the positions of these partitions, of `count` in all, and fence off whoever read them before."""
    values = _TIMES | {"topic": topic_id, "mine": list(partitions), "count": count, "now": now, "fence": new_id()}
    await conn.execute(
        """INSERT INTO command_position (topic_id, partition, heard_at)
           SELECT %(topic)s, generate_series(0, %(count)s - 1), %(now)s ON CONFLICT DO NOTHING""",
        values,
    )
    sql = f"""UPDATE command_position SET fence = %(fence)s, heard_at = %(now)s, behind = true, {_ENDS_RELEASE}
               WHERE topic_id = %(topic)s AND partition = ANY(%(mine)s) RETURNING {_COLUMNS}"""
    claimed = await fetch_rows(Position, conn, sql, values)
    # An earlier topic's positions stay, in case it is read again, but no timer waits for them.
    sql = "UPDATE command_position SET released_through = %(never)s WHERE topic_id <> %(topic)s"
    await conn.execute(f"{sql} AND released_through < %(never)s", values)
    return claimed


async def advance(conn: Connection, topic_id: str, positions: Sequence[Position], fence: str, now: datetime) -> None:
    """Store the positions under a new fence. Raise `Fenced` unless each stored one still has its position's fence."""
    cursor = await conn.execute(
        f"""UPDATE command_position p
               SET fence = %(fence)s, next_offset = new.next_offset, waiting = new.waiting, lag = new.lag,
                   read_through = new.read_through, behind = new.behind, attended_at = new.attended_at,
                   advanced_at = new.advanced_at, heard_at = %(now)s, {_ENDS_RELEASE}
              FROM json_to_recordset(%(new)s) new(partition int, fence uuid, next_offset bigint, waiting jsonb,
                   lag bigint, read_through timestamptz, behind bool, attended_at timestamptz, advanced_at timestamptz)
             WHERE p.topic_id = %(topic)s AND p.partition = new.partition AND p.fence = new.fence""",
        _TIMES | {"topic": topic_id, "new": as_json(positions), "fence": fence, "now": now},
    )
    if cursor.rowcount != len(positions):
        raise Fenced("the stored position of a partition has changed, so reading starts again from there")
