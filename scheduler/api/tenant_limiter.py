"""A line for each tenant, so that its requests wait here rather than on the pool's connections."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from scheduler.api.problems import TooManyRequests

MAX_WAITING = 1000


@dataclass
class _Line:
    places: asyncio.Semaphore
    length: int = 0


class TenantLimiter:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._lines: dict[str, _Line] = {}

    @asynccontextmanager
    async def take(self, tenant_id: str) -> AsyncIterator[None]:
        line = self._lines.setdefault(tenant_id, _Line(asyncio.Semaphore(self._at_once)))
        if line.length >= self._at_once + MAX_WAITING:
            raise TooManyRequests(
                f"{MAX_WAITING:,} requests of this tenant are waiting already", cause="too_many_waiting"
            )
        line.length += 1
        try:
            async with line.places:
                yield
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[tenant_id]
