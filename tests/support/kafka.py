"""Kafka as any outside program sees it: plain clients, none of our code."""

import json
import uuid
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, OffsetSpec

from schemas.kafka import Topics
from tests.support.waiting import wait_until

PARTITIONS = 3


@dataclass(frozen=True)
class Record:
    key: bytes | None
    partition: int
    offset: int
    value: bytes | None
    header_list: list  # in order, with any repeated names

    @property
    def headers(self):
        return dict(self.header_list)

    @cached_property
    def json(self):
        return json.loads(self.value)


class TopicReader:
    """Gathers a topic's records from its start. `config` adds client settings, such as credentials."""

    def __init__(self, servers, topic, config=None):
        self.topic = topic
        self._records = []
        self._consumer = Consumer(
            {
                "bootstrap.servers": servers,
                "group.id": f"reader-{uuid.uuid4().hex}",
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 50,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
                **(config or {}),
            }
        )
        partitions = wait_until(
            lambda: self._consumer.list_topics(topic, timeout=30).topics[topic].partitions, what=f"topic {topic}"
        )
        self._consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])

    def records(self):
        """All that has arrived so far, in order within each partition. It does not wait."""
        while messages := self._consumer.consume(1000, timeout=0):
            self._records += [_record(message) for message in messages if not message.error()]
        return list(self._records)

    def events(self, type=None):
        """The parsed values so far, all or of one `type`."""
        return [record.json for record in self.records() if type in (None, record.json.get("type"))]

    def wait_for(self, count, type=None, timeout=30):
        """The records, all or of one `type`, once there are at least `count`."""

        def matching():
            return [record for record in self.records() if type is None or record.json.get("type") == type]

        wait_until(
            lambda: len(matching()) >= count,
            timeout,
            what=lambda: f"{count} records of {type or 'any type'} on {self.topic}, which has {len(matching())}",
        )
        return matching()

    def read_to_end(self, timeout=30):
        """Every record that the broker holds now. For a topic without transaction markers."""
        bounds = [self._consumer.get_watermark_offsets(each, timeout=timeout) for each in self._consumer.assignment()]
        return self.wait_for(sum(high - low for low, high in bounds), timeout=timeout)

    def close(self):
        self._consumer.close()

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.close()


def _record(message):
    return Record(message.key(), message.partition(), message.offset(), message.value(), message.headers() or [])


def java_partition(key, partitions=PARTITIONS):
    """The partition that Java's producer chooses: 32-bit MurmurHash2 with Kafka's seed, without its sign bit."""
    factor, mask, whole = 0x5BD1E995, 2**32 - 1, len(key) // 4 * 4
    state = 0x9747B28C ^ len(key)
    for start in range(0, whole, 4):
        word = int.from_bytes(key[start : start + 4], "little") * factor & mask
        state = (state * factor ^ (word ^ word >> 24) * factor) & mask
    if key[whole:]:
        state = (state ^ int.from_bytes(key[whole:], "little")) * factor & mask
    state = (state ^ state >> 13) * factor & mask
    return ((state ^ state >> 15) & 2**31 - 1) % partitions


def unique_topics():
    """Names that no other test uses. They are not created."""
    suffix = uuid.uuid4().hex[:12]
    return Topics(f"schedule-events-{suffix}", f"schedule-dlq-{suffix}", f"platform-events-{suffix}")


def create_topics(servers, names, partitions=PARTITIONS):
    """Returns once every partition takes requests."""
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    for created in admin.create_topics([NewTopic(name, partitions) for name in names]).values():
        created.result()
    wanted = [TopicPartition(name, number) for name in names for number in range(partitions)]
    wait_until(lambda: _leaders_answer(admin, wanted), what=f"leaders for {names}")


def _leaders_answer(admin, partitions):
    try:
        for answer in admin.list_offsets(dict.fromkeys(partitions, OffsetSpec.latest()), request_timeout=1).values():
            answer.result()
    except KafkaException:
        return False
    return True


def limit_record_size(servers, name, size):
    """Returns once the broker applies it."""
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", name, incremental_configs=[entry])
    admin.incremental_alter_configs([topic])[topic].result()
    wait_until(lambda: admin.describe_configs([topic])[topic].result()[entry.name].value == entry.value)


def delete_topics(servers, names):
    """A topic that does not exist is passed over."""
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    wait(admin.delete_topics(list(names), request_timeout=10).values())


@contextmanager
def new_topics(servers):
    topics = unique_topics()
    create_topics(servers, topics.names)
    try:
        yield topics
    finally:
        delete_topics(servers, topics.names)
