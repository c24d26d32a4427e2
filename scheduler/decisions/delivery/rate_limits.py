"""A tenant's dispatch rate, enforced over every window and not only on average. Times are in seconds."""

from collections import deque

from scheduler.decisions.tenant_policy import TenantPolicy


class SlidingWindow:
    """A sliding window of one second. For a rate under one a second, it is as long as one dispatch needs."""

    def __init__(self) -> None:
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0
        self._length = 1.0

    def room(self, per_s: float, now: float) -> int:
        if per_s <= 0:
            return 0
        self._length = max(1.0, 1 / per_s)
        # What lies far ahead of `now` was spent before the clock stepped back.
        while self._spent and not now - self._length < self._spent[0][0] <= now + self._length:
            self._total -= self._spent.popleft()[1]
        return max(0, max(1, int(per_s)) - self._total)

    def opens_in(self, now: float) -> float:
        return self._spent[0][0] + self._length - now if self._spent else self._length

    def spend(self, now: float) -> None:
        earlier = self._spent.pop()[1] if self._spent and self._spent[-1][0] == now else 0
        self._spent.append((now, earlier + 1))
        self._total += 1


class TenantRate:
    """A tenant's recent dispatches. All count against its rate, and paced ones also against their share of it."""

    def __init__(self) -> None:
        self._all = SlidingWindow()
        self._paced = SlidingWindow()

    def room(self, tenant: TenantPolicy, now: float, *, paced: bool) -> int:
        per_s = tenant.quota_dispatch_per_s or 0
        room = self._all.room(per_s, now)
        paced_room = self._paced.room(per_s * tenant.catchup_rate_pct / 100, now)
        return min(room, paced_room) if paced else room

    def opens_in(self, tenant: TenantPolicy, now: float) -> float:
        """Return the seconds until a lane that has no room may have some."""
        return (self._paced if self.room(tenant, now, paced=False) else self._all).opens_in(now)

    def spend(self, now: float, *, paced: bool) -> None:
        self._all.spend(now)
        if paced:
            self._paced.spend(now)
