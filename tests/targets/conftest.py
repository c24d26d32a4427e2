import asyncio
import re
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from ipaddress import ip_network

import pytest

from scheduler.targets.http_sender import HttpSender


@dataclass
class Request:
    line: str
    headers: dict
    body: bytes


@dataclass
class Endpoint:
    port: int = 0
    connections: int = 0
    requests: list = field(default_factory=list)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/hook"


async def read_request(reader):
    line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value for name, value in (re.split(": ?", each, maxsplit=1) for each in lines)}
    return Request(line, headers, await reader.readexactly(int(headers.get("content-length", 0))))


@pytest.fixture
async def listen():
    """`await listen(answer)` gives a loopback endpoint. `answer` is raw bytes, or an async function of the writer."""
    async with AsyncExitStack() as cleanup:

        async def start(answer, tls=None):
            endpoint = Endpoint()

            async def serve(reader, writer):
                endpoint.connections += 1
                cleanup.callback(asyncio.current_task().cancel)
                with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
                    while True:
                        endpoint.requests.append(await read_request(reader))
                        if callable(answer):
                            await answer(writer)
                        else:
                            writer.write(answer)
                writer.transport.abort()

            server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
            cleanup.callback(server.close)
            endpoint.port = server.sockets[0].getsockname()[1]
            return endpoint

        yield start


@pytest.fixture
async def sender():
    sender = HttpSender([ip_network("127.0.0.1/32")])
    yield sender
    await sender.close()
