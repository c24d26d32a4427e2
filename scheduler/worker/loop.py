"""The one loop that runs every background duty."""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod

import psycopg

from scheduler.logs import first_line
from schemas.metrics import LOOP_LAST_SUCCESS

log = logging.getLogger(__name__)

PASS_WITHIN_S = 60
_MOST_BACKOFF_S = 1.0
_TIMER_ERROR_S = 0.005  # a timer may ring this early
_BEAT_S = 0.6  # into each second, which is clear of the instants


def align_wakeup(wait_s: float) -> float:
    """Moves the end of a wait of a second or more to a beat, by at most a quarter of a second later.

    Waking costs an idle process more than its queries do, so its duties wake together.
    """
    return wait_s if wait_s < 1 else wait_s + 0.25 - (time.time() + wait_s + 0.25 - _BEAT_S) % 1


class Loop(ABC):
    name: str
    # Rests at least this many times as long as a pass took, which caps its share of the worker.
    idle_ratio: float = 0
    pass_within_s: float = PASS_WITHIN_S
    exact_sleep = False  # its rests end exactly when it says

    def __init__(self) -> None:
        self.problem: str | None = None
        self._woken = asyncio.Event()
        self._stopping = False

    @abstractmethod
    async def run_once(self) -> float:
        """Does a bounded amount of work, and gives the seconds to rest: 0 if there is more to do."""

    def wake(self) -> None:
        """A wake-up during a pass is remembered."""
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    async def run(self) -> None:
        backoff_s = 0.0
        while not self._stopping:
            self._woken.clear()
            began = time.monotonic()
            try:
                async with asyncio.timeout(self.pass_within_s):
                    rest_s = await self.run_once()
            except Exception as error:
                self._report(error)
                backoff_s = min(_MOST_BACKOFF_S, backoff_s * 2 or 0.02)
                await asyncio.sleep(backoff_s)
                continue
            if self.problem:
                log.info("a duty works again", extra={"duty": self.name})
            self.problem, backoff_s = None, 0
            LOOP_LAST_SUCCESS.labels(self.name).set_to_current_time()
            rest_s = rest_s if self.exact_sleep else align_wakeup(rest_s)
            await self._rest(rest_s, min(time.monotonic() - began, 1) * self.idle_ratio)

    async def _rest(self, rest_s: float, at_least_s: float) -> None:
        earliest = time.monotonic() + at_least_s
        if rest_s > at_least_s:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(rest_s):
                    await self._woken.wait()
        await asyncio.sleep(0 if self._stopping else earliest - time.monotonic())

    def _report(self, error: Exception) -> None:
        """An outage is logged once, not on every try."""
        if self.problem is None:
            expected = isinstance(error, psycopg.OperationalError | TimeoutError)
            extra = {"duty": self.name, "error": first_line(error)}
            log.log(logging.WARNING if expected else logging.ERROR, "a duty failed", extra=extra, exc_info=not expected)
        self.problem = first_line(error)


class Poll:
    """When to look for work whose hint was lost. A slow look is repeated less often."""

    def __init__(self, every_s: float) -> None:
        self._every_s = every_s
        self._next = 0.0

    @property
    def wait_s(self) -> float:
        wait_s = self._next - time.monotonic()
        return wait_s if wait_s > _TIMER_ERROR_S else 0

    def looked(self, began: float) -> None:
        now = time.monotonic()
        self._next = now + (align_wakeup(max(self._every_s, min(30 * (now - began), 30))) if self._every_s else 0)

    def hurry(self) -> None:
        self._next = 0
