"""Questions to the Kafka cluster, with failures put in words that name their cause."""

import asyncio
import logging
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka import TopicCollection as Names
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from schemas.errors import Conflict, DuecourseError, Misconfigured, Unavailable
from schemas.kafka import CERTIFICATE_ALERT, CERTIFICATE_REFUSED, DISCONNECTED, KafkaConnection
from streams.offsets import Offsets, Topic

REQUEST_TIMEOUT_S = 4

_EARLIEST = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
_LATEST = OffsetSpec.latest()  # type: ignore[no-untyped-call]


class Cluster:
    def __init__(self, kafka: KafkaConnection) -> None:
        self._kafka = kafka
        # A request only times out. The reason arrives apart from it, and is kept here.
        self._refusals: list[KafkaError] = []
        # A client that needs a token is made once there is one.
        self._client = None if kafka.tokens else self._connect()
        self._offset_readers: dict[str, Consumer] = {}

    @property
    def _admin(self) -> AdminClient:
        if self._client is None:
            self._client = self._connect()
        return self._client

    def _config(self) -> dict[str, Any]:
        return self._kafka.librdkafka() | {
            "client.id": "duecourse-streams",
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "error_cb": self._refusals.append,
            "log_level": 0,
            "logger": logging.getLogger(__name__),
        }

    def _connect(self) -> AdminClient:
        try:
            return AdminClient(self._config())
        except KafkaException as error:
            raise Misconfigured(f"the DUECOURSE_KAFKA_… settings are wrong: {error.args[0].str()}") from None

    async def describe(self, name: str) -> Topic:
        """Return the topic that the other methods take. It first waits for a token, if one is needed."""
        if (tokens := self._kafka.tokens) and tokens.current() is None:
            self._client = None
            while self._offset_readers:
                await asyncio.to_thread(self._offset_readers.popitem()[1].close)
            await tokens.wait_async()
        request = self._admin.describe_topics(Names([name]), request_timeout=REQUEST_TIMEOUT_S)
        (description,) = await self._answers(request.values(), f"topic {name}")
        return Topic(name, str(description.topic_id), len(description.partitions))

    async def firsts(self, topic: Topic) -> Offsets:
        return await self._offsets(topic, _EARLIEST, IsolationLevel.READ_UNCOMMITTED)

    async def ends(self, topic: Topic) -> Offsets:
        """Return the offsets after every published record, even those behind an open transaction."""
        return await self._offsets(topic, _LATEST, IsolationLevel.READ_UNCOMMITTED)

    async def readable_ends(self, topic: Topic) -> Offsets:
        return await self._offsets(topic, _LATEST, IsolationLevel.READ_COMMITTED)

    async def committed(self, group: str, topic: Topic) -> Offsets:
        partitions = [TopicPartition(topic.name, partition) for partition in range(topic.partitions)]
        answers = await asyncio.to_thread(self._look_up_offsets, group, partitions)
        return {each.partition: each.offset for each in answers if each.offset >= 0}

    def _look_up_offsets(self, group: str, partitions: list[TopicPartition]) -> list[TopicPartition]:
        """Read the committed offsets through a consumer that never joins the group.

        The admin client's `list_consumer_group_offsets` ends the process with a segmentation fault when a broker
        answers that it is not the group's coordinator, as one does while the coordinator moves.
        """
        if group not in self._offset_readers:
            self._offset_readers[group] = Consumer(self._config() | {"group.id": group, "enable.auto.commit": False})
        reader = self._offset_readers[group]
        try:
            answers = reader.committed(partitions, timeout=REQUEST_TIMEOUT_S)
            reader.poll(0)
            if errors := [each.error for each in answers if each.error]:
                raise KafkaException(errors[0])
            return answers
        except KafkaException as error:
            # A denied group only times out, and the reason comes as a message.
            notice = reader.poll(0)
            reason = None if notice is None else notice.error()
            self._offset_readers.pop(group).close()
            raise self._explain(reason or error.args[0], f"group {group}") from None

    async def has_members(self, group: str) -> bool:
        request = self._admin.describe_consumer_groups([group], request_timeout=REQUEST_TIMEOUT_S)
        answers = await self._answers(request.values(), f"group {group}", harmless=KafkaError.GROUP_ID_NOT_FOUND)
        return any(answer.members for answer in answers)

    async def move_group(self, group: str, topic: Topic, offsets: Offsets) -> None:
        partitions = [TopicPartition(topic.name, partition, offset) for partition, offset in offsets.items()]
        request = self._admin.alter_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group, partitions)], request_timeout=REQUEST_TIMEOUT_S
        )
        (answer,) = await self._answers(request.values(), f"group {group}")
        for partition in answer.topic_partitions:
            if partition.error:
                raise self._explain(partition.error, f"group {group}")

    async def _offsets(self, topic: Topic, spec: OffsetSpec, isolation: IsolationLevel) -> Offsets:
        request = self._admin.list_offsets(
            {TopicPartition(topic.name, partition): spec for partition in range(topic.partitions)},
            isolation_level=isolation,
            request_timeout=REQUEST_TIMEOUT_S,
        )
        answers = await self._answers(request.values(), f"topic {topic.name}")
        if any(answer.offset < 0 for answer in answers):  # The client's way to say that a leader was silent.
            self._client = self._connect()
            raise self._explain(KafkaError(KafkaError._TIMED_OUT), f"topic {topic.name}")
        return {tp.partition: answer.offset for tp, answer in zip(request, answers, strict=True)}

    async def _answers(self, requests: Iterable[Future[Any]], subject: str, harmless: int | None = None) -> list[Any]:
        try:
            return await asyncio.gather(*map(asyncio.wrap_future, requests))
        except KafkaException as error:
            if error.args[0].code() == harmless:
                return []
            failure = self._explain(error.args[0], subject)
            if isinstance(failure, Unavailable):
                # After a broker's restart, the old client's questions about groups can time out for good.
                self._client = self._connect()
            raise failure from None
        finally:
            self._admin.poll(0)
            self._refusals.clear()

    def _explain(self, error: KafkaError, subject: str) -> DuecourseError:
        match error.code():
            case KafkaError.UNKNOWN_TOPIC_OR_PART:
                return Misconfigured(f"the {subject} does not exist; create it, or set DUECOURSE_PLATFORM_TOPIC")
            case KafkaError.TOPIC_AUTHORIZATION_FAILED | KafkaError.GROUP_AUTHORIZATION_FAILED:
                return Misconfigured(f"Kafka denies access to the {subject}; grant this principal Read on it")
            case KafkaError.UNKNOWN_MEMBER_ID | KafkaError.REBALANCE_IN_PROGRESS:
                return Conflict(f"the {subject} is in use")
        self._admin.poll(0)
        for refusal in (each for each in self._refusals if DISCONNECTED not in each.str()):
            if refusal.code() == KafkaError._AUTHENTICATION and self._kafka.tokens:
                return Misconfigured(self._kafka.tokens.explain_refusal(refusal.str()))
            if refusal.code() == KafkaError._AUTHENTICATION:
                return Misconfigured(f"Kafka refused the credentials in DUECOURSE_KAFKA_SASL_…: {refusal.str()}")
            if CERTIFICATE_ALERT.search(refusal.str()):
                return Misconfigured(CERTIFICATE_REFUSED)
            if refusal.code() == KafkaError._SSL:
                return Misconfigured(f"TLS to Kafka failed; check DUECOURSE_KAFKA_SSL_…: {refusal.str()}")
        return Unavailable(
            f"Kafka at {self._kafka.bootstrap_servers} gave no answer about the {subject}: {error.str()}"
        )
