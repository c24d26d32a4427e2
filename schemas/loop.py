"""The runner of every role's background loops. It does no I/O of its own."""

import asyncio
import contextlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from typing import Any

import psycopg
import uvloop

from schemas.errors import first_line
from schemas.metrics import LOOP_LAST_SUCCESS

log = logging.getLogger(__name__)

PASS_WITHIN_S = 60
_WAKE_AT_S = 0.6  # into each second, well away from the whole seconds at which runs are due


def align_wakeup(wait_s: float) -> float:
    """Move the end of a wait of a second or more to the same point in its second, at most 0.25 s later.

    Waking costs an idle process more than its queries do, so its loops wake together.
    """
    return wait_s if wait_s < 1 else wait_s + 0.25 - (time.time() + wait_s + 0.25 - _WAKE_AT_S) % 1


class Loop(ABC):
    """Calls `run_once` until it is stopped or cancelled, sleeps between the passes, and retries after a failure."""

    name: str  # the `loop` label of its metric
    idle_ratio: float = 0  # It sleeps at least this many times as long as a pass took, which caps its share of the CPU.
    pass_within_s: float | None = PASS_WITHIN_S
    backoff_s = (0.02, 1.0)  # The wait after a failed pass doubles from the first to the second.
    exact_sleep = False  # whether to leave out `align_wakeup`

    def __init__(self) -> None:
        self.problem: str | None = None  # why the last pass failed
        self._failing = False
        self._woken = asyncio.Event()
        self.stopping = False

    @abstractmethod
    async def run_once(self) -> float:
        """Do a bounded amount of work, and return the seconds to sleep: 0 if there is more to do."""

    def on_success(self) -> None:
        """Record that a pass has completed."""
        if self._failing:
            log.info("a background loop works again", extra={"loop": self.name})
        self.problem, self._failing = None, False
        LOOP_LAST_SUCCESS.labels(self.name).set_to_current_time()

    def on_failure(self, error: Exception) -> None:
        """Record that a pass has failed. An outage is logged once, not on every try."""
        if not self._failing:
            outage = isinstance(error, psycopg.OperationalError | TimeoutError)
            level, extra = logging.WARNING if outage else logging.ERROR, {"loop": self.name, "error": first_line(error)}
            log.log(level, "a background loop failed and will retry", extra=extra, exc_info=not outage)
        self.problem, self._failing = first_line(error), True

    def wake(self) -> None:
        """End the current sleep, or the next one if a pass is under way."""
        self._woken.set()

    def stop(self) -> None:
        """Make `run` return after the current pass."""
        self.stopping = True
        self.wake()

    @contextlib.asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Run the loop as a task until the block ends."""
        task = asyncio.create_task(self.run())
        try:
            yield
        finally:
            self.stop()
            task.cancel()
            await asyncio.wait([task], timeout=1)

    async def run(self) -> None:
        retry_s, longest_retry_s = self.backoff_s
        while not self.stopping:
            self._woken.clear()
            began = time.monotonic()
            try:
                async with asyncio.timeout(self.pass_within_s):
                    sleep_s = await self.run_once()
            except Exception as error:
                self.on_failure(error)
                await asyncio.sleep(retry_s)
                retry_s = min(longest_retry_s, 2 * retry_s)
                continue
            self.on_success()
            retry_s = self.backoff_s[0]
            sleep_s = sleep_s if self.exact_sleep else align_wakeup(sleep_s)
            await self._sleep(sleep_s, min(time.monotonic() - began, 1) * self.idle_ratio)

    async def _sleep(self, sleep_s: float, at_least_s: float) -> None:
        earliest = time.monotonic() + at_least_s
        if sleep_s > at_least_s:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(sleep_s):
                    await self._woken.wait()
        await asyncio.sleep(0 if self.stopping else earliest - time.monotonic())


async def run_in_thread(name: str, main: Callable[[], Awaitable[None]], stop: asyncio.Event, within_s: float) -> None:
    """Run `main` in a thread with its own event loop. Once `stop` is set, cancel it and wait up to `within_s` for it.

    This is for work that blocks. The thread is a daemon, so that a server that hangs cannot keep the process alive.
    """
    stopping: Future[None] = Future()
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()

    async def until_stopped() -> None:
        task = asyncio.ensure_future(main())
        stopping.add_done_callback(lambda _: task.done() or task.get_loop().call_soon_threadsafe(task.cancel))
        with contextlib.suppress(asyncio.CancelledError):
            await task

    def run() -> None:
        try:
            uvloop.run(until_stopped())
        except Exception as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=run, name=name, daemon=True).start()
    thread = asyncio.wrap_future(ended)
    asked: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
    try:
        await asyncio.wait([thread, asked], return_when=asyncio.FIRST_COMPLETED)
    finally:
        asked.cancel()
        stopping.cancel()
        await asyncio.wait([thread], timeout=within_s)
    if thread.done():
        thread.result()
