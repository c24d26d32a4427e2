from datetime import UTC, datetime

from relay.best_effort import BestEffortProducer
from scheduler.decisions.events import run_event_id
from schemas.events import EventType, Publication
from schemas.placement import shard_of
from tests.relay.outbox_rows import running_relay, waiting
from tests.support.waiting import wait_until

# As the first release stored it, up to its data.
STORED_EARLIER = (
    '{"id":"01a2c188-8192-7a38-8650-5ac9db29379b","type":"schedule.created","version":1,"source":"scheduler",'
    '"tenant_id":"acme","occurred_at":"2026-06-02T09:00:00.250Z","data":{}}'
)


def test_every_record_of_our_topics_has_its_type_in_a_header(database, database_url, kafka, topics, read_topic):
    events = Publication()
    for kind in EventType:
        events.add(run_event_id("run_" + "f" * 57, kind, 10**9), kind, "acme", datetime.now(UTC), {"type": "other"})
    rows = [("events", STORED_EARLIER), *((each.destination, each.body.decode()) for each in events.outbox)]
    for row in rows:
        sql = "INSERT INTO outbox (shard, tenant_id, destination, body) VALUES (%s, 'acme', %s, %s)"
        database.execute(sql, (shard_of("acme"), *row))
    with running_relay(database_url, kafka, topics):
        wait_until(lambda: waiting(database) == 0)
    producer = BestEffortProducer(kafka, topics.events)
    producer.send(events.best_effort)
    producer.close(30)

    records = read_topic(topics.events).read_to_end() + read_topic(topics.dlq).read_to_end()
    assert len(records) == len(EventType) + 1
    assert [each.header_list for each in records] == [[("type", each.json["type"].encode())] for each in records]
