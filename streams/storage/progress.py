"""How far each group has come: `projection_position` by partition, and `projection_progress` as a whole."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from schemas.tables.base import Time
from schemas.tables.projections import projection_position as position
from schemas.tables.projections import projection_progress as progress
from streams.offsets import Offsets, Topic

_OF_TOPIC = sa.and_(position.c.topic == sa.bindparam("name"), position.c.topic_id == sa.bindparam("id"))
_POSITIONS = sa.select(position.c.consumer_group, position.c.partition, position.c.next_offset).where(_OF_TOPIC)
_LOCK_POSITION = (
    sa.select(position.c.next_offset)
    .where(_OF_TOPIC, position.c.consumer_group == sa.bindparam("group"))
    .where(position.c.partition == sa.bindparam("partition"))
    .with_for_update()
)
_SET_POSITION = insert(position).on_conflict_do_update(
    constraint=position.primary_key, set_={"next_offset": insert(position).excluded.next_offset}
)
_REGISTER = insert(progress).on_conflict_do_nothing()
_OF_GROUP = sa.update(progress).where(progress.c.consumer_group == sa.bindparam("group"))
_ADD_EXPIRED = _OF_GROUP.values(expired_records=progress.c.expired_records + sa.bindparam("count"))
_REPORT = _OF_GROUP.values(
    current_at=sa.func.greatest(progress.c.current_at, sa.bindparam("reached", type_=Time)),
    lag=sa.bindparam("behind"),
    checked_at=sa.func.now(),
).returning(progress.c.expired_records)


async def lock_position(connection: AsyncConnection, group: str, topic: Topic, partition: int) -> int | None:
    place = {"group": group, "name": topic.name, "id": topic.id, "partition": partition}
    offset: int | None = await connection.scalar(_LOCK_POSITION, place)
    return offset


async def set_position(connection: AsyncConnection, group: str, topic: Topic, partition: int, offset: int) -> None:
    place = {"consumer_group": group, "topic": topic.name, "topic_id": topic.id, "partition": partition}
    await connection.execute(_SET_POSITION, place | {"next_offset": offset})


async def read_positions(connection: AsyncConnection, topic: Topic) -> dict[str, Offsets]:
    """Return the stored offsets of each group."""
    positions: dict[str, dict[int, int]] = {}
    for group, partition, offset in await connection.execute(_POSITIONS, {"name": topic.name, "id": topic.id}):
        positions.setdefault(group, {})[partition] = offset
    return dict(positions)


async def register_groups(connection: AsyncConnection, groups: Sequence[str]) -> None:
    await connection.execute(_REGISTER, [{"consumer_group": group} for group in groups])


async def add_expired(connection: AsyncConnection, group: str, count: int) -> None:
    await connection.execute(_ADD_EXPIRED, {"group": group, "count": count})


async def report_progress(connection: AsyncConnection, group: str, current_at: datetime | None, lag: int) -> int | None:
    """Store a group's progress. Return its count of expired records, or None if it has no row."""
    expired: int | None = await connection.scalar(_REPORT, {"group": group, "reached": current_at, "behind": lag})
    return expired
