"""A producer that is polled by its own thread, for callers that never wait on Kafka."""

import contextlib
import logging
import threading
import time
from typing import Any

from confluent_kafka import KafkaException, Producer

from relay.clients import Diagnosis, abandon, fatal_errors_unwrapped, new_producer
from schemas.errors import Misconfigured
from schemas.kafka import KafkaConnection

log = logging.getLogger(__name__)

_POLL_S = 0.1
_IDLE_POLL_S = 1.0
_REPLACE_AFTER_S = 1.0


class BackgroundProducer:
    """A thread serves the delivery reports, and replaces the producer after a fatal error.

    A `prompt` one serves each report as it comes. Otherwise they are served ten times a second at most,
    which costs less.
    """

    def __init__(self, kafka: KafkaConnection, name: str, config: dict[str, Any], *, prompt: bool) -> None:
        self.diagnosis = Diagnosis(kafka)
        self._arguments = (kafka, name, self.diagnosis, config)
        self.producer: Producer = new_producer(*self._arguments)
        self._name = name
        self._prompt = prompt
        self._broken = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name=f"kafka-{name}", daemon=True)
        self._thread.start()

    def poll(self, timeout_s: float = 0) -> None:
        producer = self.producer
        try:
            with fatal_errors_unwrapped():
                producer.poll(timeout_s)
        except KafkaException as error:
            log.warning("the %s producer failed and will be replaced: %s", self._name, error.args[0].str())
            self._broken = True

    def close(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the queued records, and report those that remain as failed."""
        self._closing.set()
        self._thread.join(1)
        with contextlib.suppress(KafkaException), fatal_errors_unwrapped():
            self.producer.flush(timeout_s)
        _fail_queued(self.producer)

    def _serve(self) -> None:
        while not self._closing.wait(0 if self._prompt else _POLL_S if len(self.producer) else _IDLE_POLL_S):
            self.poll(_POLL_S if self._prompt else 0)
            if self._broken and not self._closing.wait(_REPLACE_AFTER_S):
                self._replace()

    def _replace(self) -> None:
        try:
            broken, self.producer = self.producer, new_producer(*self._arguments)
        except Misconfigured as error:
            log.warning("the %s producer cannot be replaced: %s", self._name, error)
            return
        self._broken = False
        _fail_queued(broken)


def _fail_queued(producer: Producer) -> None:
    abandon(producer)
    deadline = time.monotonic() + 1
    while len(producer) and time.monotonic() < deadline:
        with contextlib.suppress(KafkaException), fatal_errors_unwrapped():
            producer.poll(0.01)
