"""A connection that fails under a request is not taken for the broker's answer.

Most of these errors need a race that a real broker cannot be made to lose, so the tests hand them to the clients.
"""

import gc
import threading
from concurrent.futures import Future

import psutil
import pytest
from confluent_kafka import KafkaError, KafkaException

from relay.admin import Admin
from relay.gapless import GaplessProducer
from scheduler.commands import topic
from scheduler.localstack.ports import HOST, free_port
from schemas.errors import Misconfigured, Unavailable
from schemas.kafka import KafkaConnection, Topics
from streams.cluster import Cluster

connection_failures = pytest.mark.parametrize(
    "code", [KafkaError._AUTHENTICATION, KafkaError._SSL], ids=["sasl", "tls"]
)


@pytest.fixture
def nowhere():
    return KafkaConnection(f"{HOST}:{free_port()}")


@connection_failures
def test_a_request_is_unanswered_and_not_declined(nowhere, code):
    request = Future()
    request.set_exception(KafkaException(KafkaError(code)))
    with pytest.raises(Unavailable):
        Admin(nowhere, "test", 10).answer(request, "describe a topic")


@connection_failures
def test_the_relay_does_not_blame_the_events(nowhere, code):
    producer = GaplessProducer(nowhere, Topics(), threading.Event())
    producer.prepare()
    producer._clients[0].errors.append(KafkaError(code))
    with pytest.raises(Unavailable):
        producer.publish([])
    producer.close()


@connection_failures
@pytest.mark.parametrize(("text", "kind"), [("Disconnected", Unavailable), ("Not accepted", Misconfigured)])
def test_streams_blame_the_settings_unless_the_broker_went_away(nowhere, code, text, kind):
    cluster = Cluster(nowhere)
    cluster._refusals.append(KafkaError(code, text))
    assert isinstance(cluster._explain(KafkaError(KafkaError._TIMED_OUT), "topic"), kind)


def test_the_clients_that_a_reader_drops_in_an_outage_do_not_pile_up(nowhere, monkeypatch, request):
    monkeypatch.setattr(topic, "_ANSWER_WITHIN_S", 0.05)
    monkeypatch.setattr(topic, "_NEW_CLIENT_EVERY_S", 0)
    gc.disable()
    request.addfinalizer(gc.enable)
    admin, threads = topic.TopicAdmin(nowhere, "commands"), psutil.Process().num_threads()
    for _ in range(10):
        with pytest.raises(Unavailable):
            admin.offsets([0])
        with pytest.raises(Unavailable):
            admin.describe()
    assert psutil.Process().num_threads() < threads + 10
