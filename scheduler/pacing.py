"""Running an evaluation whose cost a tenant chooses without blocking the event loop.

The evaluation runs in a greenlet, which hands control back at the checkpoints of `scheduler.recurrence.effort`.
A thread would make the loop wait for the interpreter's lock after every system call, and could not be cancelled.
"""

import asyncio
import time
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from typing import Any, TypeVar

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

    async def run_async(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, and pace what it evaluates between its own waits."""
        step: Callable[[], Any] = partial(work.send, None)
        while True:
            ended, value = await self.run(partial(_take_step, step))
            if ended:
                result: T = value
                return result
            try:
                await pass_to_task(value)
                step = partial(work.send, None)
            except BaseException as error:
                step = partial(work.throw, error)

    async def _sleep(self, owed_s: float) -> None:
        await asyncio.sleep(owed_s * self.idle_ratio())
        if self._keep_alive and time.monotonic() - self._alive_at >= _KEEP_ALIVE_EVERY_S:
            await self._keep_alive()
            self._alive_at = time.monotonic()

    def check(self) -> None:
        if self._caller and self.spent_s - self._slept_for_s + time.thread_time() - self._resumed_at >= TIME_SLICE_S:
            self._caller.switch()


def _take_step(step: Callable[[], Any]) -> tuple[bool, Any]:
    """Return whether the coroutine has ended, with its result or else what it waits for."""
    try:
        return False, step()
    except StopIteration as done:
        return True, done.value


@types.coroutine
def pass_to_task(future: object) -> Generator[object, None, None]:
    yield future
