"""`topics apply` on a broker with `allow.everyone.if.no.acl.found`, where a resource is open until its first ACL."""

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from relay.acls import Principals
from relay.topics import Declaration, apply
from schemas.kafka import KafkaConnection
from tests.support.kafka import create_topics, unique_topics
from tests.support.secured import add_acls, error_of_writing, own_secured_kafka

DENIED = KafkaError.TOPIC_AUTHORIZATION_FAILED


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with own_secured_kafka(tmp_path_factory.mktemp("open"), {"allow.everyone.if.no.acl.found": "true"}) as secured:
        # From here on `admin` cannot read the broker's settings, which a super user still can.
        add_acls(secured, "admin", "BROKER", "kafka-cluster", "DESCRIBE", "ALTER")
        yield secured


@pytest.fixture
def super_user(cluster):
    return KafkaConnection(cluster.broker.bootstrap_servers)


@pytest.fixture
def existing(cluster):
    topics = unique_topics()
    create_topics(cluster.broker.bootstrap_servers, topics.names, partitions=1)
    return topics


def declaring(**principals):
    return Declaration(partitions=1, principals=Principals(**principals))


@pytest.mark.parametrize("reads_broker_settings", [True, False])
def test_the_platforms_producers_keep_their_access(cluster, super_user, existing, reads_broker_settings):
    operator = super_user if reads_broker_settings else cluster.login("admin")
    declaration = declaring(streams="User:streams", group_prefix=existing.platform)

    (line,) = apply(operator, existing, declaration).drift

    assert f"topic {existing.platform} has no ACL yet" in line and "--enforce" in line
    assert error_of_writing(cluster.login("other"), existing.platform) is None

    add_acls(cluster, "other", "TOPIC", existing.platform, "WRITE")
    assert apply(operator, existing, declaration).drift == []
    assert error_of_writing(cluster.login("other"), existing.platform) is None


def test_an_open_topic_with_records_gets_its_first_acl_only_when_enforced(cluster, super_user, existing):
    assert error_of_writing(cluster.login("other"), existing.events) is None
    declaration = declaring(producer="User:relay")

    report = apply(super_user, existing, declaration)

    assert [f"topic {existing.events} has no ACL yet" in line for line in report.drift] == [True] * 3
    assert error_of_writing(cluster.login("other"), existing.events) is None
    assert error_of_writing(cluster.login("other"), existing.dlq) == DENIED

    assert apply(super_user, existing, declaration, enforce=True).drift == []
    assert error_of_writing(cluster.login("other"), existing.events) == DENIED
    assert error_of_writing(cluster.login("relay"), existing.events) is None


def test_an_open_group_that_exists_gets_no_first_acl(cluster, super_user, existing):
    add_acls(cluster, "other", "TOPIC", existing.platform, "READ")
    group = f"{existing.platform}-entitlements"
    consumer = Consumer(cluster.login("other").librdkafka() | {"group.id": group, "log_level": 0})
    consumer.commit(offsets=[TopicPartition(existing.platform, 0, 0)], asynchronous=False)
    consumer.close()

    (line,) = apply(super_user, existing, declaring(streams="User:streams", group_prefix=existing.platform)).drift

    assert f"group {group} has no ACL yet" in line


def test_a_readers_acl_is_never_the_one_that_locks_the_relay_out(cluster, super_user):
    topics = unique_topics()
    report = apply(super_user, topics, declaring(readers=("User:other",)), enforce=True)
    assert ["would lock out the relay and the workers" in line for line in report.drift] == [True, True]
    assert error_of_writing(cluster.login("relay"), topics.events) is None


def test_an_administrator_whom_the_new_acls_lock_out_is_told_what_it_needs(cluster):
    topics = unique_topics()
    report = apply(cluster.login("admin"), topics, declaring(producer="User:relay"))
    assert ["needs Describe and DescribeConfigs" in line for line in report.drift] == [True, True]
    assert error_of_writing(cluster.login("relay"), topics.events) is None
