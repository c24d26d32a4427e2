"""A producer that never writes a record unless all before it on its partition were written."""

import threading
import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Producer

from relay.clients import Diagnosis, abandon, new_producer
from relay.storage import FROZEN_AFTER_S, Row
from schemas.errors import DuecourseError, Unavailable
from schemas.events import Path
from schemas.kafka import KafkaConnection, Topics

# The shards stay locked meanwhile, so it is well inside the time after which Postgres takes a relay for frozen.
FLUSH_DEADLINE_S = FROZEN_AFTER_S / 2

_EVENTS = Path.OUTBOX.value.encode()
_CONFIG = {
    "enable.gapless.guarantee": True,
    "message.timeout.ms": 0,  # a time-out of single messages would leave gaps, so the deadline is ours
    "max.in.flight": 1,
    "linger.ms": 100,  # a flush does not wait for it
    "delivery.report.only.error": True,
}


class Refused(DuecourseError):
    """Kafka answered, and did not take a record."""


class GaplessProducer:
    def __init__(self, kafka: KafkaConnection, topics: Topics, stop: threading.Event) -> None:
        self._kafka = kafka
        self._topics = topics
        self._stop = stop
        self._diagnosis = Diagnosis(kafka)
        self._errors: list[KafkaError] = []
        self._producer: Producer | None = None

    def prepare(self) -> Producer:
        """Connects ahead of need, and serves the log and error callbacks that have piled up."""
        if self._producer is not None:
            try:
                self._producer.poll(0)
            except KafkaException:
                self.discard()
        if self._producer is None:
            self._diagnosis = Diagnosis(self._kafka)
            errors = self._errors = []
            config = _CONFIG | {"on_delivery": lambda error, _message: errors.append(error)}
            self._producer = new_producer(self._kafka, "relay", self._diagnosis, config)
        return self._producer

    def publish(self, rows: Sequence[Row]) -> None:
        """Returns once Kafka has acknowledged every row. After a failure any of them may have been written."""
        try:
            self._send(self.prepare(), rows)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            abandon(producer)

    def _send(self, producer: Producer, rows: Sequence[Row]) -> None:
        events, dlq = self._topics.events, self._topics.dlq
        try:
            for _id, _shard, tenant, destination, body in rows:
                if destination == _EVENTS:
                    producer.produce(events, body, tenant)
                else:
                    producer.produce(dlq, body)
            deadline = time.monotonic() + FLUSH_DEADLINE_S
            while producer.flush(0.25) and not self._errors:
                if time.monotonic() > deadline or self._stop.is_set():
                    where = self._kafka.bootstrap_servers
                    silence = f"Kafka at {where} did not acknowledge events within {FLUSH_DEADLINE_S:g} s"
                    raise Unavailable(self._diagnosis.refusal or silence)
        except BufferError:
            raise Refused("a record is larger than the producer's queue") from None
        except KafkaException as error:
            self._errors.append(error.args[0])
        if self._errors:
            raise Refused(self._errors[0].str())
