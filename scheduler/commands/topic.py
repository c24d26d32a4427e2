"""The Kafka clients for the topic of commands. Every method blocks, so the reader calls them in threads."""

import math
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from threading import Lock
from typing import NamedTuple

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from relay.admin import Admin, Declined
from relay.clients import Diagnosis, new_consumer
from schemas.errors import Unavailable
from schemas.kafka import KafkaConnection

_ANSWER_WITHIN_S = 3
_NEW_CLIENT_EVERY_S = 1  # at most, while requests fail
_GATHER_S = 0.1  # Much of what a batch costs is the same for any size.
_STREAM_FROM = 100  # records in that time, from which it pays to gather for longer
_GATHER_STREAM_S = 0.15
_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,  # the only news of offsets that have no record
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 1000,
    "topic.metadata.refresh.interval.ms": 3000,
    "metadata.max.age.ms": 900_000,
    # Little is fetched ahead, because all partitions share one queue, and a flood in one would delay the others.
    "queued.min.messages": 2000,
    "queued.max.messages.kbytes": 8192,
    "max.partition.fetch.bytes": 128 * 1024,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 200,
}


class TopicInfo(NamedTuple):
    id: str  # A topic that is made again has a new one.
    partitions: int


class TopicMissing(Unavailable):
    """The topic does not exist."""


class TopicAdmin:
    def __init__(self, kafka: KafkaConnection, topic: str) -> None:
        self._kafka = kafka
        self._topic = topic
        self._dropped_at = -math.inf

    @cached_property
    def _admin(self) -> Admin:
        return Admin(self._kafka, "commands", _ANSWER_WITHIN_S)

    def _drop_client(self) -> None:
        """Let the next request use a new client. This one would go on asking a former leader, or a stopped broker."""
        if time.monotonic() - self._dropped_at > _NEW_CLIENT_EVERY_S:
            self._admin.close()
            del self._admin
            self._dropped_at = time.monotonic()

    def describe(self) -> TopicInfo:
        admin = self._admin
        try:
            description = admin.describe(self._topic)
        except (Unavailable, Declined):
            self._drop_client()
            raise
        if description is None:
            raise TopicMissing(f"topic {self._topic} does not exist: run `duecourse topics apply`")
        return TopicInfo(str(description.topic_id), len(description.partitions))

    def offsets(self, partitions: Collection[int], *, first: bool = False) -> dict[int, int]:
        """Return where the committed records end, or else start, for each partition that answers."""
        spec = OffsetSpec.earliest() if first else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        requests = self._admin.client.list_offsets(
            {TopicPartition(self._topic, number): spec for number in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=_ANSWER_WITHIN_S,
        )
        found, failure = {}, None
        for partition, request in requests.items():
            try:
                found[partition.partition] = self._admin.offset(request, self._topic)
            except (Unavailable, Declined) as error:
                failure = error
        if failure:
            self._drop_client()
        if failure and not found:
            raise failure
        return found


class GroupMember:
    """A consumer in the group. The group only shares out the partitions: where reading starts is in Postgres."""

    def __init__(self, kafka: KafkaConnection, topic: str, group: str) -> None:
        self.assigned: list[int] | None = None  # None until the group has shared out the partitions
        self.generation = 0  # It rises whenever `assigned` is set.
        self._topic = topic
        self._in_use = Lock()  # A cancelled call goes on in its thread, and must end before `close`.
        if kafka.tokens:
            kafka.tokens.wait()
        self._consumer = new_consumer(kafka, "commands", Diagnosis(kafka), _CONSUMER | {"group.id": group})
        self._consumer.subscribe([topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_revoke)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])  # until `start`
        self.assigned = [each.partition for each in partitions]
        self.generation += 1

    def _on_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self.assigned = None
        self.generation += 1

    def start(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign(self._places(offsets))

    def seek(self, offsets: Mapping[int, int]) -> None:
        with self._in_use:
            for place in self._places(offsets):
                self._consumer.seek(place)

    def fetch(self, limit: int, wait_s: float) -> list[Message]:
        """Return records, and notices that a partition's end is reached. Raise if the consumer reports a fault."""
        with self._in_use:
            first = self._consumer.poll(wait_s)
            messages = [first, *self._consumer.consume(limit - 1, _GATHER_S)] if first is not None else []
            if _STREAM_FROM <= len(messages) < limit:
                messages += self._consumer.consume(limit - len(messages), _GATHER_STREAM_S)
        for message in messages:
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise Declined(f"let this process read topic {self._topic}", error)
        return messages

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Tell the group how far the partitions are applied, for the tools that show its lag."""
        with suppress(KafkaException):
            self._consumer.commit(offsets=self._places(offsets), asynchronous=True)

    def close(self) -> None:
        with self._in_use, suppress(KafkaException):
            self._consumer.close()

    def _places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number, offset) for number, offset in offsets.items()]
