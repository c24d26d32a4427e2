"""What all our Kafka clients share: their configuration, their logging, and words for what went wrong."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from schemas.errors import Misconfigured
from schemas.kafka import CERTIFICATE_ALERT, CERTIFICATE_REFUSED, DISCONNECTED, KafkaConnection

MIB = 1024 * 1024

# With these errors the client says that no answer came. The last two end a request whose connection was refused.
NO_ANSWER = {
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._AUTHENTICATION,
    KafkaError._SSL,
}

_EVERY_PRODUCER = {
    "acks": "all",
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java clients do; the default is CRC32
    "compression.type": "lz4",
    "queue.buffering.max.kbytes": 32 * 1024,
    "topic.metadata.propagation.max.ms": 2000,  # how soon a missing topic fails
    "topic.metadata.refresh.interval.ms": 3000,  # how soon it is noticed once it exists; the default is five minutes
    "metadata.max.age.ms": 900_000,  # the default, which would otherwise shrink with the line above
}


class _ClientLog(logging.LoggerAdapter[logging.Logger]):
    """Lowers librdkafka's log lines to debug. It reports every reconnection as an error, and we log each cause once."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        self.logger.debug(msg, *args)


class Diagnosis:
    """Why a client cannot connect. Only the error callback hears of it; the request itself just times out."""

    def __init__(self, kafka: KafkaConnection) -> None:
        self._kafka = kafka
        self.refusal: str | None = None

    def hear(self, error: KafkaError) -> None:
        if DISCONNECTED in error.str():
            return
        where = f"Kafka at {self._kafka.bootstrap_servers}"
        if error.code() == KafkaError._AUTHENTICATION and self._kafka.tokens:
            self.refusal = self._kafka.tokens.explain_refusal(error.str())
        elif error.code() == KafkaError._AUTHENTICATION:
            self.refusal = (
                f"{where} refused the credentials of user {self._kafka.sasl_username!r} "
                f"({self._kafka.sasl_mechanism}): check the DUECOURSE_KAFKA_SASL_ settings"
            )
        elif CERTIFICATE_ALERT.search(error.str()):
            self.refusal = CERTIFICATE_REFUSED
        elif error.code() == KafkaError._SSL:
            cause = error.str().partition(": ")[2].partition("\n")[0]
            self.refusal = f"TLS with {where} failed: {cause}"

    def silence(self) -> str:
        """Return the likeliest reason that a request got no answer."""
        return self.refusal or (
            f"cannot reach Kafka at {self._kafka.bootstrap_servers} over {self._kafka.security_protocol}"
        )


def new_producer(kafka: KafkaConnection, name: str, diagnosis: Diagnosis, config: dict[str, Any]) -> Producer:
    try:
        return Producer(_client_config(kafka, name, diagnosis) | _EVERY_PRODUCER | config)
    except KafkaException as error:
        raise _unusable(error) from None


def new_consumer(kafka: KafkaConnection, name: str, diagnosis: Diagnosis, config: dict[str, Any]) -> Consumer:
    try:
        return Consumer(_client_config(kafka, name, diagnosis) | config)
    except KafkaException as error:
        raise _unusable(error) from None


def new_admin(kafka: KafkaConnection, name: str, diagnosis: Diagnosis) -> AdminClient:
    try:
        return AdminClient(_client_config(kafka, name, diagnosis))
    except KafkaException as error:
        raise _unusable(error) from None


@contextmanager
def fatal_errors_unwrapped() -> Iterator[None]:
    """Raise a producer's fatal error as the `KafkaException` that it is.

    `poll` and `flush` run further callbacks while that exception is pending, and Python wraps it in `SystemError`.
    """
    try:
        yield
    except SystemError as wrapped:
        cause: BaseException | None = wrapped
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KafkaException):
            raise cause from None
        raise


def abandon(producer: Producer) -> None:
    """Fail all that the producer has queued. What it had already sent may have been written all the same."""
    # The queue goes first, so that nothing is sent in place of an abandoned request.
    for in_flight in (False, True):
        producer.purge(in_queue=True, in_flight=in_flight, blocking=True)


def _client_config(kafka: KafkaConnection, name: str, diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        **kafka.librdkafka(),
        "client.id": f"duecourse-{name}",
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "socket.connection.setup.timeout.ms": 10_000,
        "socket.keepalive.enable": True,
        "socket.nagle.disable": True,
        "enable.metrics.push": False,
        "error_cb": diagnosis.hear,
        "logger": _ClientLog(logging.getLogger("relay.librdkafka")),
    }


def _unusable(error: KafkaException) -> Misconfigured:
    return Misconfigured(f"the DUECOURSE_KAFKA_ settings cannot be used: {error.args[0].str()}")
