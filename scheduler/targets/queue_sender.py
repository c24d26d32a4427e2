"""Writing a message to a Kafka topic. It counts as delivered once the broker acknowledges it."""

import asyncio
import contextlib
import logging

from confluent_kafka import KafkaError, KafkaException, Message

from relay.background_producer import BackgroundProducer
from scheduler.targets.queue import OWN_HEADER_PREFIX
from scheduler.targets.sender import Sender, SendRequest, SendResult
from schemas.errors import Misconfigured
from schemas.kafka import KafkaConnection

log = logging.getLogger(__name__)

# A record cannot be taken back, so one whose attempt has timed out may still be written for this long.
MESSAGE_TIMEOUT_S = 10

_CONFIG = {
    "message.timeout.ms": MESSAGE_TIMEOUT_S * 1000,
    "linger.ms": 2,
    # Retries are ours, so that each is on record. Even an idempotent producer writes a record twice when it sends it
    # again after another has timed out.
    "enable.idempotence": False,
    "retries": 0,
}
_ONE_RECORD_PER_BATCH = {"batch.num.messages": 1}
# Whatever `retries` says, the client sends a record again if its broker answers that it no longer leads the partition.
# But the new leader may have that record already. With a back-off this long, the record times out instead.
_BACKOFF_MS = 2 * MESSAGE_TIMEOUT_S * 1000  # The client's jitter takes up to a fifth off.
_NEVER_SENT_AGAIN = {
    "retry.backoff.ms": _BACKOFF_MS,
    "retry.backoff.max.ms": _BACKOFF_MS,
    "topic.metadata.refresh.fast.interval.ms": 100,  # It would follow the back-off.
}

_NEVER_ACCEPTED = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD}
_BATCH_REFUSED = {*_NEVER_ACCEPTED, KafkaError._INVALID_DIFFERENT_RECORD}
# In our own words, because tenants read these, and the client's messages name the brokers.
_REASONS = {
    KafkaError._MSG_TIMED_OUT: f"Kafka did not acknowledge the record within {MESSAGE_TIMEOUT_S} s",
    KafkaError._UNKNOWN_TOPIC: "the topic does not exist",
    KafkaError.UNKNOWN_TOPIC_OR_PART: "the topic does not exist",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "the scheduler's Kafka principal is denied writing to the topic",
    KafkaError.MSG_SIZE_TOO_LARGE: "the record is larger than the topic allows",
}


class QueueSender(Sender):
    """A sender that connects to Kafka when it first has something to send.

    Kafka refuses a whole batch for one record, and writes none of it. So each record of a refused batch is sent again
    alone, through a second client, and only one that is refused then is rejected.
    """

    def __init__(self, kafka: KafkaConnection, commands_topic: str | None = None) -> None:
        self._kafka = kafka
        self._commands_topic = commands_topic
        self._clients: dict[tuple[bool, bool], BackgroundProducer] = {}  # by `alone` and `at_most_once`

    async def send(self, request: SendRequest) -> SendResult:
        if request.endpoint == self._commands_topic:  # The target may be older than the setting.
            return SendResult("rejected", error="the topic is one of the scheduler's own")
        try:
            async with asyncio.timeout(request.timeout_s):
                error = await self._produce(request, alone=False)
                if error is not None and error.code() in _BATCH_REFUSED:
                    error = await self._produce(request, alone=True)
        except TimeoutError:
            reason = f"Kafka did not acknowledge the record within {request.timeout_s:.3g} s"
            return self._credentials_failure() or SendResult("timeout", error=reason)
        except BufferError:
            return SendResult("broker_error", error="too many records are waiting for Kafka")
        except KafkaException as failure:
            error = failure.args[0]
        except Misconfigured as failure:
            log.error("%s", failure)
            return SendResult("broker_error", error="the scheduler's Kafka settings cannot be used")
        return self._result_of(error)

    async def close(self) -> None:
        clients, self._clients = self._clients, {}
        for client in clients.values():
            await asyncio.to_thread(client.close, 1)

    def _client(self, *, alone: bool, at_most_once: bool) -> BackgroundProducer:
        if (alone, at_most_once) not in self._clients:
            config = _CONFIG | (_ONE_RECORD_PER_BATCH if alone else {}) | (_NEVER_SENT_AGAIN if at_most_once else {})
            self._clients[alone, at_most_once] = BackgroundProducer(self._kafka, "queue-targets", config, prompt=True)
        return self._clients[alone, at_most_once]

    def _produce(self, request: SendRequest, *, alone: bool) -> asyncio.Future[KafkaError | None]:
        loop = asyncio.get_running_loop()
        report: asyncio.Future[KafkaError | None] = loop.create_future()

        def set_report(error: KafkaError | None) -> None:
            if not report.done():
                report.set_result(error)

        def reported(error: KafkaError | None, _message: Message) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(set_report, error)

        producer = self._client(alone=alone, at_most_once=request.at_most_once).producer
        producer.produce(request.endpoint, request.body, _key(request), headers=_headers(request), on_delivery=reported)
        return report

    def _result_of(self, error: KafkaError | None) -> SendResult:
        if error is None:
            for client in self._clients.values():
                client.diagnosis.refusal = None
            return SendResult("delivered")
        if error.code() == KafkaError._MSG_TIMED_OUT and (failure := self._credentials_failure()):
            return failure
        reason = _REASONS.get(error.code(), f"Kafka did not take the record: {error.name()}")
        return SendResult("rejected" if error.code() in _NEVER_ACCEPTED else "broker_error", error=reason)

    def _credentials_failure(self) -> SendResult | None:
        if not any(client.diagnosis.refusal for client in self._clients.values()):
            return None
        return SendResult("broker_error", error="Kafka and the scheduler do not accept each other's credentials")


def _key(request: SendRequest) -> bytes | None:
    """Return the schedule's key. Without one, an envelope is keyed by its tenant and a bare payload has no key."""
    key = request.delivery.key
    return request.tenant_id.encode() if key is None and request.is_envelope else key


def _headers(request: SendRequest) -> list[tuple[str, str | bytes | None]]:
    """Return the schedule's headers and then ours. A bare payload could claim any tenant, and these cannot."""
    return [
        *request.delivery.headers,
        (f"{OWN_HEADER_PREFIX}run-id", request.message_id),
        (f"{OWN_HEADER_PREFIX}tenant-id", request.tenant_id),
    ]
