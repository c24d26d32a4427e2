"""The whole product as real processes, on SASL/SCRAM over TLS with ACLs, and on Postgres over verified TLS."""

import asyncio
import re

import pytest
from confluent_kafka import KafkaError

from tests.operations.operating import (
    EVERY_SECOND,
    YEARLY,
    all_ready,
    api_of,
    created,
    log_entries,
    only_line,
    reaches,
    run_now,
    settings_for,
)
from tests.streams.rig import Rig, event
from tests.support.api import T
from tests.support.commands import CommandTopic, command
from tests.support.kafka import TopicReader, create_topics, unique_topics
from tests.support.processes import http_status, run_duecourse
from tests.support.secured import add_acls, error_of_writing, own_secured_postgres, write_self_signed
from tests.support.waiting import eventually, wait_until

TOPICS = unique_topics()
COMMANDS = f"commands-{TOPICS.events[-12:]}"
GRANTED, FORGOTTEN = f"jobs-{TOPICS.events[-12:]}", f"no-acl-{TOPICS.events[-12:]}"


@pytest.fixture(scope="module")
def owner_url():
    with own_secured_postgres() as url:
        yield url


@pytest.fixture(scope="module")
def as_user(secured_kafka, owner_url):
    """Sets the service up as the manual says, and gives the settings with which a Kafka user runs it."""
    add_acls(secured_kafka, "admin", "BROKER", "kafka-cluster", "DESCRIBE", "ALTER")
    for topic in (TOPICS.events, TOPICS.dlq, COMMANDS):
        add_acls(secured_kafka, "admin", "TOPIC", topic, "CREATE", "DESCRIBE", "ALTER_CONFIGS")
    add_acls(secured_kafka, "relay", "TOPIC", GRANTED, "WRITE")
    create_topics(secured_kafka.broker.bootstrap_servers, [TOPICS.platform, GRANTED, FORGOTTEN])
    principals = {
        "kafka_producer_principal": "User:relay",
        "kafka_streams_principal": "User:streams",
        "kafka_reader_principals": "User:other",
        "kafka_command_writer_principals": "User:other",
    }
    settings = settings_for(
        owner_url, secured_kafka.servers, TOPICS, kafka_partitions=2, commands_topic=COMMANDS, **principals
    )
    for words in (["migrate"], ["topics", "apply"]):
        result = run_duecourse(*words, settings=settings | secured_kafka.settings("admin"))
        assert result.returncode == 0, result.stdout + result.stderr
    return lambda user: settings | secured_kafka.settings(user)


@pytest.mark.timeout(400)  # the start of both servers counts toward it
async def test_every_role_works_with_only_the_declared_acls(secured_kafka, owner_url, as_user, serve):
    writers = serve("api,worker,relay", as_user("relay"), wait=False)
    streams = serve("streams,commands", as_user("streams"), wait=False)
    plain = secured_kafka.broker.bootstrap_servers
    platform = Rig(owner_url, plain, TOPICS.platform)
    platform.publish(event("provisioned", admin_emails=["ops@acme.example"]))
    platform.publish(event("entitlements", entitlement_version=7, enabled=True))
    await all_ready(writers, streams)
    await eventually(lambda: platform.statuses() and platform.count("tenant_entitlement"))

    async with api_of(writers) as api:
        tenant = await api.put(T, {"grants": {"topics": [GRANTED, FORGOTTEN]}})
        assert (tenant["admin_emails"], tenant["entitlement"]["entitlement_version"]) == (["ops@acme.example"], 7)
        orders = CommandTopic(plain, COMMANDS)
        orders.producer = orders.new_producer(**secured_kafka.login("other").librdkafka())
        orders.send(command("put", name="beat", recurrence=EVERY_SECOND, max_runs=1))
        for topic in (GRANTED, FORGOTTEN):
            await created(api, f"{T}/targets/{topic}", {"kind": "queue", "endpoint": topic})
            await created(api, f"{T}/schedules/{topic}", {"recurrence": YEARLY, "target": topic, "attempt_budget": 1})
        delivered = await reaches(api, await run_now(api, GRANTED), "succeeded")
        denied = await reaches(api, await run_now(api, FORGOTTEN), "failed")
    assert "denied writing to the topic" in denied["attempts"][0]["error"]

    reader = secured_kafka.login("other").librdkafka()
    with TopicReader(secured_kafka.servers, TOPICS.events, reader) as events:
        for kind in ("created", "triggered", "run.failed", "run.started", "run.succeeded"):
            events.wait_for(1, f"schedule.{kind}")
    with TopicReader(secured_kafka.servers, TOPICS.dlq, reader) as dead, TopicReader(plain, GRANTED) as jobs:
        assert [record.json["data"]["run_id"] for record in dead.wait_for(1)] == [denied["id"]]
        assert [record.json["data"]["run_id"] for record in jobs.wait_for(1)] == [delivered["id"]]
    for process in (writers, streams):
        assert await asyncio.to_thread(process.stop) == 0
        assert [entry for entry in log_entries(process) if re.search("deni|refus|authoriz", entry["message"])] == []

    replay = run_duecourse("platform", "replay", settings=as_user("streams"))
    assert "to read 2 offsets" in replay.stdout, replay.stderr


@pytest.mark.parametrize("user", ["other", "streams", "admin"])
def test_no_other_principal_can_write_our_topics(secured_kafka, as_user, user):
    for topic in (TOPICS.events, TOPICS.dlq):
        assert error_of_writing(secured_kafka.login(user), topic) == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_with_a_wrong_kafka_password_each_role_says_so_once_and_is_not_ready(as_user, serve):
    process = serve("relay,streams", as_user("relay") | {"DUECOURSE_KAFKA_SASL_PASSWORD": "mistyped"}, wait=False)
    process.wait_ready("/healthz")
    wait_until(lambda: process.log().count("refused the credentials") >= 2, what=process.log)
    assert http_status(f"{process.url}/readyz") == 503

    complaints = [entry for entry in log_entries(process) if entry["level"] != "info"]
    assert sorted(entry["logger"] for entry in complaints) == ["relay.role", "streams.health"], complaints
    assert all("DUECOURSE_KAFKA_SASL_" in entry["message"] and "stack" not in entry for entry in complaints)
    assert "mistyped" not in process.log()


def test_a_wrong_postgres_password_gets_one_line_that_does_not_repeat_it(as_user, owner_url):
    wrong = {"DUECOURSE_DATABASE_URL": owner_url.replace("scheduler-password", "mistyped")}
    line = only_line(run_duecourse("serve", "--roles", "api", settings=as_user("relay") | wrong))
    assert "DUECOURSE_DATABASE_URL" in line and 'password authentication failed for user "scheduler"' in line
    assert "mistyped" not in line


def test_a_postgres_certificate_from_another_authority_is_refused(owner_url, tmp_path):
    url = f"{owner_url.partition('sslrootcert=')[0]}sslrootcert={write_self_signed(tmp_path / 'stranger.pem')}"
    assert "certificate verify failed" in only_line(run_duecourse("migrate", settings={"DUECOURSE_DATABASE_URL": url}))


@pytest.mark.parametrize("command", ["migrate", "verify"])
def test_a_postgres_role_that_does_not_own_the_database_is_told_so(as_user, owner_url, command):
    url = owner_url.replace("scheduler:scheduler-password", "visitor:visitor-password")
    line = only_line(run_duecourse(command, settings={"DUECOURSE_DATABASE_URL": url}))
    assert "permission denied" in line and "must own the database" in line
