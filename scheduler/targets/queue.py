"""The `queue` kind: a record on a Kafka topic that the operator has granted."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from scheduler.targets.delivery import Delivery
from scheduler.targets.kind import Kind
from scheduler.targets.sender import Sender
from schemas.errors import InvalidInput
from schemas.kafka import Topics

if TYPE_CHECKING:
    from scheduler.settings import Settings

OWN_HEADER_PREFIX = "duecourse-"

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


class QueueKind(Kind):
    name = "queue"
    grant = "topic"
    gets_report_token = False  # every reader of the topic would have it
    delivery_fields = ("key", "headers")

    def validate(self, endpoint: str, headers: Mapping[str, str], own_topics: Topics) -> None:
        super().validate(endpoint, headers, own_topics)
        check_topic(endpoint, own_topics)

    def check_delivery(self, delivery: Delivery, endpoint: str, own_headers: Collection[str]) -> None:
        super().check_delivery(delivery, endpoint, own_headers)
        for name, _ in delivery.headers:
            if name.lower().startswith(OWN_HEADER_PREFIX):
                why = f"is reserved, like every name that starts with {OWN_HEADER_PREFIX}"
                raise InvalidInput(f"delivery.headers.{name}", why)

    def new_sender(self, settings: "Settings") -> Sender:
        from scheduler.targets.queue_sender import QueueSender

        return QueueSender(settings.kafka(), settings.commands_topic)


def check_topic(name: str, topics: Topics) -> None:
    if not _TOPIC.fullmatch(name) or name in (".", ".."):
        raise InvalidInput("endpoint", "must be a Kafka topic name: 1 to 249 letters, digits, dots, _ or -")
    if name in (topics.events, topics.dlq, topics.platform, topics.commands):
        raise InvalidInput("endpoint", f"{name} is one of the scheduler's own topics")
    if name.startswith(("__", "_confluent")) or name == "_schemas":
        raise InvalidInput("endpoint", f"{name} is internal to Kafka")
