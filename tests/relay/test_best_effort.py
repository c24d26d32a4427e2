import json
import random

from prometheus_client import REGISTRY

from relay.best_effort import BestEffortProducer
from scheduler.localstack.ports import HOST, free_port
from schemas.events import BestEffortEvent
from schemas.kafka import KafkaConnection
from tests.relay.outbox_rows import first_copies
from tests.support.kafka import limit_record_size
from tests.support.waiting import wait_until


def dropped(reason):
    return REGISTRY.get_sample_value("duecourse_best_effort_dropped_total", {"reason": reason})


def test_events_arrive_keyed_and_in_each_tenants_order_without_anyone_polling(kafka, topics, read_topic):
    producer = BestEffortProducer(kafka, topics.events)
    for number in range(200):
        bodies = {tenant: json.dumps({"tenant": tenant, "number": number}) for tenant in "abcde"}
        producer.send([BestEffortEvent(tenant, body.encode()) for tenant, body in bodies.items()])
    records = read_topic(topics.events).wait_for(1000)
    producer.close(5)
    assert first_copies(records) == {tenant: list(range(200)) for tenant in "abcde"}
    assert all(record.key.decode() == record.json["tenant"] for record in records)


def test_a_record_that_the_broker_refuses_is_counted_and_later_events_arrive(kafka, kafka_servers, topics, read_topic):
    limit_record_size(kafka_servers, topics.events, 2000)
    before, producer = dropped("undelivered"), BestEffortProducer(kafka, topics.events)
    producer.send([BestEffortEvent("acme", random.Random(1).randbytes(5000))])
    wait_until(lambda: dropped("undelivered") == before + 1)
    producer.send([BestEffortEvent("acme", b"{}")])
    producer.close(30)
    assert [record.value for record in read_topic(topics.events).read_to_end()] == [b"{}"]


def test_closing_sends_what_is_queued(kafka, topics, read_topic):
    producer = BestEffortProducer(kafka, topics.events)
    producer.send([BestEffortEvent("acme", b"{}")])
    producer.close(30)
    assert len(read_topic(topics.events).read_to_end()) == 1


def test_with_kafka_down_the_queue_is_bounded_and_every_event_is_counted_as_dropped(capfd):
    full, undelivered = dropped("queue_full"), dropped("undelivered")
    producer = BestEffortProducer(KafkaConnection(f"{HOST}:{free_port()}"), "schedule-events")
    producer.send([BestEffortEvent("acme", b"x" * 512 * 1024)] * 100)
    assert dropped("queue_full") - full == 36
    producer.close(0.1)
    producer.send([BestEffortEvent("acme", b"late")])
    assert dropped("undelivered") - undelivered == 65
    assert "rdkafka" not in capfd.readouterr().err


def test_events_for_a_missing_topic_or_over_the_size_limit_are_counted(kafka, topics):
    before = dropped("undelivered")
    producer = BestEffortProducer(kafka, f"{topics.events}-missing")
    producer.send([BestEffortEvent("acme", b"{}"), BestEffortEvent("acme", b"x" * 2_000_000)])
    wait_until(lambda: dropped("undelivered") == before + 2)
    producer.close(1)
