"""The readers of commands and of platform events learn where partitions truly end, also when their leaders change."""

import asyncio
from contextlib import ExitStack, suppress

import pytest
from confluent_kafka import ElectionType, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from scheduler.commands.topic import TopicAdmin
from scheduler.localstack.kafka import cluster_nodes
from schemas.errors import DuecourseError
from schemas.kafka import KafkaConnection
from streams.cluster import Cluster
from streams.offsets import Topic
from tests.faults.rig import start_brokers
from tests.support.servers import open_folder
from tests.support.waiting import wait_until

TOPIC = "commands"


@pytest.fixture
def brokers():
    with open_folder() as folder, ExitStack() as stack:
        nodes = cluster_nodes(folder / "kafka")
        for node in nodes:
            stack.callback(node.destroy)
        start_brokers(nodes)
        yield nodes


def test_every_partition_answers_while_a_broker_is_down_and_after_it_leads_again(brokers):
    preferred, other, third = brokers
    config = {"bootstrap.servers": other.bootstrap_servers, "log_level": 0}
    client = AdminClient(config)
    replicas = [[each.node_id for each in order] for order in (brokers, (other, third, preferred))]
    client.create_topics([NewTopic(TOPIC, 2, replica_assignment=replicas)])[TOPIC].result()
    reader, watcher = (TopicAdmin(KafkaConnection(other.bootstrap_servers), TOPIC) for _ in range(2))
    streams = Cluster(KafkaConnection(other.bootstrap_servers))

    def leads(broker, in_sync=1):
        with suppress(KafkaException, KeyError):
            first = client.list_topics(TOPIC, timeout=2).topics[TOPIC].partitions[0]
            return first.leader == broker.node_id and len(first.isrs) >= in_sync

    def both_answer():
        with suppress(DuecourseError):
            assert reader.describe().partitions == 2
            ends = watcher.offsets([0, 1])
            assert set(ends.values()) == {0}
            return len(ends) == 2

    def streams_get_an_answer():
        with suppress(DuecourseError):
            assert asyncio.run(streams.ends(Topic(TOPIC, "", 2))) == {0: 0, 1: 0}
            return True

    def is_elected():
        fresh = AdminClient(config)
        with suppress(KafkaException):
            fresh.elect_leaders(ElectionType.PREFERRED, [TopicPartition(TOPIC, 0)]).result()
        return leads(preferred, in_sync=3)

    wait_until(is_elected, 60)
    wait_until(both_answer)
    wait_until(streams_get_an_answer)
    preferred.stop()
    wait_until(lambda: leads(other), 60)
    wait_until(both_answer)
    wait_until(streams_get_an_answer)
    preferred.start()
    wait_until(both_answer)
    wait_until(is_elected, 60)
    wait_until(both_answer)
