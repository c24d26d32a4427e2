"""Sending signed webhooks.

One attempt is one request: the client never repeats one, even when a kept connection turns out to be dead. The only
exception is a 401 to an OAuth token, after which the request goes once more with a new token.

The status decides the result. A body is read only briefly: so that its connection can be used again, and to keep the
start of a failed answer.
"""

import asyncio
import contextlib
import hmac
import ssl
from collections import Counter
from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from http import HTTPStatus

import aiohttp
from yarl import URL

from scheduler.targets.connections import MAX_HEAD_BYTES, HttpExchange, WatchingConnector
from scheduler.targets.credentials import Credentials
from scheduler.targets.egress import Network, refused_addresses
from scheduler.targets.excerpts import excerpt_of
from scheduler.targets.http import with_delivery_headers
from scheduler.targets.oauth import ClientAuth, IssuedToken, NoToken, TokenAnswer, no_token, request_token
from scheduler.targets.paths import append_path, escape_non_ascii
from scheduler.targets.resolver import FairResolver, current_tenant, guarded_socket
from scheduler.targets.responses import offered_answers, result_of_error, result_of_status
from scheduler.targets.sender import Sender, SendRequest, SendResult
from scheduler.targets.signing import challenge_answer, signed_headers
from scheduler.targets.tls import TlsContexts
from scheduler.targets.token_cache import TokenCache

MAX_RESPONSE_BYTES = 64 * 1024
_MAX_HEADERS = 2048
_READ_BYTES = 16 * 1024
_BODY_GRACE_S = 0.5
_TOKEN_SHARE = 0.9  # of the time-out, so that a fetch ends before the attempt that waits for it
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": "Duecourse"}
# Under the 5 s after which common servers close an idle connection, so that we rarely write to a closing one.
_KEEP_IDLE_S = 4


class HttpSender(Sender):
    def __init__(self, egress_allow: Sequence[Network]) -> None:
        self._allowed = tuple(egress_allow)
        self._session: aiohttp.ClientSession | None = None
        self._tls = TlsContexts()
        self._tokens = TokenCache()
        self._awaiting_token: Counter[str] = Counter()  # attempts, by target

    async def send(self, request: SendRequest) -> SendResult:
        deadline = asyncio.get_running_loop().time() + request.timeout_s
        if not request.credentials or not request.credentials.auth:
            return await self._send_once(request, deadline)
        cached, fetch = self._tokens.of(request.credentials), partial(self._fetch_token, request.credentials, request)
        try:
            token = await self._token_by(deadline, cached.get(fetch), request)
            result = await self._send_once(_with_token(request, token), deadline)
            if result.http_status == HTTPStatus.UNAUTHORIZED:
                cached.refused(token)
                token = await self._token_by(deadline, cached.get(fetch), request)
                result = await self._send_once(_with_token(request, token), deadline)
        except NoToken as error:
            return error.result
        return result

    async def verify(self, request: SendRequest, challenge: str) -> str | None:
        """Post a challenge. Return None if the endpoint answers it correctly, and otherwise the reason why not."""
        deadline = asyncio.get_running_loop().time() + request.timeout_s
        if request.credentials and request.credentials.auth:
            try:  # A cached token, or a cached failure, would hide what the user has just repaired or broken.
                request = _with_token(request, (await self._fetch_token(request.credentials, request, "basic")).value)
            except NoToken as error:
                return error.result.error
        with contextlib.closing(HttpExchange()) as exchange:
            try:
                async with asyncio.timeout_at(deadline), await self._post(request, exchange) as answer:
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

    def awaits_token(self, target_id: str) -> bool:
        return target_id in self._awaiting_token

    async def close(self) -> None:
        self._tokens.clear()
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _send_once(self, request: SendRequest, deadline: float) -> SendResult:
        refused_addresses.set([])
        with contextlib.closing(HttpExchange()) as exchange:
            try:
                async with asyncio.timeout_at(deadline) as limit, await self._post(request, exchange) as answer:
                    if not answer.content.is_eof():
                        limit.reschedule(min(deadline, asyncio.get_running_loop().time() + _BODY_GRACE_S))
                    await _read_body(answer, exchange)
            except Exception as error:
                if exchange.status is None:
                    return _failure(error, request.timeout_s)
            result = _result_of(exchange, request.retry_statuses)
        return result if result.result == "delivered" else replace(result, response=_excerpt(request, exchange))

    async def _token_by(self, deadline: float, getting: Awaitable[str], request: SendRequest) -> str:
        refused_addresses.set([])  # which a fetch that starts here inherits
        self._awaiting_token[request.target_id] += 1
        try:
            async with asyncio.timeout_at(deadline):
                return await getting
        except TimeoutError:
            raise no_token(SendResult("timeout", error=f"none came within {request.timeout_s:.3g} s")) from None
        finally:
            self._awaiting_token[request.target_id] -= 1
            if not self._awaiting_token[request.target_id]:
                del self._awaiting_token[request.target_id]

    async def _fetch_token(self, credentials: Credentials, request: SendRequest, first: ClientAuth) -> IssuedToken:
        """Return a new token for the request's target, or raise `NoToken`."""
        client, timeout_s = credentials.auth, request.timeout_s * _TOKEN_SHARE
        assert client is not None
        deadline, url = asyncio.get_running_loop().time() + timeout_s, _as_written(client.token_url)

        async def post(headers: Mapping[str, str], form: bytes) -> TokenAnswer:
            with contextlib.closing(HttpExchange()) as exchange:
                try:
                    async with asyncio.timeout_at(deadline):
                        sending = self._request(request, exchange, "POST", url, list(headers.items()), form)
                        async with await sending as answer:
                            body = await _read_body(answer, exchange)
                except Exception as error:
                    raise _unreachable(_failure(error, timeout_s), credentials, str(url.origin())) from None
            return TokenAnswer(answer.status, answer.headers.get("Retry-After"), body)

        return await request_token(client, post, first)

    async def _post(self, request: SendRequest, exchange: HttpExchange) -> aiohttp.ClientResponse:
        """Send the request, and return with the head of its answer."""
        headers = signed_headers(request.message_id, request.sent_at, request.body or b"", request.secrets)
        headers += request.headers
        if request.content_type:
            headers.append(("Content-Type", request.content_type))
        headers = with_delivery_headers(headers, request.delivery)
        url = _as_written(request.endpoint)
        if request.delivery.path:
            url = append_path(url, request.delivery.path)
        return await self._request(request, exchange, request.method, url, headers, request.body)

    async def _request(
        self,
        owner: SendRequest,
        exchange: HttpExchange,
        method: str,
        url: URL,
        headers: list[tuple[str, str]],
        body: bytes | None,
    ) -> aiohttp.ClientResponse:
        """Make a request to an endpoint or a token URL, through the egress guard and with the owner's `tls`."""
        context = owner.credentials and await self._tls.get(owner.credentials, str(url.origin()))
        if self._session is None:
            self._session = self._new_session()
        current_tenant.set(owner.tenant_id)
        answer = await self._session.request(
            method, url, data=body, headers=headers, allow_redirects=False, ssl=context or True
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
    while chunk := await answer.content.read(_READ_BYTES):
        exchange.body += chunk
        if len(exchange.body) > MAX_RESPONSE_BYTES:
            return None
    exchange.complete = True
    return bytes(exchange.body)


def _result_of(exchange: HttpExchange, retry_statuses: Collection[int] = ()) -> SendResult:
    retry_after = exchange.answer.headers.get("Retry-After") if exchange.answer else None
    return result_of_status(exchange.status or 0, retry_after, datetime.now(UTC), retry_statuses)


def _failure(error: Exception, timeout_s: float) -> SendResult:
    failure = result_of_error(error, timeout_s)
    return replace(failure, disallowed=tuple(refused_addresses.get([])) if failure.result == "refused_address" else ())


def _excerpt(request: SendRequest, exchange: HttpExchange) -> str | None:
    if not (answer := exchange.answer) or not exchange.body:
        return None
    secrets = [value for _, value in request.headers]
    if request.credentials and request.credentials.auth:
        secrets.append(request.credentials.auth.client_secret)
    content_type, encoding = answer.headers.get("Content-Type"), answer.headers.get("Content-Encoding")
    return excerpt_of(bytes(exchange.body), content_type, encoding, [*secrets, *request.secrets, request.report_token])


def _with_token(request: SendRequest, token: str) -> SendRequest:
    others = [header for header in request.headers if header[0].lower() != "authorization"]
    return replace(request, headers=(*others, ("Authorization", f"Bearer {token}")))


def _unreachable(failure: SendResult, credentials: Credentials, origin: str) -> NoToken:
    error, tls = (failure.error or "").replace("the endpoint", "the token endpoint"), credentials.tls
    if tls and tls.client_cert and origin.startswith("https:") and origin not in tls.origins:
        error += "; if it wants the client certificate, save tls again, which was given for another token URL"
    return no_token(replace(failure, error=error))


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
