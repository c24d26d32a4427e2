"""A producer that never writes a record unless all before it on its partition were written."""

import threading
import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException

from relay.clients import NO_ANSWER, Diagnosis, abandon, fatal_errors_unwrapped, new_producer
from relay.storage import FROZEN_AFTER_S, Row
from schemas.errors import DuecourseError, Unavailable
from schemas.events import Path, record_headers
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
    """Publishes batches in order, and changes to a new client after a failure.

    A new client needs half a second to start, so a spare is kept ready.
    """

    def __init__(self, kafka: KafkaConnection, topics: Topics, stop: threading.Event) -> None:
        self._kafka = kafka
        self._topics = topics
        self._stop = stop
        self._clients: list[_Client] = []  # the one in use, and then the spare

    def prepare(self) -> None:
        """Connect ahead of need, and serve the log and error callbacks that have piled up."""
        for client in self._clients[:]:
            try:
                with fatal_errors_unwrapped():
                    client.producer.poll(0)
            except KafkaException:
                self._discard(client)
        while len(self._clients) < 2:
            self._clients.append(_Client(self._kafka))

    def publish(self, rows: Sequence[Row]) -> None:
        """Send the rows, and wait until Kafka has acknowledged all. After a failure any may have been written."""
        self.prepare()
        client = self._clients[0]
        try:
            self._send(client, rows)
        except BaseException:
            self._discard(client)
            raise

    def close(self) -> None:
        for client in self._clients[:]:
            self._discard(client)

    def _discard(self, client: "_Client") -> None:
        self._clients.remove(client)
        abandon(client.producer)

    def _send(self, client: "_Client", rows: Sequence[Row]) -> None:
        producer, events, dlq = client.producer, self._topics.events, self._topics.dlq
        try:
            for _id, _shard, tenant, destination, body in rows:
                if destination == _EVENTS:
                    producer.produce(events, body, tenant, headers=record_headers(body))
                else:
                    producer.produce(dlq, body, headers=record_headers(body))
            deadline = time.monotonic() + FLUSH_DEADLINE_S
            with fatal_errors_unwrapped():
                while producer.flush(0.25) and not client.errors:
                    if time.monotonic() > deadline or self._stop.is_set():
                        where = self._kafka.bootstrap_servers
                        silence = f"Kafka at {where} did not acknowledge events within {FLUSH_DEADLINE_S:g} s"
                        raise Unavailable(client.diagnosis.refusal or silence)
        except BufferError:
            raise Refused("a record is larger than the producer's queue") from None
        except KafkaException as error:
            client.errors.append(error.args[0])
        if client.errors and client.errors[0].code() in NO_ANSWER:
            raise Unavailable(client.diagnosis.silence())
        if client.errors:
            raise Refused(client.errors[0].str())


class _Client:
    """A producer, and the errors that it has reported."""

    def __init__(self, kafka: KafkaConnection) -> None:
        errors: list[KafkaError] = []
        self.errors = errors
        self.diagnosis = Diagnosis(kafka)
        config = _CONFIG | {"on_delivery": lambda error, _message: errors.append(error)}
        self.producer = new_producer(kafka, "relay", self.diagnosis, config)
