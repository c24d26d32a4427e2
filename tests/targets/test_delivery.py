"""A schedule's path, headers and key: what is refused, and what reaches the wire."""

import asyncio
import base64
import hmac
import posixpath
import random
from urllib.parse import unquote

import pytest
from yarl import URL

from scheduler.targets.delivery import Delivery
from scheduler.targets.paths import append_path, check_path
from scheduler.targets.registry import KINDS
from schemas.errors import InvalidInput
from tests.support.kafka import java_partition
from tests.targets.deliveries import BODY, SECRET, delivery
from tests.targets.test_http import answer, reset
from tests.targets.test_queue import queue_sender

BASE = "https://api.example/v1/customers"


@pytest.mark.parametrize(
    ("base", "path", "sent"),
    [
        ("/v1", "/7", "/v1/7"),
        ("/v1/", "/7", "/v1/7"),
        ("/v1", "7/", "/v1/7/"),
        ("/v1", "/", "/v1/"),
        ("", "/7", "/7"),
        ("/v1", "?x=1", "/v1?x=1"),
        ("/v1?sig=a%2Fb", "/7?x=1&x=2&to=https://a/../b", "/v1/7?sig=a%2Fb&x=1&x=2&to=https://a/../b"),
        ("/v1?filter[a]=1", "?filter[b]=2", "/v1?filter[a]=1&filter[b]=2"),
        ("/v1", "/ann@example.com/a:b/.well-known/v1..2", "/v1/ann@example.com/a:b/.well-known/v1..2"),
        ("/v1", "/group%2Fproject/100%25/a%20b/Zürich", "/v1/group%2Fproject/100%25/a%20b/Z%C3%BCrich"),
    ],
)
async def test_a_path_is_appended_as_it_is_written(sender, listen, base, path, sent):
    endpoint = await listen(answer())
    url = f"http://127.0.0.1:{endpoint.port}{base}"
    check_path(path, url)
    await sender.send(delivery(url, delivery=Delivery(path)))
    assert [request.line for request in endpoint.requests] == [f"POST {sent} HTTP/1.1"]


def test_a_path_that_some_server_could_read_as_leaving_the_targets_is_refused():
    written = r"""
        .. /.. /../x /a/../../x /. /./x /... /%2e%2e/x /.%2E/x /%252e%252e/x /%25252e%25252e/ /..%2fx /a%2f..%2f..%2fx
        /%2525252525252e /..;/x /..%3b/x /..%3fx /..%23 /..%20/x /a;b \x /a\..\x /..%5cx /%255c //evil.example /a//b
        /%2fevil.example https://evil.example @evil.example :80/x .evil.example /a#b /%00 /a%0d%0aX:1 /%c0%ae%c0%ae/x
        /%u002e%u002e/x /%25u002e /%zz /100% /%ef%bc%8e%ef%bc%8e/x ?a=1;key=2 ?_method=DELETE ?x=1&%5Fmethod=PUT
        ?key=2 /7?x=1&KEY=2 ?k%65y=2 ?key[]=2 ?key ?api.id=2 ?filter=2
    """
    for path in [*written.split(), "/a b", "/a\n", "/a\r\nX: 1", "/a\t", "/\x7f", "/\uff0e\uff0e/x", "/\u2025/x"]:
        with pytest.raises(InvalidInput, match=r"^delivery\.path: "):
            check_path(path, f"{BASE}?key=1&api_id=1&filter[a]=1")


def test_no_accepted_path_leaves_the_targets_however_often_it_is_decoded():
    pieces = ["/", "/", ".", "..", "%2e", "%2f", "%25", "2e", "2f", "%5c", "%3b", "a", "@", "?", "%3f", ":"]
    chance, accepted = random.Random(16), 0
    for _ in range(20_000):
        path = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        try:
            check_path(path, BASE)
        except InvalidInput:
            continue
        accepted += 1
        url = append_path(URL(BASE), path)
        assert url.origin() == URL(BASE).origin()
        reading = url.raw_path
        for _ in range(5):
            assert f"{posixpath.normpath(reading)}/".startswith("/v1/customers/"), path
            reading = unquote(reading).replace("\\", "/")
    assert accepted > 1000


@pytest.mark.parametrize(
    "name",
    [
        *("Host", "content-length", "Content-Type", "Transfer_Encoding", "Connection", "Proxy-Authorization"),
        *("WEBHOOK-ID", "webhook_signature", "Webhook-Report-Token", "User-Agent", "X-API-KEY", "x_api_key"),
        *("X-HTTP-Method-Override", "X-HTTP-Method", "x-method-override", "X-Original-URL", "X-Forwarded-Host"),
    ],
)
def test_a_schedules_header_cannot_be_the_targets_or_ours_or_redirect_the_call(name):
    with pytest.raises(InvalidInput, match=rf"^delivery\.headers\.{name}: "):
        KINDS["http"].check_delivery(Delivery(headers=((name, b"1"),)), BASE, ["X-Api-Key"])


async def test_a_header_or_parameter_that_the_target_gained_later_wins(sender, listen):
    endpoint = await listen(answer())
    own = Delivery("/7?Key=theirs&x=1", (("x_api_key", b"theirs"), ("X-API-KEY", b"theirs"), ("X-Trace", b"t")))
    await sender.send(delivery(f"{endpoint.url}?key=ours", headers=(("X-Api-Key", "ours"),), delivery=own))
    (request,) = endpoint.requests
    assert request.line == "POST /hook/7?key=ours&x=1 HTTP/1.1"
    assert {name: value for name, value in request.headers.items() if name[0] == "x"} == {
        "x-api-key": "ours",
        "x-trace": "t",
    }


@pytest.mark.parametrize(("method", "body"), [("PUT", b"\x00\xff"), ("GET", None), ("DELETE", None), ("POST", None)])
async def test_the_signature_covers_the_bytes_that_are_sent(sender, listen, method, body):
    endpoint, content_type = await listen(answer()), body and "image/png"
    await sender.send(delivery(endpoint.url, method=method, body=body, content_type=content_type))
    (request,) = endpoint.requests
    assert (request.line.split()[0], request.body) == (method, body or b"")
    assert request.headers.get("content-type") == content_type
    signed = f"run-1.{request.headers['webhook-timestamp']}.".encode() + request.body
    digest = hmac.digest(base64.b64decode(SECRET.removeprefix("whsec_")), signed, "sha256")
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
async def test_one_attempt_is_one_request_even_with_a_method_that_clients_repeat(sender, listen, method):
    endpoint = await listen(reset)
    receipt = await sender.send(delivery(endpoint.url, method=method))
    assert (receipt.result, len(endpoint.requests)) == ("connection_error", 1)


async def test_a_record_keeps_its_bytes_and_lands_where_java_would_put_it(kafka_servers, topics, read_topic):
    chance = random.Random(16)
    headers = (("trace", b"\x00\xff"), ("trace", b""), ("ünset", None), ("type", b"order"))
    values = {b"": b"", b"gone": None} | {chance.randbytes(size): chance.randbytes(9) for size in range(1, 40)}
    async with queue_sender(kafka_servers) as sender:
        requests = (
            delivery(topics.platform, body=value, is_envelope=False, delivery=Delivery(None, headers, key))
            for key, value in values.items()
        )
        await asyncio.gather(*map(sender.send, requests))
    records = read_topic(topics.platform).read_to_end()
    assert {record.key: record.value for record in records} == values
    for record in records:
        assert record.header_list == [*headers, ("duecourse-run-id", b"run-1"), ("duecourse-tenant-id", b"acme")]
        assert record.partition == java_partition(record.key)


async def test_without_a_key_a_bare_payload_has_none_and_an_envelope_has_its_tenant(kafka_servers, topics, read_topic):
    async with queue_sender(kafka_servers) as sender:
        await sender.send(delivery(topics.platform))
        await sender.send(delivery(topics.platform, body=b"bare", is_envelope=False))
    records = read_topic(topics.platform).read_to_end()
    assert {record.value: record.key for record in records} == {BODY: b"acme", b"bare": None}
