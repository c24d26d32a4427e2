"""Our variant of faust's Kafka consumer: it delivers a partition's records in batches, and commits when told to.

Faust's own acknowledgements cannot carry our promise. They pass an event whose handler raised, lose a fetch in a
rebalance, and stall at the gaps that transactions and retention leave. So they are off, and each faust message is one
`RecordBatch`: all between the consumer's position before a fetch and after it, even if that is only a transaction's
marker. The agent writes the batch and then commits its end. After every assignment the projector says where to read.

Faust keeps aiokafka in a thread with its own loop. `_KafkaThread` runs there, and `BatchConsumer` on the App's loop.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka import TopicPartition  # type: ignore[import-untyped]
from aiokafka.errors import CommitFailedError, IllegalStateError  # type: ignore[import-untyped]
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP, ConsumerMessage, Message
from mode.threads import WorkerThread

from schemas.errors import Unavailable
from streams.offsets import PartitionOffsets, Record, RecordBatch
from streams.projector import Projector

T = TypeVar("T")

MAX_RECORDS = 1000
REQUEST_TIMEOUT_S = 15
LEAVE_TIMEOUT_S = 2
CLOSE_TIMEOUT_S = 0.2


class BatchMessage(ConsumerMessage):
    def __init__(self, tp: TP, batch: RecordBatch, generation_id: int) -> None:
        super().__init__(
            tp.topic, tp.partition, batch.start, 0, 0, None, None, b"", None, tp=tp, generation_id=generation_id
        )
        self.batch = batch


class _DaemonThread(WorkerThread):
    """A daemon thread, so that a consumer that waits for a dead broker does not keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def run(self) -> None:
        # The App has the error as its `crash_reason`, and the supervisor logs it.
        with suppress(Exception):
            super().run()


class _KafkaThread(AIOKafkaConsumerThread):
    Worker = _DaemonThread

    def __post_init__(self) -> None:
        super().__post_init__()
        # Where the next batch of each partition starts, for as long as aiokafka's `_assignment` is active.
        self._starts: dict[TopicPartition, int] = {}
        self._assignment: Any = None

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Faust has no setting for this, and would deliver aborted records.
        consumer._isolation_level = "read_committed"
        return consumer

    async def on_start(self) -> None:
        await super().on_start()
        fetcher = self._ensure_consumer()._fetcher
        # Sooner than this, aiokafka would fetch without a partition whose records we have yet to take. That
        # partition's next records would then wait for the fetch to time out.
        fetcher._prefetch_backoff = REQUEST_TIMEOUT_S
        # It is woken for all that matters, and five more passes a second only cost CPU.
        fetcher._fetcher_timeout = 2

    async def on_thread_stop(self) -> None:
        # Both steps can wait for ever on a broker that is down. Faust then cancels what is left of them.
        await asyncio.wait([asyncio.create_task(super().on_thread_stop())], timeout=LEAVE_TIMEOUT_S)
        if self._consumer is not None:
            await asyncio.wait([asyncio.create_task(self._consumer._client.close())], timeout=CLOSE_TIMEOUT_S)

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """Handle a crash without the traceback that faust would print past the log."""

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # Until `start_at`. Each question in `read_extent` would otherwise queue behind an idle fetch.
        self._ensure_consumer().pause(*self._ensure_consumer().assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def read_extent(self, tp: TopicPartition) -> PartitionOffsets:
        consumer = self._ensure_consumer()
        committed = await consumer.committed(tp)
        firsts = await consumer.beginning_offsets([tp])
        ends = await consumer.end_offsets([tp])
        return PartitionOffsets(firsts[tp], ends[tp], committed)

    async def start_at(self, offsets: Mapping[TopicPartition, int]) -> None:
        consumer = self._ensure_consumer()
        self._assignment = consumer._subscription.subscription.assignment
        self._starts = {tp: offset for tp, offset in offsets.items() if tp in consumer.assignment()}
        for tp, offset in self._starts.items():
            consumer.seek(tp, offset)
            consumer.resume(tp)
        await self.commit_offsets(dict(self._starts))

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> None:
        # After a rebalance the new owner reads these records again, and commits them.
        with suppress(CommitFailedError, IllegalStateError):
            if offsets:
                await self._ensure_consumer().commit(offsets)

    async def fetch(self, timeout: float) -> tuple[Any, list[RecordBatch]]:
        """Return the assignment, and the batches that arrive under it within `timeout`."""
        fetched = await self._ensure_consumer().getmany(timeout_ms=timeout * 1000, max_records=MAX_RECORDS)
        if self._assignment is None or not self._assignment.active:
            return self._assignment, []
        batches = []
        for tp, start in self._starts.items():
            self._starts[tp] = end = self._assignment.state_value(tp).position
            if end > start:
                records = [Record(record.offset, record.timestamp, record.value) for record in fetched.get(tp, [])]
                batches.append(RecordBatch(tp.partition, start, end, records))
        return self._assignment, batches


class BatchConsumer(Consumer):
    _thread: _KafkaThread

    def __init__(self, projector: Projector, *args: Any, **kwargs: Any) -> None:
        self._projector = projector
        self._topic = projector.topic.name
        super().__init__(*args, **kwargs)

    def _new_consumer_thread(self) -> _KafkaThread:
        return _KafkaThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Seek to where the projector resumes. Faust calls this after each assignment, before messages flow."""
        offsets = {tp: await self._projector.resume(tp.partition, self._read_extent) for tp in self.assignment()}
        await self._ask(self._thread.start_at({TopicPartition(*tp): offset for tp, offset in offsets.items()}))
        return offsets

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        assignment, batches = await self._in_thread(self._thread.fetch(timeout))
        for batch in batches:
            if not self.flow_active:
                await self.wait(self.can_resume_flow.wait())
            if self.should_stop or not assignment.active:
                return
            tp = TP(self._topic, batch.partition)
            yield tp, BatchMessage(tp, batch, self.app.consumer_generation_id)

    async def commit_batch(self, batch: RecordBatch) -> None:
        await self._ask(self._thread.commit_offsets({TopicPartition(self._topic, batch.partition): batch.end}))

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Skip faust's check for a stalled stream, which counts its own commits. `FreshnessReporter` does that job."""

    async def _read_extent(self, partition: int) -> PartitionOffsets:
        return await self._ask(self._thread.read_extent(TopicPartition(self._topic, partition)))

    async def _ask(self, request: Coroutine[Any, Any, T]) -> T:
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                return await self._in_thread(request)
        except TimeoutError:
            raise Unavailable(f"Kafka did not answer within {REQUEST_TIMEOUT_S} s") from None

    async def _in_thread(self, request: Coroutine[Any, Any, T]) -> T:
        if self._thread.thread_loop.is_closed():
            request.close()
            raise Unavailable("the consumer has stopped")
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request, self._thread.thread_loop))
