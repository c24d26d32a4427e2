"""aiohttp's connection pool, with a watch on what each connection receives.

A 2xx is a delivery, whatever follows the status. But aiohttp gives a status only when it can parse all the bytes that
arrived with it, so a bad header line or a body on a 204 would hide one. An asyncio protocol therefore sits between each
transport and aiohttp, and keeps the first bytes of the answer. It also closes a connection that speaks unasked.
"""

import asyncio
import re
from contextvars import ContextVar
from typing import Any, cast

import aiohttp
from aiohttp.connector import Connection

MAX_HEAD_BYTES = 128 * 1024
_KEPT_BYTES = 16 * 1024
_INTERIM_ANSWER = rb"HTTP/\d\.\d +1\d\d.*?\n\r?\n"
_FINAL_STATUS = re.compile(rb"(?:\s*%b)*+\s*HTTP/\d\.\d +([2-5]\d\d)\s" % _INTERIM_ANSWER, re.DOTALL)


class HttpExchange:
    """One request and its response. Create it in the task that sends the request, and close it afterwards."""

    def __init__(self) -> None:
        self.received = 0
        self.answer: aiohttp.ClientResponse | None = None  # once aiohttp has parsed its head
        self.complete = False  # the answer was read to its end
        self.first_bytes = b""
        self.body = bytearray()  # as much as has been read
        self.watch: _ResponseWatcher | None = None
        _exchange.set(self)

    @property
    def status(self) -> int | None:
        """The answer's status, however malformed what follows it is."""
        if self.answer is not None:
            return self.answer.status
        found = _FINAL_STATUS.match(self.first_bytes)
        return int(found[1]) if found else None

    def close(self) -> None:
        """Leave the connection in the pool only if the request and its answer both went through whole."""
        watch = self.watch
        if watch and watch.exchange is self:
            watch.exchange = None
            # Closing alone would wait for an endpoint that does not read to take the rest of the request.
            if not self.complete or watch.transport.is_closing() or watch.transport.get_write_buffer_size():
                watch.transport.abort()


_exchange: ContextVar[HttpExchange] = ContextVar("exchange")


class WatchingConnector(aiohttp.TCPConnector):
    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        if _exchange.get().watch:  # aiohttp would send a GET, PUT or DELETE again, unseen by the attempt's record.
            raise aiohttp.ServerDisconnectedError
        connection = await super().connect(*arguments, **options)
        if transport := connection.transport:
            protocol = transport.get_protocol()
            watch = protocol if isinstance(protocol, _ResponseWatcher) else _ResponseWatcher(transport)
            watch.exchange = _exchange.get()
            watch.exchange.watch = watch
        return connection


class _ResponseWatcher(asyncio.Protocol):
    """A protocol that passes a transport's events on to aiohttp, and shows its bytes to the current exchange."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.exchange: HttpExchange | None = None
        self._client = cast(asyncio.Protocol, transport.get_protocol())
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        exchange = self.exchange
        if exchange is None or (exchange.received > MAX_HEAD_BYTES and exchange.answer is None):
            self.transport.abort()
            return
        exchange.first_bytes += data[: _KEPT_BYTES - len(exchange.first_bytes)]
        exchange.received += len(data)
        self._client.data_received(data)

    def eof_received(self) -> bool | None:
        return self._client.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._client.connection_lost(exc)

    def pause_writing(self) -> None:
        self._client.pause_writing()

    def resume_writing(self) -> None:
        self._client.resume_writing()
