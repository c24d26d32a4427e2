"""What a request looks like on the wire, and when its connection is kept."""

import asyncio
import socket

import pytest

from scheduler.targets.sender import SendResult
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
    ("written", "sent"),
    [
        ("", "/"),
        ("?a=1", "/?a=1"),
        ("/größe?für=ü", "/gr%C3%B6%C3%9Fe?f%C3%BCr=%C3%BC"),
        ("/ü/../%7e%2f?sig=a%2Fb%3D%7e+ü#ü", "/%C3%BC/../%7e%2f?sig=a%2Fb%3D%7e+%C3%BC"),
    ],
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


ODD_ENDINGS = {
    "a 9 KB header": b"X: " + b"y" * 9000 + b"\r\nContent-Length: 0\r\n\r\n",
    "a 1 MB header": b"X: " + b"y" * 2**20 + b"\r\nContent-Length: 0\r\n\r\n",
    "130 headers": b"X: y\r\n" * 130 + b"Content-Length: 0\r\n\r\n",
    "a body": b"Content-Length: 2\r\n\r\nok",
    "more than its length": b"Content-Length: 1\r\n\r\nokay",
    "a short body": b"Content-Length: 9\r\n\r\nok",
    "no length": b"\r\nok",
    "a bad length": b"Content-Length: two\r\n\r\nok",
    "two lengths": b"Content-Length: 2\r\nContent-Length: 3\r\n\r\nok",
    "bad chunks": b"Transfer-Encoding: chunked\r\n\r\nzz\r\nok",
    "chunks and a length": b"Transfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\nok",
    "bad header lines": b"no colon\r\nX Y: \x00\r\n\r\n",
    "a false encoding": b"Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nok",
    "half a head": b"Content-Le",
}


@pytest.mark.parametrize("ending", ODD_ENDINGS)
async def test_the_status_decides_whatever_follows_it(sender, listen, ending):
    for start, result, status in [
        (b"HTTP/1.1 200 OK\r\n", "delivered", 200),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204\r\n", "delivered", 204),
        (b"HTTP/1.1 103 Early Hints\r\nX: HTTP/1.1 200 OK\r\n\r\nHTTP/1.1 503 Busy\r\n", "http_error", 503),
        (b"HTTP/1.0 410 Gone\n", "rejected", 410),
    ]:

        async def answer_and_close(writer, start=start):
            writer.write(start + ODD_ENDINGS[ending])
            writer.write_eof()

        endpoint = await listen(answer_and_close)
        receipt = await sender.send(delivery(endpoint.url))
        assert (receipt.result, receipt.http_status, len(endpoint.requests)) == (result, status, 1)


async def test_a_kept_connections_earlier_status_does_not_count_for_a_later_request(sender, listen):
    answers = [OK, b"not HTTP\r\n\r\n"]

    async def in_turn(writer):
        writer.write(answers.pop(0))

    endpoint = await listen(in_turn)
    results = [(await sender.send(delivery(endpoint.url))).result for _ in range(2)]
    assert (results, endpoint.connections) == (["delivered", "connection_error"], 1)


async def test_what_an_idle_connection_receives_is_not_taken_for_the_next_answer(sender, listen):
    writers = []

    async def keep_the_writer(writer):
        writers.append(writer)
        writer.write(OK)

    endpoint, other = await listen(keep_the_writer), await listen(OK)
    await sender.send(delivery(endpoint.url))
    writers[0].write(b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
    await sender.send(delivery(other.url))  # meanwhile the loop reads that too
    assert await sender.send(delivery(endpoint.url)) == SendResult("delivered", 204)
    assert (len(endpoint.requests), endpoint.connections) == (2, 2)


async def test_an_endpoint_that_does_not_read_keeps_no_socket_of_ours_after_the_time_limit(sender, monkeypatch):
    dialled = []

    def small_socket(_allowed, target):
        dialled.append(socket.socket(*target[:3]))
        dialled[-1].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        return dialled[-1]

    monkeypatch.setattr("scheduler.targets.http_sender.guarded_socket", small_socket)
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
