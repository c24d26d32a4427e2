"""Checking both servers, and telling the workers how current the projections are.

Each pass reads the database's clock, then where the topic ends, then how far each group has come. A group that has
reached those ends has applied all that was published before that time. None of this depends on which process owns a
partition, so every process may report it.
"""

import time
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncEngine

from schemas.loop import Loop
from streams import metrics
from streams.cluster import Cluster
from streams.health import Health
from streams.offsets import Offsets, RecentEnds, Stalls, Topic, lag
from streams.storage import progress
from streams.storage.connection import read_clock, transaction

_EVERY_S = 2


class FreshnessReporter(Loop):
    name = "streams"
    pass_within_s = None  # The role reports a pass that is overdue.
    backoff_s = (_EVERY_S, _EVERY_S)

    def __init__(
        self, engine: AsyncEngine, cluster: Cluster, topic_name: str, groups: list[str], health: Health
    ) -> None:
        super().__init__()
        self.began_at = time.monotonic()  # of the latest pass
        self._health = health
        self._engine = engine
        self._cluster = cluster
        self._topic_name = topic_name
        self._groups = groups
        self._registered = False
        self._recent_ends = RecentEnds()
        self._stalls = {group: Stalls() for group in groups}
        # None while there is no point in consuming: a server is away or refuses us, or the topic is missing.
        self.topic: Topic | None = None
        # For each group, how long a partition has stood still with records waiting.
        self.stalled_s = dict.fromkeys(groups, 0.0)
        # By group and partition, the monotonic start of the last check that found the database behind the group.
        self.database_behind_at: dict[tuple[str, int], float] = {}

    async def run_once(self) -> float:
        self.began_at = time.monotonic()
        try:
            now = await self._read_clock()
            topic = await self._cluster.describe(self._topic_name)
            if self.topic is None:
                # A denied group shows here, in better words than faust would find.
                await self._committed(topic)
        except Exception:
            self.topic = None
            raise
        if topic != self.topic:
            self._recent_ends = RecentEnds()
            self._stalls = {group: Stalls() for group in self._groups}
            self.stalled_s = dict.fromkeys(self._groups, 0.0)
            self.topic = topic
        ends = await self._cluster.ends(topic)
        self._recent_ends.note(now, ends)
        applied = await self._report(topic, ends)
        await self._time_stalls(topic, applied, ends)
        return _EVERY_S

    def on_success(self) -> None:
        super().on_success()
        self._health.working(self.name)

    def on_failure(self, error: Exception) -> None:
        self._health.failed(self.name, error)

    async def _read_clock(self) -> datetime:
        async with transaction(self._engine) as connection:
            now = await read_clock(connection)
            if not self._registered:
                await progress.register_groups(connection, self._groups)
        self._registered = True
        return now

    async def _committed(self, topic: Topic) -> dict[str, Offsets]:
        return {group: await self._cluster.committed(group, topic) for group in self._groups}

    async def _report(self, topic: Topic, ends: Offsets) -> dict[str, Offsets]:
        checked_at = time.monotonic()
        committed = await self._committed(topic)
        applied: dict[str, Offsets] = {}
        async with transaction(self._engine) as connection:
            await read_clock(connection)
            stored = await progress.read_positions(connection, topic)
            for group in self._groups:
                # A restore moves the database's positions back, and a rewind the group's.
                applied[group] = {
                    partition: min(offset, committed[group].get(partition, 0))
                    for partition, offset in stored.get(group, {}).items()
                }
                # An offset is committed after its position, and was read before it. So Postgres has lost commits.
                for partition, offset in committed[group].items():
                    if stored.get(group, {}).get(partition, 0) < offset:
                        self.database_behind_at[group, partition] = checked_at
                behind = lag(applied[group], ends)
                current_at = self._recent_ends.current_at(applied[group])
                expired = await progress.report_progress(connection, group, current_at, behind)
                if expired is None:
                    self._registered = False
                metrics.LAG.labels(group).set(behind)
                metrics.EXPIRED.labels(group).set(expired or 0)
        return applied

    async def _time_stalls(self, topic: Topic, applied: dict[str, Offsets], ends: Offsets) -> None:
        if any(lag(offsets, ends) for offsets in applied.values()):
            # Waiting for a producer to end its transaction is no fault of ours.
            ends = await self._cluster.readable_ends(topic)
        for group, stalls in self._stalls.items():
            self.stalled_s[group] = stalls.longest(applied[group], ends, time.monotonic())
