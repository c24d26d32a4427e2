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
from functools import partial

import aiohttp

from scheduler.targets.delivery import Delivery, Receipt
from scheduler.targets.dialling import FairResolver, dialling_for, guarded_socket
from scheduler.targets.egress import Network
from scheduler.targets.exchange import Answer, Poster
from scheduler.targets.responses import judge_failure, judge_status, offered_answers
from scheduler.targets.signing import challenge_answer, signed_headers

MAX_RESPONSE_BYTES = 64 * 1024
_BODY_GRACE_S = 0.5
# Under the 5 s after which common servers close an idle connection, so that we rarely write to a closing one.
_KEEP_IDLE_S = 4


class HttpSender:
    def __init__(self, egress_allow: Sequence[Network]) -> None:
        self._allowed = tuple(egress_allow)
        self._poster: Poster | None = None

    async def send(self, delivery: Delivery) -> Receipt:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + delivery.timeout_s
        try:
            async with asyncio.timeout_at(deadline):
                answer = await self._post(delivery)
        except Exception as error:
            return judge_failure(error, delivery.timeout_s)
        with contextlib.closing(answer):
            if not answer.body.is_eof():
                with contextlib.suppress(Exception):
                    async with asyncio.timeout_at(min(deadline, loop.time() + _BODY_GRACE_S)):
                        await answer.read(MAX_RESPONSE_BYTES)
        return _judge(answer)

    async def verify(self, delivery: Delivery, challenge: str) -> str | None:
        """Posts the delivery. None if the endpoint answers the challenge, else why not."""
        try:
            async with asyncio.timeout(delivery.timeout_s):
                with contextlib.closing(await self._post(delivery)) as answer:
                    if (reason := _judge(answer).error) is not None:
                        return reason
                    body = await answer.read(MAX_RESPONSE_BYTES)
        except Exception as error:
            return judge_failure(error, delivery.timeout_s).error
        if body is None:
            return f"the endpoint's answer is over {MAX_RESPONSE_BYTES // 1024} KiB"
        right = [challenge_answer(secret, challenge).encode() for secret in delivery.secrets]
        if any(hmac.compare_digest(offer.encode(), proof) for offer in offered_answers(body) for proof in right):
            return None
        return "the endpoint's answer is not the hex HMAC-SHA256 of data.challenge, keyed by the secret's text"

    async def close(self) -> None:
        poster, self._poster = self._poster, None
        if poster is not None:
            await poster.close()

    async def _post(self, delivery: Delivery) -> Answer:
        if self._poster is None:
            self._poster = Poster(self._connector())
        dialling_for.set(delivery.tenant_id)
        headers = signed_headers(delivery.message_id, delivery.sent_at, delivery.body, delivery.secrets)
        headers += delivery.headers
        return await self._poster.post(delivery.endpoint, headers, delivery.body)

    def _connector(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(
            limit=0,  # the worker shares out the slots
            keepalive_timeout=_KEEP_IDLE_S,
            resolver=FairResolver(self._allowed),
            use_dns_cache=False,
            socket_factory=partial(guarded_socket, self._allowed),
            ssl=ssl.create_default_context(),
        )


def _judge(answer: Answer) -> Receipt:
    return judge_status(answer.status, answer.retry_after, datetime.now(UTC))
