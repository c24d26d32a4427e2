"""Getting tokens for Kafka, without a broker."""

import asyncio
import ssl
import sys
import threading
import time
import types

import pytest

from relay.best_effort import BestEffortProducer
from scheduler.localstack.ports import HOST, free_port
from scheduler.settings import load_settings
from schemas.errors import Misconfigured, Unavailable
from tests.support.secured import write_self_signed
from tests.support.token_server import TokenServer, unsigned_token
from tests.support.waiting import wait_until

SASL = "DUECOURSE_KAFKA_SASL_"


@pytest.fixture
def server():
    with TokenServer() as started:
        yield started


@pytest.fixture
def connection(monkeypatch, server):
    """`connection(SCOPE="x")` reads the settings for `server`, with `DUECOURSE_KAFKA_SASL_SCOPE` changed."""

    def read(**changes):
        monkeypatch.setenv("DUECOURSE_KAFKA_BOOTSTRAP_SERVERS", f"{HOST}:{free_port()}")
        monkeypatch.setenv("DUECOURSE_KAFKA_SECURITY_PROTOCOL", "SASL_PLAINTEXT")
        for name, value in (server.settings("relay") | {SASL + name: value for name, value in changes.items()}).items():
            monkeypatch.setenv(name, str(value))
        return load_settings().kafka()

    return read


@pytest.fixture
def provided_by(monkeypatch, connection):
    def read(function):
        monkeypatch.setitem(sys.modules, "our_cloud", types.SimpleNamespace(token=function))
        return connection(TOKEN_URL="", TOKEN_PROVIDER="our_cloud:token")

    return read


def failure_of(kafka):
    with pytest.raises(Unavailable) as failure:
        kafka.tokens.wait()
    assert "hunter2" not in str(failure.value)
    return str(failure.value)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"TOKEN_URL": ""}, "exactly one of"),
        ({"TOKEN_PROVIDER": "time:time"}, "exactly one of"),
        ({"MECHANISM": "PLAIN"}, "need DUECOURSE_KAFKA_SASL_MECHANISM=OAUTHBEARER"),
        ({"CLIENT_ID": ""}, "SASL_CLIENT_ID is not set"),
        ({"CLIENT_SECRET": ""}, "SASL_CLIENT_SECRET is not set"),
        ({"TOKEN_URL": "/token"}, "SASL_TOKEN_URL: Input should be a valid URL"),
        ({"TOKEN_URL": f"https://me:hunter2@{HOST}/token"}, "SASL_TOKEN_URL: must have no user or password"),
        ({"EXTENSIONS": "hunter2"}, "SASL_EXTENSIONS: must be like"),
        ({"EXTENSIONS": "auth=hunter2"}, "no name may be auth"),
        ({"EXTENSIONS": "a=b,logical_cluster=hunter2"}, "SASL_EXTENSIONS.logical_cluster"),
        ({"TOKEN_URL": "", "TOKEN_PROVIDER": "no_such:token"}, "cannot import no_such:token: ModuleNotFoundError"),
        ({"TOKEN_URL": "", "TOKEN_PROVIDER": "time:token"}, "has no attribute 'token'"),
        ({"TOKEN_URL": "", "TOKEN_PROVIDER": "time"}, "time is not a function"),
    ],
)
def test_a_wrong_setting_is_named_and_never_a_secret(connection, changes, words):
    with pytest.raises(Misconfigured) as refused:
        connection(**changes)
    assert words in str(refused.value) and "hunter2" not in str(refused.value)


def test_an_extension_may_be_a_list(connection):
    kafka = connection(EXTENSIONS="logicalCluster=lkc-1, identityPoolId=pool-1,pool-2")
    assert kafka.sasl_extensions == {"logicalCluster": "lkc-1", "identityPoolId": "pool-1,pool-2"}


def test_all_clients_of_a_process_share_one_token(connection, server):
    connection()
    settings = load_settings()
    tokens = [settings.kafka().tokens.wait() for _ in range(3)]
    assert [token.value for token in tokens] == server.issued * 3
    assert server.issued[0] not in repr(tokens) and "hunter2" not in repr([settings, settings.kafka()])


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((503, "hunter2"), "answered 503"),
        ((307, {}), "answered 307"),
        ((400, {"error": "hunter2 is wrong"}), "TOKEN_URL answered 400"),
        ((200, {"token": "hunter2"}), "not a token response"),
        ((200, {"access_token": "hunter2!"}), "characters that a bearer token cannot have"),
        ((200, {"access_token": unsigned_token("relay", -1)[0]}), "has expired"),
    ],
)
def test_a_useless_answer_is_described_and_not_quoted(connection, server, answer, words):
    server.answer = answer
    assert words in failure_of(connection())


def test_a_wrong_secret_and_a_closed_port_are_told_apart(connection):
    assert "TOKEN_URL answered 401 (invalid_client)" in failure_of(connection(CLIENT_SECRET="hunter2"))
    assert "TOKEN_URL cannot be reached" in failure_of(connection(TOKEN_URL=f"http://{HOST}:{free_port()}"))


def test_without_expires_in_a_token_lasts_as_it_claims_or_five_minutes(connection, server):
    token, expires_at = unsigned_token("relay", 60)
    server.answer = 200, {"access_token": token}
    assert connection().tokens.wait().expires_at == expires_at
    server.answer = 200, {"access_token": "opaque"}
    assert connection().tokens.wait().expires_at == pytest.approx(time.time() + 300, abs=30)


def test_a_token_endpoint_with_a_private_authority_needs_its_file(connection, tmp_path):
    tls, pem = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), write_self_signed(tmp_path / "tokens.pem")
    tls.load_cert_chain(pem)
    with TokenServer(tls=tls) as server:
        assert "TOKEN_CA_FILE" in failure_of(connection(TOKEN_URL=server.url))
        assert [connection(TOKEN_URL=server.url, TOKEN_CA_FILE=pem).tokens.wait().value] == server.issued


def test_a_failed_renewal_is_logged_and_leaves_the_token_in_use(connection, server, caplog):
    server.answer = 200, {"access_token": "first", "expires_in": 4}
    tokens = connection().tokens
    first = tokens.wait()
    server.answer = 503, {}
    wait_until(lambda: tokens.current() == first and "cannot renew the token for Kafka" in caplog.text)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: {}["hunter2"], "the token provider our_cloud:token raised KeyError"),
        (lambda: "hunter2", "must return the token and its expiry"),
        (lambda: ("hunter2", time.time() * 1000), "an expiry in milliseconds"),
        (lambda: ("hunter2", 900), "has expired"),
    ],
)
def test_a_providers_mistake_is_named(provided_by, function, words):
    assert words in failure_of(provided_by(function))


async def test_a_provider_that_hangs_blocks_neither_a_producer_nor_the_event_loop(provided_by):
    released = threading.Event()
    kafka = provided_by(lambda: released.wait(60) and ("late", time.time() + 60))
    producer = BestEffortProducer(kafka, "events")
    producer.send([])
    waiting = asyncio.create_task(kafka.tokens.wait_async(60))
    with pytest.raises(Unavailable, match="our_cloud:token has not answered"):
        await kafka.tokens.wait_async(0.05)
    released.set()
    assert (await waiting).value == "late"
    await asyncio.to_thread(producer.close, 0)
