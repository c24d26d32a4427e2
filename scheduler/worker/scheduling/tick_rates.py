"""The tick's use of `quota_dispatch_per_s`, whose windows it shares with the dispatcher."""

from datetime import datetime

from scheduler.decisions.delivery.admission import room_at_once
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.worker.context import WorkerContext
from schemas.placement import partition_of


class TickRates:
    """Await nothing between `allows` and `spend`. What a transaction spends stays spent if it then fails."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context

    def room(self, tenant: TenantPolicy, now: datetime) -> int:
        """Return how many runs the tenant's rate lets the tick deliver. It is 0 for a tenant that has no rate."""
        if not (per_s := tenant.quota_dispatch_per_s):
            return 0
        leased_at = self._context.partitions.get(partition_of(tenant.tenant_id), now)
        return room_at_once(per_s, now, leased_at=leased_at, rate=self._context.rates[tenant.tenant_id])

    def allows(self, tenant: TenantPolicy, runs: int, now: datetime) -> bool:
        return tenant.quota_dispatch_per_s is None or runs <= self.room(tenant, now)

    def spend(self, tenant: TenantPolicy, runs: int, now: datetime) -> None:
        if tenant.quota_dispatch_per_s is not None:
            self._context.rates[tenant.tenant_id].spend(now.timestamp(), runs, paced=False)
