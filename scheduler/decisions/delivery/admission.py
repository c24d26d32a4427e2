"""How many of a lane's ready runs may start now, under the tenant's status and quotas."""

import sys
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.spec import ScheduleSpec
from scheduler.decisions.tenant_policy import TenantPolicy

RECHECK_S = 0.5  # for a lane that waits on something whose end cannot be foreseen
_RATE_WINDOW_S = 1.0
_SHORTEST_WAIT_S = 0.005


class Allowance(NamedTuple):
    """How many runs may start. If none may, how long the lane should wait before it is tried again."""

    runs: int
    wait_s: float = 0
    at_inflight_quota: bool = False  # so the wait can end as soon as one of the tenant's runs does


UNLIMITED = Allowance(sys.maxsize)


def allowance(
    tenant: TenantPolicy,
    now: datetime,
    *,
    paced: bool,
    destination_closed: bool,
    leased_at: datetime,
    rate: TenantRate | None,
    in_flight: int,
) -> Allowance:
    """Return what one of the tenant's lanes may start.

    `destination_closed` says that the lane's target is held, or that the outbox is full for a lane of events.
    `leased_at` is when this worker took the tenant's partition, and `rate` what it has started since, if anything.
    """
    if tenant.blocked_reason or destination_closed:
        return Allowance(0, RECHECK_S)
    allowed = UNLIMITED
    if tenant.quota_dispatch_per_s is not None:
        allowed = _by_rate(tenant, now, paced, leased_at, rate or TenantRate())
    if allowed.runs and tenant.quota_inflight is not None:
        if in_flight >= tenant.quota_inflight:
            return Allowance(0, RECHECK_S, at_inflight_quota=True)
        return Allowance(min(allowed.runs, tenant.quota_inflight - in_flight))
    return allowed


def wait_after_lease_s(leased_at: datetime, now: datetime, window_s: float = _RATE_WINDOW_S) -> float:
    """Return how long a rate still allows nothing, because the partition's last owner may have spent a whole window."""
    return max(0, window_s - abs(now - leased_at).total_seconds())


def _by_rate(tenant: TenantPolicy, now: datetime, paced: bool, leased_at: datetime, rate: TenantRate) -> Allowance:
    if wait_s := wait_after_lease_s(leased_at, now):
        return Allowance(0, wait_s)
    if room := rate.room(tenant, now.timestamp(), paced=paced):
        return Allowance(room)
    return Allowance(0, min(_RATE_WINDOW_S, max(_SHORTEST_WAIT_S, rate.opens_in(tenant, now.timestamp()))))


def room_at_once(per_s: int, now: datetime, at: datetime, *, leased_at: datetime, rate: TenantRate) -> int:
    """Return how many runs of a tenant with that rate the tick may deliver `at` a time, which is `now` or later."""
    if at < leased_at or wait_after_lease_s(leased_at, at):
        return 0
    return rate.room_at_once(per_s, now.timestamp(), at.timestamp())


def counts_as_in_flight(spec: ScheduleSpec) -> bool:
    """Return whether a started run counts against `quota_inflight`. An event that needs no report ends at once."""
    return spec.target_id is not None or spec.completion == "reported"
