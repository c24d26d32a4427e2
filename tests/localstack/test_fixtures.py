import psycopg
import pytest
from confluent_kafka import Producer

from scheduler.storage.schema import known_revisions, stored_revision
from tests.support.waiting import eventually, wait_until


def test_one_database_is_migrated_and_the_other_is_empty(database_url, empty_database_url):
    with psycopg.connect(database_url) as migrated, psycopg.connect(empty_database_url) as empty:
        assert stored_revision(migrated) == known_revisions()[0]
        assert stored_revision(empty) is None


def test_a_reader_gets_what_was_written_before_it_started(kafka_servers, topics, read_topic):
    producer = Producer({"bootstrap.servers": kafka_servers})
    producer.produce(topics.events, b'{"type": "greeting"}', b"acme", partition=2)
    assert producer.flush(30) == 0

    (record,) = read_topic(topics.events).read_to_end()

    assert (record.key, record.partition, record.json) == (b"acme", 2, {"type": "greeting"})


def test_a_wait_that_fails_quotes_its_condition():
    with pytest.raises(AssertionError, match=r"lambda: \[\]"):
        wait_until(lambda: [], timeout=0)


async def test_an_async_wait_gives_the_first_truthy_value():
    values = iter([None, 0, "there"])

    async def condition():
        return next(values)

    assert await eventually(condition) == "there"
