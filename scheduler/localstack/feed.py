"""The events on a topic as lines for a person: each one while they are few, and a count when they are many."""

import uuid
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from scheduler.localstack.errors import LocalStackError
from schemas.json_text import MalformedJson, load_json

LINES_PER_READ = 20
_LONGEST_FIELD = 128


def describe(value: bytes | None) -> str:
    try:
        event = load_json(value or b"", exact=False)
        data = event["data"]
        fields = [event["occurred_at"], f"{event['type']:<22}", f"{event['tenant_id']}/{data['schedule_name']}"]
        if "scheduled_at" in data:
            fields.append(f"for {data['scheduled_at']}")
        if data.get("cause"):
            fields.append(f"({data['cause']})")
    except (MalformedJson, KeyError, TypeError):
        return f"a record of {len(value or b'')} bytes that is not one of our events"
    line = "  ".join(str(field)[:_LONGEST_FIELD] for field in fields)
    return "".join(character if character.isprintable() else "?" for character in line)


class EventFeed:
    """Reads from the topic's present end. It skips a backlog unread, so a load test costs it next to nothing."""

    def __init__(self, bootstrap_servers: str, topic: str) -> None:
        self._topic = topic
        # No log: the stack reports a broker's death itself.
        connection: dict[str, str | int | float | bool] = {"bootstrap.servers": bootstrap_servers, "log_level": 0}
        config = connection | {
            "group.id": f"duecourse-dev-{uuid.uuid4().hex}",
            "enable.auto.commit": False,
            "queued.min.messages": 100,
            "fetch.max.bytes": 2**20,
            "fetch.wait.max.ms": 100,
        }
        self._consumer = Consumer(config)
        self._admin = AdminClient(connection)
        try:
            partitions = self._admin.list_topics(topic, timeout=30).topics[topic].partitions
            self._next = self._ends(partitions, timeout=30)
        except KafkaException as error:
            raise LocalStackError(f"cannot read {topic}: {error.args[0].str()}") from None
        self._assign()

    def read(self) -> list[str]:
        """Return the lines for what has arrived since the last call."""
        lines = []
        for message in self._consumer.consume(LINES_PER_READ, timeout=0):
            partition, offset = message.partition(), message.offset()
            if message.error() is None and partition is not None and offset is not None:
                self._next[partition] = offset + 1
                lines.append(describe(message.value()))
        if len(lines) == LINES_PER_READ and (skipped := self._skip_to_end()):
            lines.append(f"... and {skipped:,} more")
        return lines

    def close(self) -> None:
        self._consumer.close()

    def _skip_to_end(self) -> int:
        before = sum(self._next.values())
        with suppress(KafkaException):
            self._next = self._ends(self._next, timeout=2)
            self._assign()
        return sum(self._next.values()) - before

    def _ends(self, partitions: Iterable[int], timeout: float) -> dict[int, int]:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        wanted = {TopicPartition(self._topic, number): latest for number in partitions}
        answers = self._admin.list_offsets(wanted, request_timeout=timeout)
        return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    def _assign(self) -> None:
        self._consumer.assign([TopicPartition(self._topic, number, offset) for number, offset in self._next.items()])
