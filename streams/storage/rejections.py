"""Keeping unreadable records in `rejected_event`."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from schemas.tables.projections import rejected_event
from streams.parsing import Rejected

MAX_KEPT_BYTES = 16 * 1024

_INSERT = insert(rejected_event)
_KEEP = _INSERT.on_conflict_do_update(
    index_elements=["topic", "partition", "offset"],
    set_={name: _INSERT.excluded[name] for name in ("consumer_group", "reason", "value")}
    | {"rejected_at": sa.func.now()},
    # Another value at the same offset: the topic was made again.
    where=rejected_event.c.value.is_distinct_from(_INSERT.excluded.value),
).returning(rejected_event.c.id)


async def keep_rejected(
    connection: AsyncConnection, group: str, topic: str, partition: int, rejections: Sequence[Rejected]
) -> int:
    """Store the records, and return how many were not stored already."""
    if not rejections:
        return 0
    rows = [
        {
            "consumer_group": group,
            "topic": topic,
            "partition": partition,
            "offset": record.offset,
            "reason": reason,
            "value": record.value and record.value[:MAX_KEPT_BYTES],
        }
        for record, reason in rejections
    ]
    return len((await connection.execute(_KEEP, rows)).all())
