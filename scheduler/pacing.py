"""Running an evaluation whose cost a tenant chooses without holding up the event loop.

The evaluation runs in a greenlet, which hands control back at the checkpoints of `scheduler.recurrence.effort`.
A thread would make the loop wait for the interpreter's lock after every system call, and could not be cancelled.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from greenlet import greenlet

from scheduler.recurrence.effort import METER

T = TypeVar("T")

TURN_S = 0.003


class Pacer:
    """Runs one tenant's evaluations in turns of `TURN_S`, and rests after each turn for as long as it took."""

    def __init__(self, tenant_id: str, clock: Callable[[], float] = time.thread_time) -> None:
        self.tenant_id = tenant_id
        self.spent_s = 0.0
        self._clock = clock
        self._rested_s = 0.0  # how much of `spent_s` it has rested for
        self._resumed_at = 0.0
        self._caller: greenlet | None = None

    async def run(self, evaluate: Callable[[], T]) -> T:
        """Return the result of `evaluate`, or raise its error."""

        def metered() -> T:
            METER.set(self)  # A greenlet has a context of its own.
            return evaluate()

        runner = greenlet(metered)
        self._caller = runner.parent
        try:
            while True:
                if (owed_s := self.spent_s - self._rested_s) >= TURN_S:
                    self._rested_s = self.spent_s
                    await asyncio.sleep(owed_s)
                self._resumed_at = self._clock()
                try:
                    result: T = runner.switch()
                finally:
                    self.spent_s += self._clock() - self._resumed_at
                if runner.dead:
                    return result
        finally:
            if runner:  # It was cancelled while it rested.
                runner.throw()

    def check(self) -> None:
        if self._caller is not None and self.spent_s - self._rested_s + self._clock() - self._resumed_at >= TURN_S:
            self._caller.switch()
