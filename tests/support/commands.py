"""Writing commands to a real topic."""

import json
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from confluent_kafka import Producer

from tests.support.kafka import create_topics, delete_topics


def command(kind, tenant="acme", occurred_at=None, id=None, **data):
    """An envelope. `kind` is a type, with or without "schedule."."""
    return {
        "id": id or uuid.uuid4().hex,
        "type": kind if "." in kind else f"schedule.{kind}",
        "tenant_id": tenant,
        "occurred_at": (occurred_at or datetime.now(UTC)).isoformat(),
        "data": data,
    }


class CommandTopic:
    def __init__(self, servers, name):
        self.servers, self.name = servers, name
        self.producer = self.new_producer()

    def new_producer(self, **config):
        usual = {"bootstrap.servers": self.servers, "log_level": 0, "linger.ms": 5, "enable.idempotence": True}
        return Producer(usual | {"allow.auto.create.topics": False} | config)

    def send(self, *commands, partition=-1):
        """Each is an envelope, which gets its tenant as its key, or a pair of a key and a value."""
        for each in commands:
            key, value = (each["tenant_id"], json.dumps(each)) if isinstance(each, dict) else each
            self.producer.produce(self.name, value, key, partition)
        assert self.producer.flush(30) == 0


@contextmanager
def command_topic(servers, partitions=3):
    name = f"schedule-commands-{uuid.uuid4().hex[:12]}"
    create_topics(servers, [name], partitions)
    try:
        yield CommandTopic(servers, name)
    finally:
        delete_topics(servers, [name])
