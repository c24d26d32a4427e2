"""The runner of every role's background loops. It does no I/O of its own."""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod

import psycopg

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
        self._woken = asyncio.Event()
        self._stopping = False

    @abstractmethod
    async def run_once(self) -> float:
        """Do a bounded amount of work, and return the seconds to sleep: 0 if there is more to do."""

    def on_success(self) -> None:
        """Record that a pass has completed."""
        if self.problem:
            log.info("a background loop works again", extra={"loop": self.name})
        self.problem = None
        LOOP_LAST_SUCCESS.labels(self.name).set_to_current_time()

    def on_failure(self, error: Exception) -> None:
        """Record that a pass has failed. An outage is logged once, not on every try."""
        if self.problem is None:
            outage = isinstance(error, psycopg.OperationalError | TimeoutError)
            level, extra = logging.WARNING if outage else logging.ERROR, {"loop": self.name, "error": first_line(error)}
            log.log(level, "a background loop failed and will retry", extra=extra, exc_info=not outage)
        self.problem = first_line(error)

    def wake(self) -> None:
        """End the current sleep, or the next one if a pass is under way."""
        self._woken.set()

    def stop(self) -> None:
        """Make `run` return after the current pass."""
        self._stopping = True
        self.wake()

    async def run(self) -> None:
        retry_s, longest_retry_s = self.backoff_s
        while not self._stopping:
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
        await asyncio.sleep(0 if self._stopping else earliest - time.monotonic())
