"""Hands best-effort events to the producer in order, and holds them back while a burst is being published."""

import asyncio
import pickle
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from schemas.events import BestEffortEvent

# 40,000 events a second: more than a worker makes, and few enough for the producer's queue.
_EVENTS_PER_STEP = 1000
_STEP_S = 0.025


class CompressedEvents:
    """Events that wait in memory at a fraction of their size. Those of a large burst would fill a third of a worker."""

    def __init__(self, events: Iterable[BestEffortEvent]) -> None:
        self._compressed = zlib.compress(pickle.dumps([tuple(event) for event in events]), level=1)

    def __iter__(self) -> Iterator[BestEffortEvent]:
        return map(BestEffortEvent._make, pickle.loads(zlib.decompress(self._compressed)))


_Parts = deque[Iterable[BestEffortEvent]]


def _emptying(parts: _Parts) -> Iterator[BestEffortEvent]:
    """Yield the parts' events, also of parts that are added meanwhile."""
    while parts:
        yield from parts.popleft()


class BestEffortQueue:
    """While nothing is held, `send` hands its events on at once."""

    def __init__(self, produce: Callable[[Sequence[BestEffortEvent]], None]) -> None:
        self._produce = produce
        self._holds: deque[tuple[float, _Parts]] = deque()  # each one's end, and the events behind it
        self._releasing: asyncio.Task[None] | None = None

    def send(self, events: Iterable[BestEffortEvent]) -> None:
        if self._holds:
            self._holds[-1][1].append(events)
        else:
            self._produce(list(events))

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
            until, parts = self._holds[0]
            await asyncio.sleep(until - time.monotonic())
            events = _emptying(parts)
            while len(step := list(islice(events, _EVENTS_PER_STEP))) == _EVENTS_PER_STEP:
                self._produce(step)
                await asyncio.sleep(_STEP_S)
            self._produce(step)
            self._holds.popleft()
