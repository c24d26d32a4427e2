"""Applying batches of records to the database, with none left out.

The database keeps its own position in each partition, and a batch moves it in the transaction that writes the
batch's events. A batch applies only from that position on: an earlier part is a repeat and is passed, while a
batch that starts later means that something was missed, and is refused. So neither a fetch that a rebalance
dropped, nor a former owner that wakes up, nor a database restored from a backup can lose or reorder an event.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from schemas.errors import DuecourseError, headline
from schemas.platform_events import PlatformTypes
from streams import metrics
from streams.groups import Group
from streams.offsets import PartitionOffsets, Record, RecordBatch, Topic, plan_resumption
from streams.parsing import Accepted, Rejected, parse_record
from streams.storage import progress
from streams.storage.connection import read_clock, transaction
from streams.storage.projections import write_events
from streams.storage.rejections import keep_rejected

log = logging.getLogger(__name__)


class DatabaseBehind(DuecourseError):
    """The database has not seen records that the consumer has passed."""


class Projector:
    def __init__(self, engine: AsyncEngine, group: Group, topic: Topic, types: PlatformTypes) -> None:
        self.group = group
        self.topic = topic
        self._engine = engine
        self._kinds = types.kinds()
        metrics.REJECTED.labels(group.name)  # at 0, or Prometheus would see no increase at the first one

    async def resume(self, partition: int, read_extent: Callable[[int], Awaitable[PartitionOffsets]]) -> int:
        """Store and return the offset from which a newly assigned partition is read."""
        group = self.group.name
        async with transaction(self._engine) as connection:
            await read_clock(connection)
            stored = await progress.lock_position(connection, group, self.topic, partition)
            extent = await read_extent(partition)
            offset, expired = plan_resumption(extent, stored)
            await progress.set_position(connection, group, self.topic, partition, offset)
            if expired:
                await progress.register_groups(connection, [group])
                await progress.add_expired(connection, group, expired)
        place = f"{self.topic.name} partition {partition}"
        if expired:
            log.error(
                "%s: %d records of %s expired before they were read, so a suspended tenant may count as active; "
                "have the platform publish its tenants again, then run `duecourse platform acknowledge`",
                group,
                expired,
                place,
            )
        if offset < (extent.committed or 0):
            log.warning("%s: the database is behind the group in %s; reading again from %d", group, place, offset)
        return offset

    async def apply(self, batch: RecordBatch) -> None:
        group, partition = self.group.name, batch.partition
        async with transaction(self._engine) as connection:
            # The later of the two clocks, so that a step back of one makes no event look like one from the future.
            now = max(await read_clock(connection), datetime.now(UTC))
            position = await progress.lock_position(connection, group, self.topic, partition)
            if position is None or position < batch.start:
                raise DatabaseBehind(f"the database has not seen partition {partition} up to offset {batch.start}")
            if position >= batch.end:
                return
            accepted, rejected = self._parse([record for record in batch.records if record.offset >= position], now)
            refused = await _write(connection, accepted)
            kept = await keep_rejected(connection, group, self.topic.name, partition, rejected + refused)
            await progress.set_position(connection, group, self.topic, partition, batch.end)
        metrics.APPLIED.labels(group).inc(len(accepted) - len(refused))
        metrics.REJECTED.labels(group).inc(kept)
        if kept:
            record, reason = (rejected + refused)[0]
            message = "%s: rejected %d records of partition %d; at offset %d: %s"
            log.warning(message, group, kept, partition, record.offset, reason)

    def _parse(self, records: Sequence[Record], now: datetime) -> tuple[list[Accepted], list[Rejected]]:
        parsed = [parse_record(record, self.group, self._kinds, now) for record in records]
        accepted = [each for each in parsed if isinstance(each, Accepted)]
        return accepted, [each for each in parsed if isinstance(each, Rejected)]


async def _write(connection: AsyncConnection, events: Sequence[Accepted]) -> list[Rejected]:
    """Write the events, and return a purged tenant's and those that Postgres will never take."""
    if not events:
        return []
    try:
        async with connection.begin_nested():
            return await write_events(connection, events)
    except sa.exc.DataError as error:
        if len(events) == 1:
            return [Rejected(events[0].record, f"Postgres refused it: {headline(error.orig)}")]
        half = len(events) // 2
        return await _write(connection, events[:half]) + await _write(connection, events[half:])
