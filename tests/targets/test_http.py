import asyncio
import gzip
import hashlib
import hmac
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks import Webhook, WebhookVerificationError

from scheduler.localstack.ports import free_port
from scheduler.targets.http_sender import HttpSender
from scheduler.targets.resolver import LOOKUPS_PER_TENANT
from scheduler.targets.responses import parse_retry_after
from scheduler.targets.sender import SendResult
from scheduler.targets.signing import new_secret
from tests.support.waiting import eventually
from tests.targets.deliveries import BODY, SECRET, delivery

PROOF = hmac.new(SECRET.encode(), b"the-challenge", hashlib.sha256).hexdigest()


def answer(status=200, *headers, body=b""):
    lines = [f"HTTP/1.1 {status} confidential", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


async def hang(_writer):
    await asyncio.Event().wait()


async def reset(writer):
    writer.transport.abort()


def endless(start, piece, pause_s):
    async def respond(writer):
        writer.write(start)
        while True:
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(pause_s)

    return respond


HUGE = b"HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n"


async def test_the_standardwebhooks_package_verifies_a_request_under_either_rotating_secret(sender, listen):
    endpoint, newer = await listen(answer(204)), new_secret()
    receipt = await sender.send(delivery(endpoint.url, secrets=(newer, SECRET), headers=(("X-Team", "billing"),)))
    (request,) = endpoint.requests
    assert receipt == SendResult("delivered", 204)
    assert request.body == BODY
    assert request.headers["webhook-id"] == "run-1"
    assert (request.headers["content-type"], request.headers["x-team"]) == ("application/json", "billing")
    for secret in (newer, SECRET):
        assert Webhook(secret).verify(request.body, request.headers)["type"] == "schedule.triggered"
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(request.body, request.headers)


@pytest.mark.parametrize(
    ("result", "statuses"),
    [("delivered", [200, 202, 299]), ("http_error", [408, 425, 429, 500, 503]), ("rejected", [400, 401, 404, 410])],
)
async def test_the_status_decides_the_result_and_nothing_that_was_answered_is_quoted(sender, listen, result, statuses):
    for status in statuses:
        receipt = await sender.send(delivery((await listen(answer(status, body=BODY))).url))
        assert (receipt.result, receipt.http_status) == (result, status)
        assert "confidential" not in (receipt.error or "")


async def test_retry_after_is_passed_on(sender, listen):
    endpoint = await listen(answer(429, "Retry-After: 120"))
    assert await sender.send(delivery(endpoint.url)) == SendResult(
        "http_error", 429, "the endpoint answered 429 Too Many Requests", 120
    )


@pytest.mark.parametrize(
    ("value", "wait_s"),
    [
        ("0", 0),
        ("Tue, 05 Jan 2027 09:01:30 GMT", 90),
        ("Tue Jan  5 09:01:30 2027", 90),
        ("Tue, 05 Jan 2027 08:00:00 GMT", 0),
        pytest.param("9" * 5000, 86_400, id="huge"),
        ("Tue, 05 Jan 99999999999999999999 09:00:00 GMT", None),
        *[(junk, None) for junk in ("-5", "nan", "soon", "²", " ")],
    ],
)
def test_retry_after_is_seconds_or_a_date_and_at_most_a_day(value, wait_s):
    assert parse_retry_after(value, datetime(2027, 1, 5, 9, tzinfo=UTC)) == wait_s


async def test_a_redirect_is_not_followed(sender, listen):
    elsewhere = await listen(answer())
    receipt = await sender.send(delivery((await listen(answer(307, f"Location: {elsewhere.url}"))).url))
    assert (receipt.result, elsewhere.connections) == ("rejected", 0)
    assert "redirects are not followed" in receipt.error


async def test_a_connection_is_used_again_without_cookies_or_the_environments_proxy(sender, listen, monkeypatch):
    proxy, endpoint = await listen(answer()), await listen(answer(200, "Set-Cookie: session=acme", body=b"ok"))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    monkeypatch.setenv("no_proxy", "")
    for tenant in ("acme", "other"):
        await sender.send(delivery(f"http://localhost:{endpoint.port}/", tenant_id=tenant))
    assert (endpoint.connections, proxy.connections) == (1, 0)
    assert "cookie" not in endpoint.requests[1].headers


async def test_escapes_in_a_url_are_sent_as_they_were_written(sender, listen):
    endpoint = await listen(answer())
    await sender.send(delivery(f"{endpoint.url}/a%2Fb?sp=%2Frun&sig=x%3D%7e#fragment"))
    assert endpoint.requests[0].line == "POST /hook/a%2Fb?sp=%2Frun&sig=x%3D%7e HTTP/1.1"


async def test_a_request_on_a_kept_connection_that_dies_is_not_sent_again(sender, listen):
    async def only_the_first(writer):
        if len(endpoint.requests) == 1:
            writer.write(answer())
        else:
            writer.close()

    endpoint = await listen(only_the_first)
    results = [(await sender.send(delivery(endpoint.url))).result for _ in range(2)]
    assert (results, len(endpoint.requests), endpoint.connections) == (["delivered", "connection_error"], 2, 1)


@pytest.mark.parametrize(
    ("behaviour", "timeout_s", "result", "reason"),
    [
        pytest.param(hang, 0.2, "timeout", "did not answer within 0.2 s", id="hangs"),
        pytest.param(endless(b"HTTP/1.1 100 Wait\r\nX: ", b"x", 0.02), 0.2, "timeout", "within", id="drips no status"),
        pytest.param(endless(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.02), 0.2, "delivered", "", id="drips headers"),
        pytest.param(reset, 30, "connection_error", "closed the connection", id="resets"),
        pytest.param(BODY + b"\r\n\r\n", 30, "connection_error", "not valid HTTP", id="echoes"),
        pytest.param(endless(b"HTTP/1.1 200 OK\r\n", b"X: y\r\n" * 100, 0), 600, "delivered", "", id="floods headers"),
        pytest.param(
            endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 100, 0), 600, "connection_error", "", id="floods no status"
        ),
        pytest.param(endless(HUGE, b"x", 0.02), 600, "delivered", "", id="drips its body"),
        pytest.param(endless(HUGE, b"x" * 65536, 0), 600, "delivered", "", id="answers with gigabytes"),
    ],
)
async def test_a_bad_endpoint_costs_one_bounded_attempt(sender, listen, behaviour, timeout_s, result, reason):
    endpoint = await listen(behaviour)
    receipt = await sender.send(delivery(endpoint.url, timeout_s=timeout_s))
    assert receipt.result == result
    assert reason in (receipt.error or "")
    assert "confidential" not in (receipt.error or "")
    assert endpoint.connections <= 1


async def test_a_closed_port_is_a_connection_error(sender):
    receipt = await sender.send(delivery(f"http://localhost:{free_port()}/"))
    assert receipt == SendResult("connection_error", error="cannot connect to the endpoint: connection refused")


async def test_a_header_value_cannot_inject_a_header_even_if_it_was_never_checked(sender, listen):
    endpoint = await listen(answer())
    receipt = await sender.send(delivery(endpoint.url, headers=(("X-Key", "confidential\r\nX-Evil: 1"),)))
    assert (receipt.result, endpoint.requests) == ("rejected", [])
    assert "confidential" not in receipt.error


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_as_it_is_dialled_unless_allowed(listen, host):
    endpoint, strict = await listen(answer()), HttpSender([])
    attempt = delivery(f"http://{host}:{endpoint.port}/")
    assert (await strict.send(attempt)).result == "refused_address"
    assert "not public" in await strict.verify(attempt, "the-challenge")
    assert endpoint.connections == 0
    await strict.close()


async def test_one_tenants_slow_names_do_not_hold_up_another_tenant(sender, listen, monkeypatch):
    endpoint, released, stuck = await listen(answer()), threading.Event(), []

    def name_server(host, *_arguments, **_options):
        if host.startswith("slow"):
            stuck.append(host)
            released.wait()
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", name_server)
    hosts = [*(f"slow-{number}.test" for number in range(100)), "quick.test"]
    slow = asyncio.gather(*(sender.send(delivery(f"http://{host}:{endpoint.port}/")) for host in hosts))
    try:
        await eventually(lambda: len(stuck) == LOOKUPS_PER_TENANT)
        receipt = await sender.send(delivery(f"http://quick.test:{endpoint.port}/", tenant_id="other"))
        assert (receipt.result, len(stuck)) == ("delivered", LOOKUPS_PER_TENANT)
    finally:
        released.set()
    assert {each.error for each in await slow} == {"the endpoint's host name cannot be resolved", None}


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for localhost, with its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    path = tmp_path / "localhost.pem"
    path.write_bytes(
        signed.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


async def test_https_needs_a_trusted_certificate_for_the_right_name(sender, listen, certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    endpoint = await listen(answer(), tls)

    untrusted = await sender.send(delivery(f"https://localhost:{endpoint.port}/"))
    assert untrusted.result == "tls_error"
    assert "certificate is not trusted: self" in untrusted.error

    await sender.close()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    misnamed = await sender.send(delivery(f"https://127.0.0.1:{endpoint.port}/"))
    assert (misnamed.result, endpoint.requests) == ("tls_error", [])
    assert (await sender.send(delivery(f"https://localhost:{endpoint.port}/"))).result == "delivered"
    odd = await listen(answer(204, body=b"a body"), tls)
    assert await sender.send(delivery(f"https://localhost:{odd.port}/")) == SendResult("delivered", 204)


@pytest.mark.parametrize("form", ["{}", " {}\n", '"{}"', '{{"ok": true, "answer": "{}"}}'])
async def test_verification_accepts_the_proof_as_text_or_json(sender, listen, form):
    endpoint = await listen(answer(200, "X: " + "y" * 9000, *["X: y"] * 130, body=form.format(PROOF).encode()))
    assert await sender.verify(delivery(endpoint.url), "the-challenge") is None
    assert endpoint.requests[0].body == BODY


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        pytest.param(answer(body=b"the-challenge"), "not the hex HMAC", id="echoes"),
        pytest.param(answer(body=b"\xff\x00"), "not the hex HMAC", id="binary"),
        pytest.param(answer(body=f'{{"a": {{"b": "{PROOF}"}}}}'.encode()), "not the hex HMAC", id="nested"),
        pytest.param(
            answer(200, "Content-Encoding: gzip", body=gzip.compress(PROOF.encode())), "not the hex", id="compressed"
        ),
        pytest.param(answer(500, body=PROOF.encode()), "answered 500", id="fails"),
        pytest.param(endless(HUGE, b"x" * 65536, 0), "over 64 KiB", id="floods"),
    ],
)
async def test_verification_says_why_it_failed(sender, listen, behaviour, reason):
    assert reason in await sender.verify(delivery((await listen(behaviour)).url), "the-challenge")


async def test_verification_of_an_endpoint_that_drips_ends_at_the_time_limit(sender, listen):
    endpoint = await listen(endless(HUGE, b"x", 0.02))
    assert "within 0.2 s" in await sender.verify(delivery(endpoint.url, timeout_s=0.2), "the-challenge")
