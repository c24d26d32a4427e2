"""Keeping each target's OAuth token, and sparing its token endpoint.

A target has one fetch at a time, which all its attempts share. After a fetch fails there is none for a while, and the
result tells the worker to let the target's other runs wait for as long.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace

from cachetools import LRUCache

from scheduler.targets.credentials import Credentials
from scheduler.targets.oauth import ClientAuth, IssuedToken, NoToken
from scheduler.targets.sender import MAX_SLOWDOWN_S, SendResult

MAX_TOKENS = 4096
_LONGEST_BACKOFF_S = 30
_RENEWAL_WAIT_S = 0.5  # before an attempt goes on with the token that is about to be replaced
_BETWEEN_FORCED_RENEWALS_S = 1

Fetch = Callable[[ClientAuth], Awaitable[IssuedToken]]


class CachedToken:
    """One target's token. Times are on `clock`."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._value = ""
        self._renew_at = self._usable_until = self._next_fetch_at = self._next_forced_at = float("-inf")
        self._client_auth: ClientAuth = "basic"
        self._fetching: asyncio.Task[None] | None = None
        self._delay_s = 0.0
        self._failure: SendResult | None = None
        self._failures = 0

    async def get(self, fetch: Fetch) -> str:
        """Return a token that has not expired, or raise `NoToken`."""
        now = self._clock()
        if now < self._renew_at:
            return self._value
        if self._fetching is None and now >= self._next_fetch_at:
            self._fetching = asyncio.create_task(self._renew(fetch))
        if self._fetching:
            if now < self._usable_until:
                await asyncio.wait([self._fetching], timeout=min(_RENEWAL_WAIT_S, self._usable_until - now))
            if self._fetching and self._clock() >= self._usable_until:
                await asyncio.shield(self._fetching)
        if self._failure and self._clock() >= self._usable_until:
            # A refused address ends the run, or leaves it to another worker, so waiting would not help.
            wait_s = 0 if self._failure.result == "refused_address" else max(0, self._next_fetch_at - self._clock())
            raise NoToken(replace(self._failure, slowdown_s=wait_s, slowdown_cause="no_token"))
        return self._value

    def refused(self, token: str) -> None:
        """Forget the token, unless another attempt has had it replaced already."""
        now = self._clock()
        if token == self._value and now < self._usable_until:
            self._renew_at = self._usable_until = now
            # An endpoint that refuses every token must not cause a fetch for each run.
            self._delay_s = max(0, self._next_forced_at - now)
            self._next_forced_at = now + self._delay_s + _BETWEEN_FORCED_RENEWALS_S

    def cancel(self) -> None:
        if self._fetching:
            self._fetching.cancel()

    async def _renew(self, fetch: Fetch) -> None:
        try:
            delay_s, self._delay_s = self._delay_s, 0
            await asyncio.sleep(delay_s)
            asked_at = self._clock()
            self._value, lifetime_s, self._client_auth = await fetch(self._client_auth)
            self._renew_at = asked_at + lifetime_s - min(60, lifetime_s / 3)
            self._usable_until = asked_at + lifetime_s - min(10, lifetime_s / 5)
            self._failure, self._failures = None, 0
        except NoToken as error:
            backoff_s = min(2 ** min(self._failures, 10), _LONGEST_BACKOFF_S)
            self._next_fetch_at = self._clock() + max(backoff_s, min(error.result.retry_after_s or 0, MAX_SLOWDOWN_S))
            self._failure, self._failures = error.result, self._failures + 1
        finally:
            self._fetching = None


class TokenCache:
    def __init__(self) -> None:
        self._tokens: LRUCache[Hashable, CachedToken] = LRUCache(MAX_TOKENS)

    def of(self, credentials: Credentials) -> CachedToken:
        key = (credentials.tenant_id, credentials.target_id, credentials.revision, credentials.auth)
        if key not in self._tokens:
            self._tokens[key] = CachedToken(time.monotonic)
        return self._tokens[key]

    def clear(self) -> None:
        while self._tokens:
            self._tokens.popitem()[1].cancel()
