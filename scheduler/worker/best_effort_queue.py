"""Hands best-effort events to the producer in order, and holds them back while a burst is being published."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

from schemas.events import BestEffortEvent

# 40,000 events a second: more than a worker makes, and few enough for the producer's queue.
_EVENTS_PER_STEP = 1000
_STEP_S = 0.025


class BestEffortQueue:
    """While nothing is held, `send` hands its events on at once."""

    def __init__(self, produce: Callable[[Sequence[BestEffortEvent]], None]) -> None:
        self._produce = produce
        self._holds: deque[tuple[float, deque[BestEffortEvent]]] = deque()  # each one's end, and the events behind it
        self._releasing: asyncio.Task[None] | None = None

    def send(self, events: Sequence[BestEffortEvent]) -> None:
        if self._holds:
            self._holds[-1][1].extend(events)
        else:
            self._produce(events)

    def hold(self, seconds: float) -> None:
        """Let the events that are sent from now on leave no earlier than that."""
        self._holds.append((time.monotonic() + seconds, deque()))
        if len(self._holds) == 1:
            self._releasing = asyncio.create_task(self._release())

    async def drain(self) -> None:
        """Wait until every event has been handed on."""
        if self._releasing:
            await self._releasing

    async def _release(self) -> None:
        while self._holds:
            until, events = self._holds[0]
            await asyncio.sleep(until - time.monotonic())
            while events:
                self._produce([events.popleft() for _ in range(min(len(events), _EVENTS_PER_STEP))])
                if events:
                    await asyncio.sleep(_STEP_S)
            self._holds.popleft()
