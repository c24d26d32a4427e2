"""The path of the events that may be lost, and must never delay a run.

The producer is idempotent, so a retry cannot let a tenant's later event overtake an earlier one. An event that
times out leaves a gap, and is counted.
"""

import logging
import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Message

from relay.background_producer import BackgroundProducer
from relay.metrics import BEST_EFFORT_DROPPED
from schemas.events import BestEffortEvent, record_headers
from schemas.kafka import KafkaConnection

log = logging.getLogger(__name__)

# Well under the minute after which a worker sends the success of a run that another worker started.
MESSAGE_TIMEOUT_S = 20
_WARN_EVERY_S = 30

_QUEUE_FULL = BEST_EFFORT_DROPPED.labels("queue_full")
_UNDELIVERED = BEST_EFFORT_DROPPED.labels("undelivered")


class BestEffortProducer:
    def __init__(self, kafka: KafkaConnection, topic: str) -> None:
        self._topic = topic
        self._closed = False
        self._warn_at = 0.0
        config = {
            "message.timeout.ms": MESSAGE_TIMEOUT_S * 1000,
            # A broker's cost is by the request, and there is one for each partition that has anything to send.
            "linger.ms": 200,
            # A broker takes any sequence number from a producer that it has not seen, so a second request in flight
            # could land while the first is retried.
            "max.in.flight": 1,
            "on_delivery": self._undelivered,
            "delivery.report.only.error": True,
        }
        self._client = BackgroundProducer(kafka, "best-effort", config, prompt=False)

    def send(self, events: Sequence[BestEffortEvent]) -> None:
        """Queue the events, or count them as dropped. It never blocks and never raises."""
        if self._closed:
            _UNDELIVERED.inc(len(events))
            return
        # Each report takes the interpreter lock. Here that is free; the polling thread must win it from a busy caller.
        self._client.poll()
        produce, topic = self._client.producer.produce, self._topic
        no_room = 0
        for tenant_id, body, _follows in events:
            try:
                produce(topic, body, tenant_id, headers=record_headers(body))
            except BufferError:
                no_room += 1
            except KafkaException as error:
                self._undelivered(error.args[0], None)
        if no_room:
            _QUEUE_FULL.inc(no_room)
            self._warn("the queue is full")

    def close(self, timeout_s: float = 5) -> None:
        """Wait up to `timeout_s` for the queue to drain, and count what is left as dropped."""
        self._closed = True
        self._client.close(timeout_s)

    def _undelivered(self, error: KafkaError, _message: Message | None) -> None:
        _UNDELIVERED.inc()
        self._warn(self._client.diagnosis.silence() if error.code() == KafkaError._MSG_TIMED_OUT else error.str())

    def _warn(self, cause: str) -> None:
        now = time.monotonic()
        if now >= self._warn_at:
            self._warn_at = now + _WARN_EVERY_S
            log.warning("dropping best-effort events for %s: %s", self._topic, cause)
