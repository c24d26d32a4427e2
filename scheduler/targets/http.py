"""Signed webhooks.

One attempt is one request: the client never repeats a POST, even when a kept connection turns out to be dead.
The status decides the result. A body is read only so that its connection can be used again, and only briefly.
"""

import asyncio
import contextlib
import hmac
import ssl
import string
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from urllib.parse import quote

import aiohttp
from yarl import URL

from scheduler.targets.connections import MAX_HEAD_BYTES, Exchange, WatchingConnector
from scheduler.targets.delivery import Delivery, Receipt
from scheduler.targets.egress import Network
from scheduler.targets.resolver import FairResolver, dialling_for, guarded_socket
from scheduler.targets.responses import judge_failure, judge_status, offered_answers
from scheduler.targets.signing import challenge_answer, signed_headers

MAX_RESPONSE_BYTES = 64 * 1024
_MAX_HEADERS = 2048
_READ_BYTES = 16 * 1024
_BODY_GRACE_S = 0.5
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "Duecourse"}
# Under the 5 s after which common servers close an idle connection, so that we rarely write to a closing one.
_KEEP_IDLE_S = 4


class HttpSender:
    def __init__(self, egress_allow: Sequence[Network]) -> None:
        self._allowed = tuple(egress_allow)
        self._session: aiohttp.ClientSession | None = None

    async def send(self, delivery: Delivery) -> Receipt:
        loop = asyncio.get_running_loop()
        with contextlib.closing(Exchange()) as exchange:
            try:
                async with asyncio.timeout(delivery.timeout_s) as limit, await self._post(delivery, exchange) as answer:
                    if not answer.content.is_eof():
                        limit.reschedule(min(limit.when() or 0, loop.time() + _BODY_GRACE_S))
                    await _read_body(answer, exchange)
            except Exception as error:
                if exchange.status is None:
                    return judge_failure(error, delivery.timeout_s)
            return _judge(exchange)

    async def verify(self, delivery: Delivery, challenge: str) -> str | None:
        """Posts the delivery. None if the endpoint answers the challenge, else why not."""
        with contextlib.closing(Exchange()) as exchange:
            try:
                async with asyncio.timeout(delivery.timeout_s), await self._post(delivery, exchange) as answer:
                    if (reason := _judge(exchange).error) is not None:
                        return reason
                    body = await _read_body(answer, exchange)
            except Exception as error:
                return judge_failure(error, delivery.timeout_s).error
        if body is None:
            return f"the endpoint's answer is over {MAX_RESPONSE_BYTES // 1024} KiB"
        right = [challenge_answer(secret, challenge).encode() for secret in delivery.secrets]
        if any(hmac.compare_digest(offer.encode(), proof) for offer in offered_answers(body) for proof in right):
            return None
        return "the endpoint's answer is not the hex HMAC-SHA256 of data.challenge, keyed by the secret's text"

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _post(self, delivery: Delivery, exchange: Exchange) -> aiohttp.ClientResponse:
        """Send the request, and return with the head of its answer."""
        if self._session is None:
            self._session = self._new_session()
        dialling_for.set(delivery.tenant_id)
        headers = signed_headers(delivery.message_id, delivery.sent_at, delivery.body, delivery.secrets)
        headers += delivery.headers
        url = _as_written(delivery.endpoint)
        answer = await self._session.post(url, data=delivery.body, headers=headers, allow_redirects=False)
        if not exchange.received:  # it is a second answer to the connection's last request
            answer.close()
            raise aiohttp.ServerDisconnectedError
        exchange.answer = answer
        return answer

    def _new_session(self) -> aiohttp.ClientSession:
        connector = WatchingConnector(
            limit=0,  # the worker shares out the slots
            keepalive_timeout=_KEEP_IDLE_S,
            resolver=FairResolver(self._allowed),
            use_dns_cache=False,
            socket_factory=partial(guarded_socket, self._allowed),
            ssl=ssl.create_default_context(),
        )
        return aiohttp.ClientSession(
            connector=connector,
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # each delivery has its own
            auto_decompress=False,
            read_bufsize=_READ_BYTES,
            max_line_size=MAX_HEAD_BYTES,
            max_field_size=MAX_HEAD_BYTES,
            max_headers=_MAX_HEADERS,
        )


async def _read_body(answer: aiohttp.ClientResponse, exchange: Exchange) -> bytes | None:
    """Return the body, or None if it is over the limit."""
    body = bytearray()
    while chunk := await answer.content.read(_READ_BYTES):
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            return None
    exchange.complete = True
    return bytes(body)


def _judge(exchange: Exchange) -> Receipt:
    retry_after = exchange.answer.headers.get("Retry-After") if exchange.answer else None
    return judge_status(exchange.status or 0, retry_after, datetime.now(UTC))


@lru_cache(maxsize=2048)
def _as_written(url: str) -> URL:
    """Escape only what is not ASCII in the path and query. A signed URL depends on the escapes that it came with."""
    normal, written = URL(url), URL(url, encoded=True)
    return URL.build(
        scheme=normal.scheme,
        authority=normal.raw_authority,
        path=quote(written.raw_path, safe=string.punctuation),
        query_string=quote(written.raw_query_string, safe=string.punctuation),
        encoded=True,
    )
