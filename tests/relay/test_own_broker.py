"""On one broker with SCRAM and an authorizer, which the last test stops. Its plain listener is the operator's."""

from dataclasses import replace

import pytest
from confluent_kafka import KafkaError
from prometheus_client import REGISTRY

from relay.acls import Principals
from relay.best_effort import BestEffortProducer
from relay.topics import Declaration, Report, apply, check
from schemas.events import BestEffortEvent
from schemas.kafka import KafkaConnection
from tests.relay.outbox_rows import first_copies, reports, running_relay, waiting, write
from tests.support.kafka import TopicReader, create_topics, unique_topics
from tests.support.processes import run_duecourse, service_settings
from tests.support.secured import add_acls, error_of_writing
from tests.support.waiting import wait_until

DECLARATION = Declaration(partitions=2, principals=Principals(producer="User:relay", readers=("User:other",)))


@pytest.fixture
def broker(secured_kafka):
    yield secured_kafka.broker
    if not secured_kafka.broker.process.running:
        secured_kafka.broker.start()


@pytest.fixture
def operator(broker):
    return KafkaConnection(broker.bootstrap_servers)


@pytest.fixture
def login(secured_kafka):
    return secured_kafka.login


@pytest.fixture
def declared(operator):
    topics = unique_topics()
    assert apply(operator, topics, DECLARATION).drift == []
    return topics


def test_foreign_writers_are_drift_and_only_enforcing_stops_them(secured_kafka, operator, login, declared):
    add_acls(secured_kafka, "other", "TOPIC", declared.events, "WRITE")
    add_acls(secured_kafka, "other", "TOPIC", declared.dlq[:-1], "ALL", pattern="PREFIXED")

    report = apply(operator, declared, DECLARATION)
    assert (report.changes, len(report.drift)) == ([], 2)
    assert all("lets another principal write" in line and "--enforce" in line for line in report.drift)
    assert check(operator, declared, DECLARATION).drift == report.drift
    assert error_of_writing(login("other"), declared.events) is None

    assert apply(operator, declared, DECLARATION, enforce=True).drift == []

    for topic in (declared.events, declared.dlq):
        assert error_of_writing(login("other"), topic) == KafkaError.TOPIC_AUTHORIZATION_FAILED
        assert error_of_writing(login("relay"), topic) is None


def test_an_administrator_who_names_no_producer_neither_cuts_the_relay_off_nor_gets_to_write(
    secured_kafka, login, declared
):
    add_acls(secured_kafka, "admin", "BROKER", "kafka-cluster", "DESCRIBE", "ALTER")
    for topic in (declared.events, declared.dlq):
        add_acls(secured_kafka, "admin", "TOPIC", topic, "DESCRIBE", "ALTER_CONFIGS")
    settings = service_settings("postgresql:///unused", secured_kafka.servers, declared)
    settings |= secured_kafka.settings("admin") | {"DUECOURSE_KAFKA_PARTITIONS": "2"}

    result = run_duecourse("topics", "apply", "--enforce", settings=settings)

    assert (result.returncode, "changed:" in result.stdout) == (0, False), result.stdout + result.stderr
    assert error_of_writing(login("relay"), declared.events) is None
    assert error_of_writing(login("admin"), declared.events) == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_topics_that_nobody_may_write_are_drift_that_names_the_setting(operator):
    drift = apply(operator, unique_topics(), Declaration(partitions=1)).drift
    assert len(drift) == 2
    assert all("set DUECOURSE_KAFKA_PRODUCER_PRINCIPAL" in line for line in drift)


def test_a_service_account_that_is_listed_by_its_number_keeps_its_acls(operator):
    topics = unique_topics()
    apply(operator, topics, Declaration(partitions=1, principals=Principals(producer="User:1234")))
    declaration = Declaration(partitions=1, principals=Principals(producer="User:sa-1234"))
    assert apply(operator, topics, declaration, enforce=True) == Report()


def test_a_change_that_the_cluster_declines_is_drift_and_the_other_changes_are_made(secured_kafka, login):
    topics = unique_topics()
    create_topics(secured_kafka.broker.bootstrap_servers, [topics.events], partitions=2)
    add_acls(secured_kafka, "admin", "BROKER", "kafka-cluster", "DESCRIBE", "ALTER")
    add_acls(secured_kafka, "admin", "TOPIC", topics.events, "DESCRIBE", "DESCRIBE_CONFIGS")
    add_acls(secured_kafka, "admin", "TOPIC", topics.dlq, "CREATE", "DESCRIBE", "ALTER_CONFIGS")

    report = apply(login("admin"), topics, DECLARATION)

    assert len(report.drift) == 2
    assert f"Kafka would not set segment.ms on topic {topics.events}" in report.drift[1]
    assert error_of_writing(login("relay"), topics.dlq) is None


def test_a_principal_that_may_not_see_the_acls_is_told_so(login, declared):
    assert check(login("relay"), declared, DECLARATION).drift == [
        "the ACLs cannot be checked: this Kafka principal is denied DESCRIBE on the cluster"
    ]


def test_wrong_credentials_get_one_clear_line_from_the_command(secured_kafka):
    settings = secured_kafka.settings("relay") | {"DUECOURSE_KAFKA_SASL_PASSWORD": "mistyped"}
    result = run_duecourse("topics", "check", settings=settings)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "refused the credentials of user 'relay'" in line
    assert "mistyped" not in line


def test_an_idle_relay_names_wrong_credentials_and_a_denied_write(database_url, login, declared):
    with (
        running_relay(database_url, replace(login("relay"), sasl_password="mistyped"), declared) as unknown,
        running_relay(database_url, login("other"), declared) as denied,
    ):
        wait_until(lambda: reports(unknown, "refused the credentials of user 'relay'"), what=unknown.problems)
        wait_until(lambda: reports(denied, f"denied writing to topic {declared.events}"), what=denied.problems)


def test_while_kafka_is_down_the_relay_waits_outside_any_transaction_and_then_every_event_arrives(
    broker, login, declared, database, database_url
):
    open_transactions = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'"
    )
    with running_relay(database_url, login("relay"), declared) as role:
        write(database, "acme", 0)
        wait_until(lambda: waiting(database) == 0, what=role.problems)

        broker.stop()
        for number in range(1, 200):
            write(database, "acme", number)
        wait_until(lambda: reports(role, "cannot reach Kafka"), what=role.problems)
        wait_until(lambda: database.execute(open_transactions).fetchone() == (0,))
        wait_until(lambda: REGISTRY.get_sample_value("duecourse_outbox_oldest_age_seconds") > 1)
        assert waiting(database) == 199
        best_effort = BestEffortProducer(login("relay"), declared.events)

        broker.start()
        best_effort.send([BestEffortEvent("late", b'{"tenant": "late", "number": 0}')])
        wait_until(lambda: waiting(database) == 0 and role.problems() == [], what=role.problems)
        best_effort.close(30)

    with TopicReader(broker.bootstrap_servers, declared.events) as reader:
        assert first_copies(reader.read_to_end()) == {"acme": list(range(200)), "late": [0]}
