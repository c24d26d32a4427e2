import re
import subprocess
import sys

from confluent_kafka import Producer

from schemas.events import EventType
from tests.support.contracts import assert_valid_event
from tests.support.processes import CHECKOUT, environment

GUIDE = (CHECKOUT / "docs/events.md").read_text(encoding="utf-8")
CONSUMERS = (CHECKOUT / "docs/consumers.md").read_text(encoding="utf-8")


def example(language, page=GUIDE):
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def test_the_guide_names_every_type_and_its_envelope_is_valid():
    assert [kind for kind in EventType if f"`{kind}`" not in GUIDE] == []
    assert_valid_event(example("json"))


def test_the_guides_consumer_handles_a_repeated_event_once(kafka_servers, topics):
    first = example("json")
    second = first.replace("an-opaque-id", "another-id").replace("daily-report", "weekly-report")
    producer = Producer({"bootstrap.servers": kafka_servers, "enable.idempotence": True})
    for body in (first, first, second):
        producer.produce(topics.events, body, "acme")
    assert producer.flush(30) == 0

    program = example("python", CONSUMERS).replace("my-service", topics.events)
    env = environment({"DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": kafka_servers, "DUECOURSE_EVENTS_TOPIC": topics.events})
    with subprocess.Popen([sys.executable, "-c", program], env=env, stdout=subprocess.PIPE, text=True) as consumer:
        try:
            lines = [consumer.stdout.readline() for _ in range(2)]
        finally:
            consumer.kill()
    assert lines == [f"acme {name}-report 2027-01-05T09:00:00Z {{'report': 'sales'}}\n" for name in ("daily", "weekly")]
