"""The timer by which the tick and the dispatcher look for work whose wake-up hint was lost."""

import time

from schemas.loop import align_wakeup

_TIMER_ERROR_S = 0.005  # A timer may fire this much too early.


class Poll:
    def __init__(self, every_s: float) -> None:
        self._every_s = every_s
        self._next = 0.0

    @property
    def wait_s(self) -> float:
        """The time until the next poll, or 0 if it is due."""
        wait_s = self._next - time.monotonic()
        return wait_s if wait_s > _TIMER_ERROR_S else 0

    def looked(self, began: float) -> None:
        """Schedule the poll after the one that `began` then. A slow one is repeated less often."""
        now = time.monotonic()
        self._next = now + align_wakeup(max(self._every_s, min(30 * (now - began), 30)))

    def hurry(self) -> None:
        """Make the next poll due now."""
        self._next = 0
