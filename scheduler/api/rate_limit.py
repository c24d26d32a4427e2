"""A token bucket for each bearer token, which holds one second's worth of requests."""

from scheduler.api.problems import TooManyRequests


class RateLimit:
    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._full_at: dict[bytes, float] = {}
        self._swept_at = 0.0

    def admit(self, key: bytes, now: float) -> None:
        """`now` is on a monotonic clock."""
        if now - self._swept_at > 1:
            self._full_at = {known: full_at for known, full_at in self._full_at.items() if full_at > now}
            self._swept_at = now
        refill_s = max(self._full_at.get(key, now) - now, 0)
        if refill_s * self._per_second > self._per_second - 1 + 1e-3:  # the margin is for rounding
            raise TooManyRequests(f"this key has made more than {self._per_second:,} requests a second")
        self._full_at[key] = now + refill_s + 1 / self._per_second
