"""A broker writes a record, and answers that it no longer leads the partition.

It does so if the leader changes while it waits for the replicas. Here a proxy changes its answer, since that moment
is hard to hit. The fault suite moves real leaders.
"""

import asyncio
import struct
from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaError

from scheduler.localstack.kafka import Listener
from scheduler.localstack.ports import HOST, free_port
from tests.support.kafka import TopicReader, create_topics
from tests.support.servers import own_kafka
from tests.targets.deliveries import delivery
from tests.targets.test_queue import queue_sender

PRODUCE = 0
NO_APPEND_TIME = struct.pack(">q", -1)  # In an answer, it follows the error code and the offset.


class Proxy:
    """Turns the first answer to a produce request into NOT_LEADER_OR_FOLLOWER."""

    def __init__(self, broker_port):
        self._broker_port = broker_port
        self._has_answered = False

    async def serve(self, from_client, to_client):
        from_broker, to_broker = await asyncio.open_connection(HOST, self._broker_port)
        with closing(to_client), closing(to_broker), suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := await _frame(from_client):
                to_broker.write(request)
                answer = await _frame(from_broker)
                if struct.unpack_from(">h", request, 4) == (PRODUCE,) and not self._has_answered:
                    self._has_answered = True
                    struct.pack_into(
                        ">h", answer, answer.index(NO_APPEND_TIME) - 10, KafkaError.NOT_LEADER_FOR_PARTITION
                    )
                to_client.write(answer)


async def _frame(reader):
    size = await reader.readexactly(4)
    return bytearray(size + await reader.readexactly(int.from_bytes(size)))


@pytest.fixture(scope="module")
def listener():
    return Listener("PROXIED", free_port(), "PLAINTEXT", advertised_port=free_port())


@pytest.fixture(scope="module")
def broker(listener):
    with own_kafka(listeners=[listener]) as started:
        yield started


@pytest.mark.parametrize(("at_most_once", "result", "copies"), [(True, "broker_error", 1), (False, "delivered", 2)])
async def test_the_record_is_sent_again_unless_it_must_arrive_at_most_once(
    broker, listener, at_most_once, result, copies
):
    topic = f"jobs-{copies}"
    create_topics(broker.bootstrap_servers, [topic], partitions=1)
    proxy = await asyncio.start_server(Proxy(listener.port).serve, HOST, listener.advertised_port)
    async with queue_sender(f"{HOST}:{listener.advertised_port}") as sender:
        first = await sender.send(delivery(topic, body=b"first", timeout_s=30, at_most_once=at_most_once))
        second = await sender.send(delivery(topic, body=b"second", timeout_s=30, at_most_once=at_most_once))
    proxy.close()

    assert (first.result, second.result) == (result, "delivered")
    with TopicReader(broker.bootstrap_servers, topic) as reader:
        assert [record.value for record in reader.read_to_end()] == [b"first"] * copies + [b"second"]
