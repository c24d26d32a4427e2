"""Each tenant's share of the worker's CPU for evaluating its rules and calendars.

Deciding a row may take `FREE_S`. A tenant that takes more runs up a debt, which it pays off at `REPAID_PER_S`. Once it
owes `CREDIT_S` its evaluation is interrupted, and the tenant is *throttled* until the debt is paid. The
tick and the prefetcher pass over a throttled tenant, and `throttled_tick.py` decides its rows. So whatever a
tenant's rules are, they delay the others for about `CREDIT_S` at a time.
"""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

from scheduler.decisions.scheduling.scanner import START, IndexKey
from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.metrics import THROTTLED_AGE, THROTTLED_CPU, THROTTLED_TENANTS
from schemas.placement import partition_of

log = logging.getLogger(__name__)

FREE_S = 0.0004  # several times what an ordinary row takes with nothing cached
CREDIT_S = 0.03
REPAID_PER_S = 0.02
_MAX_DEBT_S = 0.2  # so that a tenant is back ten seconds after its last costly work
_LOGGED_FROM_S = 0.25
_LOGGED_EVERY_S = 60


@dataclass(slots=True)
class ThrottledTenant:
    tenant_id: str
    partition_id: int
    cursor: IndexKey = START  # where the next read of its due rows starts
    through: datetime = LONG_AGO  # the present round takes the rows that were due by then
    next_step_at: float = 0
    in_progress: bool = False  # a step of it is under way
    behind_s: float = 0
    unlogged_s: float = 0
    logs_from: float = 0


class CpuShares:
    def __init__(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a tenant's throttling begins or ends."""
        self.throttled: dict[str, ThrottledTenant] = {}
        self._on_change = on_change
        self._paid_at: dict[str, float] = {}

    def credit_s(self, tenant_id: str) -> float:
        """Return how much more the tenant may owe before it is throttled."""
        if (paid_at := self._paid_at.get(tenant_id)) is None:
            return CREDIT_S
        return CREDIT_S - max(0.0, paid_at - time.monotonic()) * REPAID_PER_S

    def charge(self, tenant_id: str, cpu_s: float) -> None:
        now = time.monotonic()
        paid_at = max(now, self._paid_at.get(tenant_id, now)) + max(0.0, cpu_s) / REPAID_PER_S
        self._paid_at[tenant_id] = min(paid_at, now + _MAX_DEBT_S / REPAID_PER_S)

    def throttle(self, tenant_id: str) -> None:
        if tenant_id not in self.throttled:
            self.throttled[tenant_id] = ThrottledTenant(tenant_id, partition_of(tenant_id))
            self._on_change()

    def record_step(self, tenant: ThrottledTenant, cpu_s: float, rows: int) -> None:
        """Charge a step of the throttled tick, and log the tenant once it has cost enough to matter."""
        self.charge(tenant.tenant_id, cpu_s - rows * FREE_S)
        THROTTLED_CPU.inc(cpu_s)
        tenant.unlogged_s += cpu_s
        if tenant.unlogged_s >= _LOGGED_FROM_S and (now := time.monotonic()) >= tenant.logs_from:
            cost = {"cpu_s": round(tenant.unlogged_s, 2), "behind_s": round(tenant.behind_s, 1)}
            message = "throttling a tenant whose rules or calendars are costly to evaluate"
            log.warning(message, extra={"tenant_id": tenant.tenant_id} | cost)
            tenant.unlogged_s, tenant.logs_from = 0, now + _LOGGED_EVERY_S

    def release(self, partitions: Collection[int]) -> None:
        """Stop throttling the tenants that have had a step and paid their debt, and those of other workers."""
        now = time.monotonic()
        self._paid_at = {tenant_id: paid_at for tenant_id, paid_at in self._paid_at.items() if paid_at > now}
        for tenant in list(self.throttled.values()):
            paid = tenant.next_step_at and tenant.tenant_id not in self._paid_at
            if not tenant.in_progress and (paid or tenant.partition_id not in partitions):
                del self.throttled[tenant.tenant_id]
                self._on_change()
        THROTTLED_TENANTS.set(len(self.throttled))
        THROTTLED_AGE.set(max((tenant.behind_s for tenant in self.throttled.values()), default=0))
