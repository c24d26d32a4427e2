"""Sending signed webhooks.

One attempt is one request: the client never repeats one, even when a kept connection turns out to be dead.
The status decides the result. A body is read only so that its connection can be used again, and only briefly.
"""

import asyncio
import contextlib
import hmac
import ssl
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial

import aiohttp
from yarl import URL

from scheduler.targets.connections import MAX_HEAD_BYTES, HttpExchange, WatchingConnector
from scheduler.targets.egress import Network, refused_addresses
from scheduler.targets.http import with_delivery_headers
from scheduler.targets.paths import append_path, escape_non_ascii
from scheduler.targets.resolver import FairResolver, current_tenant, guarded_socket
from scheduler.targets.responses import offered_answers, result_of_error, result_of_status
from scheduler.targets.sender import Sender, SendRequest, SendResult
from scheduler.targets.signing import challenge_answer, signed_headers

MAX_RESPONSE_BYTES = 64 * 1024
_MAX_HEADERS = 2048
_READ_BYTES = 16 * 1024
_BODY_GRACE_S = 0.5
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": "Duecourse"}
# Under the 5 s after which common servers close an idle connection, so that we rarely write to a closing one.
_KEEP_IDLE_S = 4


class HttpSender(Sender):
    def __init__(self, egress_allow: Sequence[Network]) -> None:
        self._allowed = tuple(egress_allow)
        self._session: aiohttp.ClientSession | None = None

    async def send(self, request: SendRequest) -> SendResult:
        loop = asyncio.get_running_loop()
        refused_addresses.set(refused := list[str]())
        with contextlib.closing(HttpExchange()) as exchange:
            try:
                async with asyncio.timeout(request.timeout_s) as limit, await self._post(request, exchange) as answer:
                    if not answer.content.is_eof():
                        limit.reschedule(min(limit.when() or 0, loop.time() + _BODY_GRACE_S))
                    await _read_body(answer, exchange)
            except Exception as error:
                if exchange.status is None:
                    failure = result_of_error(error, request.timeout_s)
                    return replace(failure, disallowed=tuple(refused) if failure.result == "refused_address" else ())
            return _result_of(exchange)

    async def verify(self, request: SendRequest, challenge: str) -> str | None:
        """Post a challenge. Return None if the endpoint answers it correctly, and otherwise the reason why not."""
        with contextlib.closing(HttpExchange()) as exchange:
            try:
                async with asyncio.timeout(request.timeout_s), await self._post(request, exchange) as answer:
                    if (reason := _result_of(exchange).error) is not None:
                        return reason
                    body = await _read_body(answer, exchange)
            except Exception as error:
                return result_of_error(error, request.timeout_s).error
        if body is None:
            return f"the endpoint's answer is over {MAX_RESPONSE_BYTES // 1024} KiB"
        right = [challenge_answer(secret, challenge).encode() for secret in request.secrets]
        offers = [offer.encode(errors="replace") for offer in offered_answers(body)]  # JSON allows lone surrogates.
        if any(hmac.compare_digest(offer, proof) for offer in offers for proof in right):
            return None
        return "the endpoint's answer is not the hex HMAC-SHA256 of data.challenge, keyed by the secret's text"

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _post(self, request: SendRequest, exchange: HttpExchange) -> aiohttp.ClientResponse:
        """Send the request, and return with the head of its answer."""
        if self._session is None:
            self._session = self._new_session()
        current_tenant.set(request.tenant_id)
        headers = signed_headers(request.message_id, request.sent_at, request.body or b"", request.secrets)
        headers += request.headers
        if request.content_type:
            headers.append(("Content-Type", request.content_type))
        headers = with_delivery_headers(headers, request.delivery)
        url = _as_written(request.endpoint)
        if request.delivery.path:
            url = append_path(url, request.delivery.path)
        answer = await self._session.request(
            request.method, url, data=request.body, headers=headers, allow_redirects=False
        )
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
            skip_auto_headers=["Content-Type"],
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # each request has its own
            auto_decompress=False,
            read_bufsize=_READ_BYTES,
            max_line_size=MAX_HEAD_BYTES,
            max_field_size=MAX_HEAD_BYTES,
            max_headers=_MAX_HEADERS,
        )


async def _read_body(answer: aiohttp.ClientResponse, exchange: HttpExchange) -> bytes | None:
    """Return the body, or None if it is over the limit."""
    body = bytearray()
    while chunk := await answer.content.read(_READ_BYTES):
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            return None
    exchange.complete = True
    return bytes(body)


def _result_of(exchange: HttpExchange) -> SendResult:
    retry_after = exchange.answer.headers.get("Retry-After") if exchange.answer else None
    return result_of_status(exchange.status or 0, retry_after, datetime.now(UTC))


@lru_cache(maxsize=2048)
def _as_written(url: str) -> URL:
    """Escape only what is not ASCII in the path and query. A signed URL depends on the escapes that it came with."""
    normal, written = URL(url), URL(url, encoded=True)
    return URL.build(
        scheme=normal.scheme,
        authority=normal.raw_authority,
        path=escape_non_ascii(written.raw_path),
        query_string=escape_non_ascii(written.raw_query_string),
        encoded=True,
    )
