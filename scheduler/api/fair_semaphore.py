"""A semaphore that shares bytes or request slots fairly among tenants."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

_SMALL_SHARE = 1 / 50


class _Waiter(NamedTuple):
    amount: int
    granted: asyncio.Future[None]


class FairSemaphore:
    """A tenant gets more only while it leaves about as much free as it then uses.

    So one tenant takes at most half, and the fuller it gets, the smaller are the amounts that still fit.
    Waiting tenants are served in the order of `rank`, and each one's own requests in the order of arrival.
    """

    def __init__(self, total: int, rank: Callable[[str], float]) -> None:
        self.total = total
        self.used = 0
        self._rank = rank
        self._used_by: Counter[str] = Counter()
        self._waiting: dict[str, deque[_Waiter]] = {}

    def used_by(self, account: str) -> int:
        return self._used_by[account]

    def has_better_waiter(self, account: str, margin: float) -> bool:
        """Tell whether a tenant is waiting whose rank is better than this one's by more than the margin."""
        return any(self._rank(other) + margin < self._rank(account) for other in self._waiting)

    def try_acquire(self, account: str, amount: int) -> bool:
        if self._used_by[account] + amount > self.total - self.used - amount + 1:
            return False
        self._used_by[account] += amount
        self.used += amount
        return True

    async def acquire(self, account: str, amount: int) -> None:
        """Wait until the amount fits. It must be at most half of the total."""
        if not self._waiting and self.try_acquire(account, amount):
            return
        waiter = _Waiter(amount, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(account, deque()).append(waiter)
        self._grant()
        try:
            await waiter.granted
        except asyncio.CancelledError:
            self.release(account, 0 if waiter.granted.cancelled() else amount)
            raise

    def release(self, account: str, amount: int) -> None:
        self.used -= amount
        self._used_by[account] -= amount
        if not self._used_by[account]:
            del self._used_by[account]
        self._grant()

    def _grant(self) -> None:
        largest = self.total
        for account in sorted(self._waiting, key=self._rank):
            queue = self._waiting[account]
            while queue:
                amount, granted = queue[0]
                if not granted.cancelled():
                    if amount > largest or not self.try_acquire(account, amount):
                        break
                    granted.set_result(None)
                    self._waiting[account] = self._waiting.pop(account)  # Among equal ranks, it is now the last.
                queue.popleft()
            if not queue:
                del self._waiting[account]
            elif not self._used_by[account]:
                # It would never find room if tenants of a worse rank kept taking what is released.
                largest = max(int(self.total * _SMALL_SHARE), 1)
