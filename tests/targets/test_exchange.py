"""What a request looks like on the wire, and when its connection is kept."""

import asyncio
import socket

import pytest

from scheduler.targets.delivery import Receipt
from tests.support.waiting import eventually
from tests.targets.deliveries import BODY, delivery

OK = b"HTTP/1.1 204 No Content\r\n\r\n"


async def test_a_request_has_these_headers_and_a_tenant_may_replace_the_defaults(sender, listen):
    endpoint = await listen(OK)
    await sender.send(delivery(endpoint.url))
    await sender.send(delivery(endpoint.url, headers=(("user-AGENT", "billing/2"), ("Accept", "text/plain"))))
    plain, custom = (
        {name: value for name, value in request.headers.items() if not name.startswith("webhook-")}
        for request in endpoint.requests
    )
    assert plain == {
        "host": f"127.0.0.1:{endpoint.port}",
        "content-type": "application/json",
        "content-length": str(len(BODY)),
        "accept": "*/*",
        "accept-encoding": "identity",
        "user-agent": "Duecourse",
    }
    assert custom == plain | {"user-agent": "billing/2", "accept": "text/plain"}


@pytest.mark.parametrize(
    ("written", "sent"), [("", "/"), ("?a=1", "/?a=1"), ("/größe?für=ü", "/gr%C3%B6%C3%9Fe?f%C3%BCr=%C3%BC")]
)
async def test_the_request_line_has_the_path_in_ascii(sender, listen, written, sent):
    endpoint = await listen(OK)
    await sender.send(delivery(f"http://127.0.0.1:{endpoint.port}{written}"))
    assert endpoint.requests[0].line == f"POST {sent} HTTP/1.1"


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        pytest.param(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + OK, 1, id="interim answers"),
        pytest.param(b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n" + b"x" * 60_000, 1, id="a large body"),
        pytest.param(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", 1, id="chunks"),
        pytest.param(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n", 3, id="asks to close"),
        pytest.param(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", 3, id="HTTP/1.0"),
        pytest.param(OK + b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", 3, id="two answers"),
    ],
)
async def test_a_connection_is_kept_only_when_it_is_clean(sender, listen, answer, connections):
    endpoint = await listen(answer)
    results = [(await sender.send(delivery(endpoint.url))).result for _ in range(3)]
    assert (results, len(endpoint.requests), endpoint.connections) == (["delivered"] * 3, 3, connections)


async def test_what_an_idle_connection_receives_is_not_taken_for_the_next_answer(sender, listen):
    writers = []

    async def keep_the_writer(writer):
        writers.append(writer)
        writer.write(OK)

    endpoint, other = await listen(keep_the_writer), await listen(OK)
    await sender.send(delivery(endpoint.url))
    writers[0].write(b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
    await sender.send(delivery(other.url))  # meanwhile the loop reads that too
    assert await sender.send(delivery(endpoint.url)) == Receipt("delivered", 204)
    assert (len(endpoint.requests), endpoint.connections) == (2, 2)


async def test_an_endpoint_that_does_not_read_keeps_no_socket_of_ours_after_the_time_limit(sender, monkeypatch):
    dialled = []

    def small_socket(_allowed, target):
        dialled.append(socket.socket(*target[:3]))
        dialled[-1].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        return dialled[-1]

    monkeypatch.setattr("scheduler.targets.http.guarded_socket", small_socket)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        receipt = await sender.send(delivery(url, body=b"x" * 2**23, timeout_s=0.2))
        assert receipt.result == "timeout"
        await eventually(lambda: dialled[0].fileno() == -1)


async def test_a_cancelled_attempt_closes_its_connection(sender, listen):
    writers = []

    async def say_nothing(writer):
        writers.append(writer)

    sending = asyncio.create_task(sender.send(delivery((await listen(say_nothing)).url)))
    await eventually(lambda: writers)
    sending.cancel()
    await eventually(writers[0].is_closing)
    assert sending.cancelled()
