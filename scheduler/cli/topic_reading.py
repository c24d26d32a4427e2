"""Reading a topic without joining a group or committing an offset."""

from collections.abc import Generator

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from relay.admin import Admin
from scheduler.cli.client.screen import note
from schemas.errors import NotFound, Unavailable
from schemas.kafka import KafkaConnection

TIMEOUT_S = 10.0
POLL_S = 0.2
_CONSUMER = {
    "client.id": "duecourse-tail",
    "group.id": "duecourse-tail",  # the client insists on one, though it never joins
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 100,
    "log_level": 0,
}


def read_topic(kafka: KafkaConnection, topic: str, *, from_start: bool, follow: bool) -> Generator[bytes, None, None]:
    """Yield the records' values, in order within each partition."""
    starts = _starting_points(kafka, topic, from_start)
    unread = {start.partition for start in starts}

    def hear(error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            if not follow:
                raise Unavailable(f"lost Kafka at {kafka.bootstrap_servers}")
            note(f"warning: lost Kafka at {kafka.bootstrap_servers}; trying again")

    consumer = Consumer({**kafka.librdkafka(), **_CONSUMER, "error_cb": hear})
    try:
        consumer.assign(starts)
        if follow:
            note(f"Following {topic} from {'its start' if from_start else 'now'}. Ctrl-C stops.")
        while follow or unread:
            if (message := consumer.poll(POLL_S)) is None:
                continue
            if (error := message.error()) is None:
                yield message.value() or b""
            elif error.code() == KafkaError._PARTITION_EOF:
                unread -= {message.partition()}
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise KafkaException(error)
    except KafkaException as failure:
        raise Unavailable(f"cannot read {topic}: {failure.args[0].str()}") from None
    finally:
        consumer.close()


def _starting_points(kafka: KafkaConnection, topic: str, from_start: bool) -> list[TopicPartition]:
    """Return the first offsets as numbers, so that "now" is fixed before we say that we are following."""
    admin = Admin(kafka, "tail", TIMEOUT_S)
    if (description := admin.describe(topic)) is None:
        raise NotFound(f"the topic {topic} does not exist: run `duecourse topics apply`")
    spec = OffsetSpec.earliest() if from_start else OffsetSpec.latest()  # type: ignore[no-untyped-call]
    wanted = {TopicPartition(topic, partition.id): spec for partition in description.partitions}
    return [
        TopicPartition(topic, asked.partition, admin.offset(request, topic))
        for asked, request in admin.client.list_offsets(wanted, request_timeout=TIMEOUT_S).items()
    ]
