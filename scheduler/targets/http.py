"""Signed webhooks.

One attempt is one request: the client never repeats a POST, even when a kept connection turns out to be dead.
The status decides the result. A body is read only so that its connection can be used again, and only briefly.
"""

import asyncio
import contextlib
import hmac
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial

import aiohttp
from yarl import URL

from scheduler.targets.delivery import Delivery, Receipt
from scheduler.targets.dialling import FairResolver, dialling_for, guarded_socket
from scheduler.targets.egress import Network
from scheduler.targets.responses import judge_failure, judge_status, offered_answers
from scheduler.targets.signing import challenge_answer, signed_headers

MAX_RESPONSE_BYTES = 64 * 1024
_BODY_GRACE_S = 0.5
# Under the 5 s after which common servers close an idle connection, so that we rarely write to a closing one.
_KEEP_IDLE_S = 4


class HttpSender:
    def __init__(self, egress_allow: Sequence[Network]) -> None:
        self._allowed = tuple(egress_allow)
        self._session: aiohttp.ClientSession | None = None

    async def send(self, delivery: Delivery) -> Receipt:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + delivery.timeout_s
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._post(delivery)
        except Exception as error:
            return judge_failure(error, delivery.timeout_s)
        async with response:
            if not response.content.is_eof():
                with contextlib.suppress(Exception):
                    async with asyncio.timeout_at(min(deadline, loop.time() + _BODY_GRACE_S)):
                        await _read_body(response)
        return _judge(response)

    async def verify(self, delivery: Delivery, challenge: str) -> str | None:
        """Posts the delivery. None if the endpoint answers the challenge, else why not."""
        try:
            async with asyncio.timeout(delivery.timeout_s), await self._post(delivery) as response:
                if (reason := _judge(response).error) is not None:
                    return reason
                body = await _read_body(response)
        except Exception as error:
            return judge_failure(error, delivery.timeout_s).error
        if body is None:
            return f"the endpoint's answer is over {MAX_RESPONSE_BYTES // 1024} KiB"
        right = [challenge_answer(secret, challenge).encode() for secret in delivery.secrets]
        if any(hmac.compare_digest(offer.encode(), answer) for offer in offered_answers(body) for answer in right):
            return None
        return "the endpoint's answer is not the hex HMAC-SHA256 of data.challenge, keyed by the secret's text"

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _post(self, delivery: Delivery) -> aiohttp.ClientResponse:
        if self._session is None:
            self._session = self._open()
        dialling_for.set(delivery.tenant_id)
        headers = signed_headers(delivery.message_id, delivery.sent_at, delivery.body, delivery.secrets)
        headers += delivery.headers
        return await self._session.post(
            _parsed(delivery.endpoint), data=delivery.body, headers=headers, allow_redirects=False
        )

    def _open(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=0,  # the worker shares out the slots
            keepalive_timeout=_KEEP_IDLE_S,
            resolver=FairResolver(self._allowed),
            use_dns_cache=False,
            socket_factory=partial(guarded_socket, self._allowed),
            ssl=ssl.create_default_context(),
        )
        return aiohttp.ClientSession(
            connector=connector,
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "Duecourse"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            trust_env=False,
            read_bufsize=MAX_RESPONSE_BYTES // 4,
        )


@lru_cache(maxsize=4096)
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


def _judge(response: aiohttp.ClientResponse) -> Receipt:
    return judge_status(response.status, response.headers.get("Retry-After"), datetime.now(UTC))


async def _read_body(response: aiohttp.ClientResponse) -> bytes | None:
    """None if it is over the limit."""
    body = bytearray()
    while chunk := await response.content.read(MAX_RESPONSE_BYTES // 4):
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            return None
    return bytes(body)
