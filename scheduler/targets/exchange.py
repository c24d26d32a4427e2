"""One POST and its answer, on aiohttp's connections.

aiohttp resolves, dials, speaks TLS, pools and parses. Its `ClientSession` is left out: that layer is for cookies,
redirects, proxies and streamed bodies, none of which a webhook may have, and it doubles the cost of a request.
The layer below it can change between aiohttp's minor releases, so `pyproject.toml` names one.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

_READ_BYTES = 16 * 1024
_NO_TIMEOUT = aiohttp.ClientTimeout()  # the caller has one for the whole exchange
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UNLESS_GIVEN = {"accept": "Accept: */*", "user-agent": "User-Agent: Duecourse"}


class Answer(NamedTuple):
    """It must be closed."""

    status: int
    retry_after: str | None
    body: aiohttp.StreamReader
    connection: Connection

    async def read(self, limit: int) -> bytes | None:
        """None if the body is over the limit."""
        body = bytearray()
        while chunk := await self.body.read(_READ_BYTES):
            body += chunk
            if len(body) > limit:
                return None
        return bytes(body)

    def close(self) -> None:
        """Keeps the connection only if both the request and the answer went through whole."""
        transport = self.connection.transport
        if self.body.is_eof() and transport and not transport.get_write_buffer_size():
            self.connection.release()
        else:
            _abort(self.connection)


class _Endpoint(NamedTuple):
    request: aiohttp.ClientRequest  # never sent: it tells the connector where to go
    lines: tuple[str, ...]


class Poster:
    def __init__(self, connector: aiohttp.BaseConnector) -> None:
        self._connector = connector
        self._endpoint = lru_cache(maxsize=2048)(_endpoint)

    async def post(self, url: str, headers: Sequence[tuple[str, str]], body: bytes) -> Answer:
        """Returns with the head of the answer. Raises ValueError if the URL or a header cannot be sent."""
        endpoint = self._endpoint(url)
        message = _head(endpoint, headers, len(body)) + body
        while True:
            connection = await self._connector.connect(endpoint.request, [], _NO_TIMEOUT)
            try:
                if answer := await _exchange(connection, message):
                    return answer
            except BaseException:
                _abort(connection)
                raise
            _abort(connection)

    async def close(self) -> None:
        await self._connector.close()


async def _exchange(connection: Connection, message: bytes) -> Answer | None:
    """None, with nothing sent, if a kept connection has received something that no request asked for."""
    protocol, transport = connection.protocol, connection.transport
    if protocol is None or transport is None or transport.is_closing():
        raise aiohttp.ServerDisconnectedError
    if len(protocol):
        return None
    protocol.set_response_params(read_until_eof=True, auto_decompress=False, read_bufsize=_READ_BYTES)
    transport.write(message)
    while True:
        head, body = await protocol.read()
        if not 100 <= head.code < 200 or head.code == 101:
            return Answer(head.code, head.headers.get("Retry-After"), body, connection)


def _abort(connection: Connection) -> None:
    """Closing alone would wait for an endpoint that does not read to take the rest of the request."""
    if connection.transport:
        connection.transport.abort()
    connection.close()


def _head(endpoint: _Endpoint, headers: Sequence[tuple[str, str]], length: int) -> bytes:
    lines, defaults = [*endpoint.lines, f"Content-Length: {length}"], dict(_UNLESS_GIVEN)
    for name, value in headers:
        lines.append(f"{name}: {value}")
        defaults.pop(name.lower(), None)
    if _CONTROL_CHARACTER.search("".join(lines)):
        raise ValueError("a request's head cannot hold a control character")
    return "\r\n".join([*lines, *defaults.values(), "\r\n"]).encode()


def _endpoint(url: str) -> _Endpoint:
    parsed = _parsed(url)
    if parsed.scheme not in ("http", "https"):
        raise ValueError("the URL is not for HTTP")
    request = aiohttp.ClientRequest("POST", parsed)
    first = (f"POST {parsed.raw_path_qs} HTTP/1.1", f"Host: {request.headers['Host']}")
    return _Endpoint(request, (*first, "Content-Type: application/json", "Accept-Encoding: identity"))


def _parsed(endpoint: str) -> URL:
    """Escapes in the path and query stay as the tenant wrote them, since a signed URL depends on them."""
    normal = URL(endpoint)
    if not endpoint.isascii():
        return normal
    written = URL(endpoint, encoded=True)
    return URL.build(
        scheme=normal.scheme,
        authority=normal.raw_authority,
        path=written.raw_path,
        query_string=written.raw_query_string,
        encoded=True,
    )
