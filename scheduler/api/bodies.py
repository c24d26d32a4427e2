"""Reading request bodies and sending responses within a budget of memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from scheduler.api.cpu_debts import CpuDebts
from scheduler.api.fair_semaphore import FairSemaphore
from scheduler.api.metering import RequestMeter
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
SMALL_RESPONSE_BYTES = 32 * 1024
UNBUFFERED_RESPONSE_WITHIN_S = 2
# What a parsed body takes, with its models and drafts: for each byte of its text, and for each JSON value.
_PARSED_PER_BYTE, _PARSED_PER_VALUE = 4, 300
_CHUNK_BYTES = 2**16


class MemoryBudget:
    def __init__(self, debts: CpuDebts) -> None:
        self.buffers = FairSemaphore(BUFFER_BYTES, debts.debt_s)
        self.parsed = FairSemaphore(PARSED_BYTES, debts.debt_s)


class BufferReservation:
    """The bytes that one request has reserved, until the end of a `with`."""

    def __init__(self, memory: MemoryBudget, meter: RequestMeter) -> None:
        self._buffers = memory.buffers
        self._meter = meter
        self._size = 0

    def __enter__(self) -> "BufferReservation":
        return self

    def __exit__(self, *_: object) -> None:
        if self._size:
            self._buffers.release(self._meter.account, self._size)
            BUFFERED_BYTES.dec(self._size)

    def try_grow(self, size: int) -> bool:
        if (more := size - self._size) > 0:
            if not self._buffers.try_acquire(self._meter.account, more):
                return False
            self._size = size
            BUFFERED_BYTES.inc(more)
        return True

    def grow(self, size: int) -> None:
        """Reserve `size` bytes, or refuse at once: a request that waited would keep its socket's buffers full."""
        if not self.try_grow(size):
            raise self._refusal()

    def _refusal(self) -> DuecourseError:
        if self._buffers.used_by(self._meter.account) > self._size:
            self._meter.report_limited("too_many_bytes")
            detail = "the tenant's requests and answers in progress fill its share of memory; send fewer at a time"
            return TooManyRequests(detail, cause="too_many_bytes")
        self._meter.report_limited("overloaded")
        return Unavailable("the API has no memory free for a body this large; try again", cause="overloaded")


async def read_body(request: web.Request, limit: int, buffer: BufferReservation) -> bytes:
    """Read the body. Memory is reserved first for a declared length, and otherwise as the body grows."""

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
async def reserve_parsing_memory(memory: MemoryBudget, meter: RequestMeter, raw: bytes) -> AsyncIterator[None]:
    """Wait until there is memory for the parsed body, which can take many times its size."""
    if len(raw) <= SMALL_BODY_BYTES:
        yield
        return
    await asyncio.sleep(0)  # Bodies that arrive together are parsed one after another.
    values = sum(raw.count(mark) for mark in b",[{")
    # Only one of the very largest fits at a time, and it leaves room for small ones.
    size = min(len(raw) * _PARSED_PER_BYTE + values * _PARSED_PER_VALUE, PARSED_BYTES * 2 // 5)
    await memory.parsed.acquire(meter.account, size)
    try:
        yield
    finally:
        memory.parsed.release(meter.account, size)


async def send_response(
    request: web.Request, response: web.Response, buffer: BufferReservation, *, may_refuse: bool
) -> None:
    """Send a large response while its bytes are set aside, and drop a caller that does not read it in time.

    The response to a write cannot be refused any more, so without room it gets only a short time.
    """
    size = response.content_length or 0
    if size <= SMALL_RESPONSE_BYTES:
        return
    if may_refuse:
        buffer.grow(size)
    try:
        async with asyncio.timeout(BODY_WITHIN_S if buffer.try_grow(size) else UNBUFFERED_RESPONSE_WITHIN_S):
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
    except TimeoutError:
        if request.transport:
            request.transport.abort()
    response.body = None  # aiohttp keeps a connection's last response until its next request.


@web.middleware
async def drop_unread_compressed(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Close the connection after refusing a compressed body. aiohttp would unpack what remains, without a pause."""
    response = await handler(request)
    if "Content-Encoding" in request.headers and not request.content.is_eof():
        response.force_close()
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof()
        request.protocol.force_close()
    return response
