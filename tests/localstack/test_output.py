import json
import subprocess
import sys

import pytest
from confluent_kafka import Producer

from scheduler.localstack.feed import LINES_PER_READ, EventFeed, describe
from tests.support.processes import CHECKOUT
from tests.support.waiting import wait_until


def event(**data):
    envelope = {"occurred_at": "2027-01-05T09:00:00.012Z", "type": "schedule.run.skipped", "tenant_id": "acme"}
    return json.dumps(envelope | {"data": {"schedule_name": "report"} | data}).encode()


def test_an_event_is_one_line_without_its_payload():
    line = describe(event(scheduled_at="2027-01-05T09:00:00Z", cause="overlap", payload="secret"))

    assert line == "2027-01-05T09:00:00.012Z  schedule.run.skipped    acme/report  for 2027-01-05T09:00:00Z  (overlap)"


def test_control_characters_never_reach_the_terminal():
    assert describe(event(cause="\x1b[2J\n")).endswith("(?[2J?)")


@pytest.mark.parametrize("value", [None, b"\xff", b"[]", b'{"data": 1}', b"[" * 100_000], ids=range(5))
def test_a_foreign_record_is_named_as_such(value):
    assert describe(value).endswith("bytes that is not one of our events")


def test_the_feed_shows_or_counts_every_new_event_in_a_few_lines_at_a_time(kafka_servers, topics):
    producer = Producer({"bootstrap.servers": kafka_servers})

    def produce(count):
        for number in range(count):
            producer.produce(topics.events, event(), str(number))
        assert producer.flush(30) == 0

    def accounted_for():
        lines.extend(feed.read())
        return sum(int(line.split()[2].replace(",", "")) if line.startswith("...") else 1 for line in lines)

    produce(10)
    feed, lines = EventFeed(kafka_servers, topics.events), []
    produce(5000)
    wait_until(lambda: accounted_for() == 5000)
    assert len(lines) <= 3 * LINES_PER_READ

    produce(1)
    wait_until(lambda: accounted_for() == 5001)
    feed.close()


@pytest.mark.parametrize("closed", [False, True], ids=["unread", "closed"])
def test_a_pipe_that_nobody_reads_holds_nothing_up(closed):
    program = (
        "from scheduler.localstack.terminal import Terminal\n"
        "with Terminal() as terminal:\n"
        "    for _ in range(10_000): terminal.say('x' * 1000)"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=CHECKOUT, stdout=subprocess.PIPE) as writer:
        if closed:
            writer.stdout.close()
        assert writer.wait(60) == 0
