"""Admitting the bodies of requests and answers by the memory that they take."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from scheduler.api.capacity import Capacity
from scheduler.api.costs import Costs
from scheduler.api.metering import Meter
from scheduler.api.metrics import BUFFERED_BYTES
from scheduler.api.problems import TooLarge, TooManyRequests, TooSlow
from scheduler.recurrence.effort import checkpoint
from schemas.errors import DuecourseError, Unavailable
from schemas.json_text import MalformedJson

BODY_WITHIN_S = 60
BUFFER_BYTES = 40 * 2**20
PARSED_BYTES = 80 * 2**20
# These are always admitted, so that a pause or a heartbeat gets through whatever else is going on.
SMALL_BODY_BYTES = 2048
SMALL_ANSWER_BYTES = 32 * 1024
UNBUFFERED_ANSWER_WITHIN_S = 2
# What a parsed body takes, with its models and drafts: for each byte of its text, and for each JSON value.
_PARSED_PER_BYTE, _PARSED_PER_VALUE = 4, 300
_CHUNK_BYTES = 2**16


class Memory:
    def __init__(self, costs: Costs) -> None:
        self.buffers = Capacity(BUFFER_BYTES, costs.debt_s)
        self.parsed = Capacity(PARSED_BYTES, costs.debt_s)


class Buffer:
    """The bytes that one request has set aside, until the end of a `with`."""

    def __init__(self, memory: Memory, meter: Meter) -> None:
        self._buffers = memory.buffers
        self._meter = meter
        self._size = 0

    def __enter__(self) -> "Buffer":
        return self

    def __exit__(self, *_: object) -> None:
        if self._size:
            self._buffers.give_back(self._meter.account, self._size)
            BUFFERED_BYTES.dec(self._size)

    def try_grow(self, size: int) -> bool:
        if (more := size - self._size) > 0:
            if not self._buffers.try_take(self._meter.account, more):
                return False
            self._size = size
            BUFFERED_BYTES.inc(more)
        return True

    def grow(self, size: int) -> None:
        """Refuse at once if there is no room, because a request that waited would hold its socket's buffers."""
        if not self.try_grow(size):
            raise self._refusal()

    def _refusal(self) -> DuecourseError:
        if self._buffers.held_by(self._meter.account) > self._size:
            self._meter.report_limited("too_many_bytes")
            detail = "the tenant's requests and answers in progress fill its share of memory; send fewer at a time"
            return TooManyRequests(detail, cause="too_many_bytes")
        self._meter.report_limited("overloaded")
        return Unavailable("the API has no memory free for a body this large; try again", cause="overloaded")


async def read_body(request: web.Request, limit: int, buffer: Buffer) -> bytes:
    """A declared length is admitted before anything is read. A chunked or compressed body is admitted as it grows."""

    def admit(size: int) -> None:
        if size > limit:
            raise TooLarge(f"body: is larger than this route's limit of {limit // 2**20} MiB")
        if size > SMALL_BODY_BYTES:
            buffer.grow(size)

    admit(request.content_length or 0)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_WITHIN_S):
            while chunk := await request.content.read(_CHUNK_BYTES):
                admit(len(body) + len(chunk))
                body += chunk
                checkpoint()
        return bytes(body)
    except TimeoutError:
        raise TooSlow(f"body: did not arrive within {BODY_WITHIN_S} seconds") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise MalformedJson("is cut short, or does not match its Content-Encoding") from None
    finally:
        body.clear()  # An error's traceback may outlive the request.


@asynccontextmanager
async def room_to_parse(memory: Memory, meter: Meter, raw: bytes) -> AsyncIterator[None]:
    """Wait until there is memory for the parsed body, which can take many times its size."""
    if len(raw) <= SMALL_BODY_BYTES:
        yield
        return
    await asyncio.sleep(0)  # Bodies that arrive together take turns.
    values = sum(raw.count(mark) for mark in b",[{")
    # Only one of the very largest fits at a time, and it leaves room for small ones.
    size = min(len(raw) * _PARSED_PER_BYTE + values * _PARSED_PER_VALUE, PARSED_BYTES * 2 // 5)
    await memory.parsed.take(meter.account, size)
    try:
        yield
    finally:
        memory.parsed.give_back(meter.account, size)


async def send_answer(request: web.Request, response: web.Response, buffer: Buffer, *, may_refuse: bool) -> None:
    """Send a large answer while its bytes are set aside, and drop a caller that does not read it in time.

    The answer to a write cannot be refused any more, so without room it gets only a short time.
    """
    size = response.content_length or 0
    if size <= SMALL_ANSWER_BYTES:
        return
    if may_refuse:
        buffer.grow(size)
    try:
        async with asyncio.timeout(BODY_WITHIN_S if buffer.try_grow(size) else UNBUFFERED_ANSWER_WITHIN_S):
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
    except TimeoutError:
        if request.transport:
            request.transport.abort()
    response.body = None  # aiohttp keeps a connection's last answer until its next request.


@web.middleware
async def drop_unread_compressed(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Close the connection after refusing a compressed body. aiohttp would unpack all the rest, without a pause."""
    response = await handler(request)
    if "Content-Encoding" in request.headers and not request.content.is_eof():
        response.force_close()
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof()
        request.protocol.force_close()
    return response
