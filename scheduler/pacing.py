"""Running an evaluation whose cost a tenant chooses without blocking the event loop.

The evaluation runs in a greenlet, which hands control back at the checkpoints of `scheduler.recurrence.effort`.
A thread would make the loop wait for the interpreter's lock after every system call, and could not be cancelled.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from greenlet import greenlet

from scheduler.recurrence.effort import METER

T = TypeVar("T")

TIME_SLICE_S = 0.003
_KEEP_ALIVE_EVERY_S = 1


class Pacer:
    """Runs one tenant's evaluations in time slices, and sleeps after each for `idle_ratio` times as long."""

    def __init__(self, tenant_id: str, keep_alive: Callable[[], Awaitable[object]] | None = None) -> None:
        self.tenant_id = tenant_id
        self.spent_s = 0.0
        self.idle_ratio: Callable[[], float] = lambda: 1
        self._keep_alive = keep_alive
        self._alive_at = time.monotonic()
        self._slept_for_s = 0.0  # how much of `spent_s` it has slept for
        self._resumed_at = 0.0
        self._caller: greenlet | None = None

    async def run(self, evaluate: Callable[[], T]) -> T:
        """Return the result of `evaluate`, or raise its error."""
        if METER.get():
            return evaluate()  # The caller is paced already, as a request to the API is.

        def metered() -> T:
            METER.set(self)  # A greenlet has a context of its own.
            return evaluate()

        runner = greenlet(metered)
        self._caller = runner.parent
        try:
            while True:
                if (owed_s := self.spent_s - self._slept_for_s) >= TIME_SLICE_S:
                    self._slept_for_s = self.spent_s
                    await self._sleep(owed_s)
                self._resumed_at = time.thread_time()
                try:
                    result: T = runner.switch()
                finally:
                    self.spent_s += time.thread_time() - self._resumed_at
                if runner.dead:
                    return result
        finally:
            if runner:  # It was cancelled while it slept.
                runner.throw()

    async def _sleep(self, owed_s: float) -> None:
        await asyncio.sleep(owed_s * self.idle_ratio())
        if self._keep_alive and time.monotonic() - self._alive_at >= _KEEP_ALIVE_EVERY_S:
            await self._keep_alive()
            self._alive_at = time.monotonic()

    def check(self) -> None:
        if self._caller and self.spent_s - self._slept_for_s + time.thread_time() - self._resumed_at >= TIME_SLICE_S:
            self._caller.switch()
