"""A tenant's dispatch rate, enforced over every window and not only on average. Times are in seconds."""

import math
from collections import deque

from scheduler.decisions.tenant_policy import TenantPolicy

# The tick and the dispatcher each read the clock and count a little later, so their times arrive out of order.
# The early tick also asks about a time that is still to come.
_REMEMBERED_S = 3
_STEPPED_BACK_S = 15  # longer than a transaction may stand still
_WAITERS_FIRST_S = 2  # twice the time after which the dispatcher comes back to a waiting lane


class SlidingWindow:
    """A sliding window of one second. For a rate under one a second, it is as long as one dispatch needs.

    What was spent after `now` counts too, so no window is exceeded in whatever order the callers come.
    """

    def __init__(self) -> None:
        self._length = 1.0
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0
        self._earlier: deque[tuple[float, int]] = deque()  # what has left the window, for a caller that lags
        self._forgotten_through = self._latest = -math.inf

    def is_far_ahead_of(self, now: float) -> bool:
        return self._latest > now + _STEPPED_BACK_S

    def room(self, per_s: float, now: float) -> int:
        if per_s <= 0:
            return 0
        if self.is_far_ahead_of(now):  # it was all spent before the clock stepped back
            self._forget_all()
        self._length = max(1.0, 1 / per_s)
        start = now - self._length
        self._move_to(start)
        return 0 if start < self._forgotten_through else max(0, max(1, int(per_s)) - self._total)

    def opens_in(self, now: float) -> float:
        return self._spent[0][0] + self._length - now if self._spent else self._length

    def spend(self, now: float, count: int = 1) -> None:
        self._latest = at = max(now, self._latest)
        before = self._spent.pop()[1] if self._spent and self._spent[-1][0] == at else 0
        self._spent.append((at, before + count))
        self._total += count

    def _move_to(self, start: float) -> None:
        spent, earlier = self._spent, self._earlier
        while spent and spent[0][0] <= start:
            earlier.append(spent.popleft())
            self._total -= earlier[-1][1]
        while earlier and earlier[-1][0] > start:
            spent.appendleft(earlier.pop())
            self._total += spent[0][1]
        while earlier and earlier[0][0] < self._latest - self._length - _REMEMBERED_S:
            self._forgotten_through = earlier.popleft()[0]

    def _forget_all(self) -> None:
        self._spent.clear()
        self._earlier.clear()
        self._total, self._forgotten_through, self._latest = 0, -math.inf, -math.inf


class TenantRate:
    """A tenant's recent dispatches. All count against its rate, and paced ones also against their share of it."""

    def __init__(self) -> None:
        self._all = SlidingWindow()
        self._paced = SlidingWindow()
        self._waited_at = -math.inf
        self._reserved, self._reserved_for = 0, math.inf

    def room(self, tenant: TenantPolicy, now: float, *, paced: bool) -> int:
        """Return how many queued runs may start, and note if they must wait for the rate."""
        per_s = tenant.quota_dispatch_per_s or 0
        if not (room := self._unreserved(per_s, now)):
            self._waited_at = now
        paced_room = self._paced.room(per_s * tenant.catchup_rate_pct / 100, now)
        return min(room, paced_room) if paced else room

    def room_at_once(self, per_s: int, now: float, at: float) -> int:
        """Return how many new runs may start `at` a time without being queued: none while queued ones wait."""
        if abs(now - self._waited_at) < _WAITERS_FIRST_S or self._all.is_far_ahead_of(now):
            return 0
        return self._unreserved(per_s, at)

    def reserve(self, at: float, count: int) -> None:
        """Keep room for runs that will start at a coming time. All reservations must be for the same time."""
        self._reserved, self._reserved_for = self._reserved + count, at

    def release(self) -> int:
        """End the reservations, and return how many runs they were for."""
        count, self._reserved, self._reserved_for = self._reserved, 0, math.inf
        return count

    def _unreserved(self, per_s: int, now: float) -> int:
        return max(0, self._all.room(per_s, now) - (self._reserved if now > self._reserved_for - 1 else 0))

    def opens_in(self, tenant: TenantPolicy, now: float) -> float:
        """Return the seconds until a lane that has no room may have some."""
        return (self._paced if self.room(tenant, now, paced=False) else self._all).opens_in(now)

    def spend(self, now: float, count: int = 1, *, paced: bool) -> None:
        self._all.spend(now, count)
        if paced:
            self._paced.spend(now, count)
