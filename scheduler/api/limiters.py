"""Limits on how many requests a tenant has in progress, and on how many a token makes each second."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from scheduler.api.problems import TooManyRequests

MAX_WAITING = 1000


@dataclass
class _Queue:
    semaphore: asyncio.Semaphore
    length: int = 0


class TenantLimiter:
    """A queue for each tenant, so that its requests wait here rather than for the pool's connections."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._queues: dict[str, _Queue] = {}

    @asynccontextmanager
    async def take(self, tenant_id: str) -> AsyncIterator[None]:
        with self.place_in_queue(tenant_id) as semaphore:
            async with semaphore:
                yield

    @contextmanager
    def place_in_queue(self, tenant_id: str) -> Iterator[asyncio.Semaphore]:
        """Count a request as one of the tenant's, or refuse it if too many are waiting."""
        queue = self._queues.setdefault(tenant_id, _Queue(asyncio.Semaphore(self._at_once)))
        if queue.length >= self._at_once + MAX_WAITING:
            raise TooManyRequests(
                f"{MAX_WAITING:,} requests of this tenant are waiting already", cause="too_many_waiting"
            )
        queue.length += 1
        try:
            yield queue.semaphore
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[tenant_id]


class RateLimit:
    """A token bucket for each bearer token or person, with room for one second's worth of requests."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._full_at: dict[bytes, float] = {}
        self._swept_at = 0.0

    def admit(self, key: bytes, now: float) -> None:
        """Count a request, or refuse it if the bucket is empty. `now` is on a monotonic clock."""
        if now - self._swept_at > 1:
            self._full_at = {known: full_at for known, full_at in self._full_at.items() if full_at > now}
            self._swept_at = now
        refill_s = max(self._full_at.get(key, now) - now, 0)
        if refill_s * self._per_second > self._per_second - 1 + 1e-3:  # the margin is for rounding
            raise TooManyRequests(f"this key or person has made more than {self._per_second:,} requests a second")
        self._full_at[key] = now + refill_s + 1 / self._per_second
