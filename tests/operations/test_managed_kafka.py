"""The whole product on a broker that wants tokens or client certificates."""

import asyncio
import time
from contextlib import closing, suppress
from datetime import datetime

import pytest

from relay.admin import Admin
from scheduler.kafka_tokens.cache import TokenCache
from scheduler.localstack.ports import HOST
from schemas.errors import Unavailable
from schemas.kafka import AccessToken, KafkaConnection, Topics
from tests.operations.operating import (
    EVERY_SECOND,
    all_ready,
    api_of,
    created,
    log_entries,
    only_line,
    settings_for,
)
from tests.streams.rig import Rig, event, query
from tests.support.api import T
from tests.support.commands import CommandTopic, command
from tests.support.kafka import TopicReader, create_topics, unique_topics
from tests.support.processes import http_status, run_duecourse
from tests.support.secured import add_acls, write_self_signed
from tests.support.token_server import TokenServer, provide, unsigned_token
from tests.support.waiting import eventually, wait_until

LIFE_S = 10


@pytest.fixture(scope="module")
def cluster(secured_kafka):
    for user in ("service", "CN=client"):
        add_acls(secured_kafka, user, "TOPIC", "managed-", "ALL", pattern="PREFIXED")
        add_acls(secured_kafka, user, "GROUP", "test-", "READ", pattern="PREFIXED")
    return secured_kafka


class Installation:
    """Topics of its own, and the settings for each way to sign in."""

    def __init__(self, cluster, database_url):
        self.cluster = cluster
        self.plain = cluster.broker.bootstrap_servers
        unique = unique_topics()
        self.topics = Topics(*(f"managed-{name}" for name in (*unique.names, f"commands-{unique.events}")))
        self.jobs = f"{self.topics.events}-jobs"
        create_topics(self.plain, [*self.topics.names, self.jobs])
        self.platform = Rig(database_url, self.plain, self.topics.platform)
        self._database_url = database_url

    def settings(self, servers, protocol, **more):
        tls = {"kafka_security_protocol": protocol, "kafka_ssl_ca_file": self.cluster.ca_file}
        return settings_for(
            self._database_url, servers, self.topics, commands_topic=self.topics.commands, **tls, **more
        )

    def with_tokens(self, server, **more):
        return server.settings("service") | self.settings(self.cluster.token_servers, "SASL_SSL", **more)

    async def start_work(self, api):
        """A run each second, through a queue target."""
        await created(api, T, {"grants": {"topics": [self.jobs]}})
        await created(api, f"{T}/targets/jobs", {"kind": "queue", "endpoint": self.jobs})
        await created(
            api, f"{T}/schedules/job", {"recurrence": EVERY_SECOND, "target": "jobs", "overlap_policy": "allow"}
        )

    async def every_client_works(self, api, name):
        """Wait for both readers, and for new records from the relay, the best-effort producer and the queue target."""
        since = time.time()
        CommandTopic(self.plain, self.topics.commands).send(command("put", name=name, recurrence={"in": "P1D"}))
        self.platform.publish(event("activated", tenant=name))
        await eventually(lambda: name in self.platform.statuses(), 60)
        with TopicReader(self.plain, self.topics.events) as events, TopicReader(self.plain, self.jobs) as jobs:

            def new_types():
                records = [record.json for record in (*events.records(), *jobs.records())]
                return {
                    each["type"] for each in records if datetime.fromisoformat(each["occurred_at"]).timestamp() > since
                }

            wanted = {"schedule.created", "schedule.run.succeeded", "schedule.triggered"}
            await eventually(lambda: wanted <= new_types(), 60, what=lambda: f"{wanted} in {new_types()}")


@pytest.fixture
def installation(cluster, database_url):
    return Installation(cluster, database_url)


def test_the_broker_ends_a_session_whose_token_is_not_renewed(installation, cluster):
    token, _ = unsigned_token("service", 2)
    stale = TokenCache(lambda: AccessToken(token, time.time() + 300), "the test")
    kafka = KafkaConnection(cluster.open_token_servers, "SASL_PLAINTEXT", "OAUTHBEARER", tokens=stale)
    admin = Admin(kafka, "test", 10)
    assert admin.describe(installation.jobs)

    def token_is_refused():
        # The broker may close the expired session before the client signs in again. Only the next request learns why.
        try:
            admin.describe(installation.jobs)
        except Unavailable as error:
            return "Kafka refused the token from the test" in str(error)

    wait_until(token_is_refused)


async def test_every_client_outlives_its_tokens_and_an_outage_of_their_endpoint(installation, database_url, serve):
    with TokenServer(LIFE_S) as tokens:
        process = serve("api,worker,relay,streams,commands", installation.with_tokens(tokens, log_level="debug"))
        async with api_of(process) as api:
            await installation.start_work(api)
            await installation.every_client_works(api, "before")
            expired_at = time.time() + LIFE_S
            await eventually(lambda: time.time() > expired_at)
            await installation.every_client_works(api, "renewed")
            assert [entry for entry in log_entries(process) if entry["level"] not in ("debug", "info")] == []
            assert query(database_url, "SELECT FROM attempt WHERE error IS NOT NULL") == []

            tokens.answer = 503, {}
            cause = "no token for Kafka: DUECOURSE_KAFKA_SASL_TOKEN_URL answered 503"

            def complainers():
                return {entry["logger"] for entry in log_entries(process) if cause in entry["message"]}

            await eventually(lambda: {"relay.role", "streams.health"} <= complainers())
            assert http_status(f"{process.url}/readyz") == 503
            tokens.answer = None
            await installation.every_client_works(api, "recovered")
        await all_ready(process)
        assert await asyncio.to_thread(process.stop) == 0
    assert not any(secret in process.log() for secret in ("hunter2", *tokens.issued))
    assert "crashed" not in process.log()


async def test_every_client_signs_in_with_a_certificate(installation, cluster, serve):
    settings = installation.settings(cluster.certificate_servers, "SSL", kafka_ssl_cert_file=cluster.client_pem)
    process = serve(
        "api,worker,relay,streams,commands", settings | {"DUECOURSE_KAFKA_SSL_KEY_FILE": cluster.client_pem}
    )
    async with api_of(process) as api:
        await installation.start_work(api)
        await installation.every_client_works(api, "certified")
    assert "certified" in run_duecourse("events", "tail", "--no-follow", settings=settings).stdout


def test_a_certificate_that_the_broker_does_not_trust_is_named(installation, cluster, tmp_path):
    stranger = write_self_signed(tmp_path / "stranger.pem")
    settings = installation.settings(cluster.certificate_servers, "SSL", kafka_ssl_cert_file=stranger)
    assert "wants a client certificate that it trusts" in only_line(run_duecourse("topics", "check", settings=settings))


def test_the_commands_sign_in_through_a_provider(installation, cluster):
    provider = {
        "kafka_sasl_mechanism": "OAUTHBEARER",
        "kafka_sasl_token_provider": "tests.support.token_server:provide",
    }
    settings = installation.settings(cluster.token_servers, "SASL_SSL", **provider)
    for words in (
        ["platform", "emit", "activated", "acme"],
        ["platform", "replay"],
        ["events", "tail", "--no-follow"],
    ):
        result = run_duecourse(*words, settings=settings)
        assert result.returncode == 0, result.stderr


def test_a_refused_token_and_a_port_without_tokens_get_one_clear_line(installation, cluster):
    with TokenServer() as tokens:
        for wrong, words in [
            ({"DUECOURSE_KAFKA_SASL_SCOPE": "mail"}, "Kafka refused the token from DUECOURSE_KAFKA_SASL_TOKEN_URL"),
            ({"DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": cluster.servers}, "does not offer OAUTHBEARER"),
        ]:
            assert words in only_line(
                run_duecourse("topics", "check", settings=installation.with_tokens(tokens) | wrong)
            )


async def test_both_libraries_send_the_extensions(installation, cluster):
    sent = {}

    async def forward(reader, writer):
        sent[writer] = b""
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                sent[writer] += data
                writer.write(data)

    async def listen_in(reader, writer):
        answers, broker = await asyncio.open_connection(*cluster.open_token_servers.split(":"))
        await asyncio.gather(forward(reader, broker), forward(answers, writer))

    async with await asyncio.start_server(listen_in, HOST) as proxy:
        kafka = KafkaConnection(
            f"{HOST}:{proxy.sockets[0].getsockname()[1]}",
            "SASL_PLAINTEXT",
            "OAUTHBEARER",
            tokens=TokenCache(lambda: AccessToken(*provide()), "the test"),
            sasl_extensions={"logicalCluster": "lkc-1", "identityPoolId": "pool-1"},
        )
        async with installation.platform.running(kafka):
            logins = [data for data in sent.values() if b"auth=Bearer" in data]
    assert {b"confluent-kafka" in data for data in logins} == {True, False}
    assert all(b"\x01logicalCluster=lkc-1\x01identityPoolId=pool-1\x01\x01" in data for data in logins)
