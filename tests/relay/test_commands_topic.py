"""Declaring the topic of commands, and who may use it."""

from dataclasses import replace

from confluent_kafka import KafkaError

from relay.acls import Acl, Principals, Resource, acl_drift, wanted_acls
from relay.topics import Declaration, apply, check
from schemas.kafka import KafkaConnection, Topics
from tests.support.kafka import unique_topics
from tests.support.secured import add_acls, error_of_writing

TOPICS = Topics(commands="schedule-commands")
OURS = Principals(producer="User:relay", commands="User:streams", command_writers=("User:admin", "User:orders"))


def test_only_the_named_writers_can_send_commands_once_that_is_enforced(secured_kafka):
    topics = unique_topics()
    topics = replace(topics, commands=f"commands-{topics.events}")
    kafka, declaration = KafkaConnection(secured_kafka.broker.bootstrap_servers), Declaration(1, principals=OURS)
    add_acls(secured_kafka, "other", "TOPIC", topics.commands, "WRITE")
    assert f"topic {topics.commands} does not exist" in check(kafka, topics, declaration).drift

    (drift,) = apply(kafka, topics, declaration).drift
    assert "Make sure that no service sends commands as User:other" in drift
    assert apply(kafka, topics, declaration, enforce=True).drift == []

    errors = [error_of_writing(secured_kafka.login(user), topics.commands) for user in ("admin", "other", "relay")]
    assert errors == [None, KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED]


def test_the_reader_gets_its_topic_and_group_only_while_commands_are_on():
    assert set(wanted_acls(TOPICS, OURS)) - set(wanted_acls(Topics(), OURS)) == {
        Acl("User:admin", "WRITE", "schedule-commands"),
        Acl("User:orders", "WRITE", "schedule-commands"),
        Acl("User:streams", "READ", "schedule-commands"),
        Acl("User:streams", "READ", "scheduler-commands", "GROUP"),
    }


def test_without_named_writers_nobody_is_locked_out_and_a_topic_without_any_is_drift():
    unnamed = replace(OURS, command_writers=())
    existing = wanted_acls(TOPICS, unnamed)
    (closed,) = acl_drift(TOPICS, unnamed, existing)
    assert "no ACL lets anyone write schedule-commands: set DUECOURSE_KAFKA_COMMAND_WRITER_PRINCIPALS" in closed.fault
    assert acl_drift(TOPICS, unnamed, [*existing, Acl("User:x", "WRITE", "schedule-commands")]) == []

    bare = [acl for acl in existing if acl.name != "schedule-commands"]
    (opened,) = acl_drift(TOPICS, unnamed, bare, {Resource("TOPIC", "schedule-commands"): False})
    assert "would lock out the services that send commands" in opened.fault and opened.add is None
