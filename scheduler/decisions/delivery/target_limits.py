"""How many of a target's runs may start now, under its own limits and while it has asked for a pause."""

import math
import sys
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.delivery.admission import RECHECK_S, UNLIMITED, Allowance, wait_after_lease_s
from scheduler.decisions.delivery.rate_limits import SlidingWindow
from scheduler.targets.sender import MAX_SLOWDOWN_S
from schemas.times import format_instant
from schemas.vocabulary import SlowdownCause

RAMP_S = 8  # after a slowdown, one attempt may be in flight, and twice as many with each second
_AHEAD_S = 0.2  # how far attempts may run ahead of an even pace, so that they can start in batches
_SHORTEST_WAIT_S = 0.005
_CAUSES: dict[SlowdownCause, str] = {"retry_after": "answered with Retry-After", "no_token": "got no OAuth token"}


class Slowdown(NamedTuple):
    until: datetime
    cause: SlowdownCause

    def applies(self, now: datetime) -> bool:
        """Return whether it or its ramp lasts. One that lies too far ahead was set before the clock stepped back."""
        return -RAMP_S < (self.until - now).total_seconds() <= MAX_SLOWDOWN_S + 1


class TargetLimits(NamedTuple):
    rate_per_s: float | None
    max_inflight: int | None
    slowdown: Slowdown | None  # only if it applies


class TargetRate:
    """A target's recent attempts. They are spread evenly, and no second has more than the rate, rounded up."""

    def __init__(self) -> None:
        self._window = SlidingWindow()
        self._next_at = -math.inf  # when the next attempt is due, at an even pace

    def room(self, per_s: float, now: float) -> int:
        self._next_at = min(self._next_at, now + 2 * _AHEAD_S + 1 / per_s)  # after an edit, or a step of the clock
        on_pace = math.floor((now - max(self._next_at, now) + _AHEAD_S) * per_s) + 1
        return max(0, min(on_pace, self._window.room(per_s if per_s < 1 else math.ceil(per_s), now)))

    def opens_in(self, per_s: float, now: float) -> float:
        ahead_s = self._next_at - _AHEAD_S - now
        return ahead_s if ahead_s > 0 else self._window.opens_in(now)

    def postpone(self, per_s: float, now: float) -> None:
        """Take the last batch of attempts as starting only now, because its requests have not gone out yet."""
        self._next_at = now + 2 * _AHEAD_S + 1 / per_s

    def spend(self, per_s: float, now: float) -> None:
        self._window.spend(now)
        self._next_at = max(self._next_at, now) + 1 / per_s


def slowdown_after(now: datetime, wait_s: float, cause: SlowdownCause) -> Slowdown:
    return Slowdown(now + timedelta(seconds=min(wait_s, MAX_SLOWDOWN_S)), cause)


def allowance(
    limits: TargetLimits, now: datetime, *, leased_at: datetime, rate: TargetRate, in_flight: int
) -> Allowance:
    """Return what the target's lanes may start. `leased_at` is when this worker took the tenant's partition."""
    most = limits.max_inflight or sys.maxsize
    if limits.slowdown:
        since_s = (now - limits.slowdown.until).total_seconds()
        if since_s < 0:
            return Allowance(0, -since_s)
        most = min(most, 2 ** int(since_s))
    if in_flight >= most:
        return Allowance(0, RECHECK_S, at_inflight_quota=True)
    allowed = _by_rate(limits.rate_per_s, now, leased_at, rate) if limits.rate_per_s else UNLIMITED
    return allowed._replace(runs=min(allowed.runs, most - in_flight))


def _by_rate(per_s: float, now: datetime, leased_at: datetime, rate: TargetRate) -> Allowance:
    if wait_s := wait_after_lease_s(leased_at, now, window_s=max(1, 1 / per_s)):
        return Allowance(0, wait_s)
    if room := rate.room(per_s, now.timestamp()):
        return Allowance(room)
    return Allowance(0, max(_SHORTEST_WAIT_S, rate.opens_in(per_s, now.timestamp())))


def why_runs_wait(name: str, held: bool, limits: TargetLimits | None, now: datetime) -> str | None:
    """Return what about the target can keep a ready run waiting, if anything can."""
    if held:
        return f"its target {name} is held"
    if limits is None:
        return None
    if slowdown := limits.slowdown:
        until = format_instant(slowdown.until + timedelta(microseconds=999_999))
        state = f"gets nothing until {until}" if now < slowdown.until else "is being called slowly at first"
        return f"its target {name} {_CAUSES[slowdown.cause]}, and {state}"
    named = {"rate_per_s": limits.rate_per_s, "max_inflight": limits.max_inflight}
    limit = " and ".join(f"{field}={value:g}" for field, value in named.items() if value)
    return f"it waits for room under {limit} of its target {name}"
