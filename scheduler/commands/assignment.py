"""The partitions that this reader has claimed, and the transaction that moves their positions with the changes."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from scheduler import metrics
from scheduler.commands.backlog import Backlog, Record
from scheduler.commands.batch import BatchResult, CommandBatch
from scheduler.ids import new_id
from scheduler.operations.quotas import ScheduleCounts
from scheduler.operations.transactions import Resources, transaction
from scheduler.storage import command_positions
from scheduler.storage.keep_alive import pacer_for
from schemas.errors import DuecourseError

log = logging.getLogger(__name__)

BATCH = 1000
_BUSY_FROM = 3 * BATCH  # unfetched records: more than arrive during a batch, at any rate that the reader keeps up with
_RETRY_POSTPONED_S = 0.5
_RETRY_LOCKED_S = 0.05
_LOCKED_FOR_S = 1
_IDLE_RATIO = 3  # A tenant that is set aside sleeps this many times as long as it computes.

Place = tuple[int, str]  # a partition and a tenant


class Assignment:
    """It lasts from one rebalance to the next. After that, its writes are fenced off as soon as another is claimed."""

    def __init__(self, resources: Resources, topic: str, topic_id: str, backlogs: Mapping[int, Backlog]) -> None:
        self.topic_id = topic_id
        self.backlogs = backlogs
        self.set_aside: dict[Place, bool] = {}  # in the order of their turns, and whether one is under way
        self.has_news = False  # whether the positions have moved on, or their times
        self.fenced = False
        self._resources = resources
        self._topic = topic
        self._counts = ScheduleCounts()
        self._postponed: dict[Place, float] = {}
        self._locked_since: dict[Place, float] = {}
        self._committing = asyncio.Lock()

    def ready(self) -> dict[Place, Sequence[Record]]:
        """Return a batch of queued records, oldest first, without the tenants that are set aside or postponed."""
        clock = time.monotonic()
        self._postponed = {place: until for place, until in self._postponed.items() if until > clock}
        queues = [
            ((number, key), queue)
            for number, backlog in self.backlogs.items()
            for key, queue in backlog.queues.items()
            if (number, key) not in self.set_aside and (number, key) not in self._postponed
        ]
        queues.sort(key=lambda each: each[1][0].fetched_at)
        chosen: dict[Place, Sequence[Record]] = {}
        room, tenants = BATCH, set()
        for index, (place, queue) in enumerate(queues):
            if room and place[1] not in tenants:  # Producers may put one tenant in several partitions.
                tenants.add(place[1])
                chosen[place] = list(islice(queue, max(1, room - (len(queues) - index - 1))))
                room -= len(chosen[place])
        return chosen

    def queued(self, place: Place) -> Sequence[Record]:
        return self.backlogs[place[0]].queues.get(place[1], deque())

    async def apply(
        self, records: Mapping[Place, Sequence[Record]], *, alone: bool = False, failure: DuecourseError | None = None
    ) -> tuple[BatchResult, float]:
        """Apply a batch, and commit the positions with it. Return what became of it, and its paced processor time."""
        partition_of = {key: number for number, key in records}
        spent_s, locked = 0.0, False
        try:
            async with transaction(self._resources) as tx:
                result = BatchResult()
                if records:
                    batch = CommandBatch(tx, self._topic, self._counts, alone=alone)
                    work = batch.apply({key: some for (_, key), some in records.items()}, failure=failure)
                    pacer = pacer_for(tx.conn, next(iter(partition_of)))
                    pacer.idle_ratio = lambda: _IDLE_RATIO
                    result, spent_s = await (pacer.run_async(work) if alone else work), pacer.spent_s
                    await tx.flush()
                done: dict[int, dict[str, int]] = {number: {} for number in partition_of.values()}
                if not alone:
                    done = {number: {} for number in self.backlogs}
                for key, count in result.done.items():
                    done[partition_of[key]][key] = count
                # Several transactions may be open. Each computes its positions from what those before it committed.
                locked = await self._committing.acquire()
                self.has_news &= alone
                busy = sum(backlog.unfetched for backlog in self.backlogs.values()) > _BUSY_FROM
                positions = [self.backlogs[number].position(some, busy=busy) for number, some in done.items()]
                fence = new_id()
                await command_positions.advance(tx.conn, self.topic_id, positions, fence, await tx.now())
            for position in positions:
                self.backlogs[position.partition].commit(replace(position, fence=fence), done[position.partition])
        except BaseException as error:
            self.fenced |= isinstance(error, command_positions.Fenced)
            raise
        finally:
            if locked:
                self._committing.release()
        self._plan_retries(result, partition_of)
        self._report(result)
        return result, spent_s

    def _plan_retries(self, result: BatchResult, partition_of: Mapping[str, int]) -> None:
        clock = time.monotonic()
        for key, number in partition_of.items():
            place = number, key
            locked_since = self._locked_since.pop(place, clock)
            # Shared batches never wait for a lock, so a tenant that is always locked must queue for it by itself.
            if key in result.set_aside or (key in result.locked_out and clock - locked_since > _LOCKED_FOR_S):
                self.set_aside.setdefault(place, False)
            elif key in result.locked_out:
                self._locked_since[place], self._postponed[place] = locked_since, clock + _RETRY_LOCKED_S
            elif key in result.postponed:
                self._postponed[place] = clock + _RETRY_POSTPONED_S

    def _report(self, result: BatchResult) -> None:
        metrics.COMMANDS_APPLIED.inc(result.applied)
        metrics.COMMANDS_REPEATED.inc(result.repeated)
        metrics.COMMANDS_REJECTED.inc(len(result.rejected))
        if result.rejected:
            first = result.rejected[0]
            where = {"tenant_id": first.tenant_id, "code": first.code, "partition": first.partition}
            log.warning("rejected commands", extra=where | {"offset": first.offset, "commands": len(result.rejected)})
