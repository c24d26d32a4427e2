"""Each tenant's debt: the processor time that its requests took lately. A large debt makes a tenant costly."""

import logging
import math
import time

from cachetools import TTLCache

from scheduler.api.metrics import LIMITED

log = logging.getLogger(__name__)

FORGIVEN_PER_S = 0.05  # A tenant that costs less than this share of a core never becomes costly.
COSTLY_DEBT_S = 0.2
MAX_DEBT_S = 0.6
LOG_EVERY_S = 10


class CpuDebts:
    """A tenant's debt grows by what it is charged, and shrinks by `FORGIVEN_PER_S` each second."""

    def __init__(self) -> None:
        self._repaid_at: TTLCache[str, float] = TTLCache(math.inf, MAX_DEBT_S / FORGIVEN_PER_S)
        self._logged: TTLCache[tuple[str, str], None] = TTLCache(math.inf, LOG_EVERY_S)

    def debt_s(self, account: str) -> float:
        return max(self._repaid_at.get(account, 0) - time.monotonic(), 0) * FORGIVEN_PER_S

    def is_costly(self, account: str) -> bool:
        return self.debt_s(account) > COSTLY_DEBT_S

    def charge(self, account: str, seconds: float) -> None:
        debt_s = min(self.debt_s(account) + seconds, MAX_DEBT_S)
        self._repaid_at[account] = time.monotonic() + debt_s / FORGIVEN_PER_S

    def report_limited(self, tenant_id: str, cause: str, route: str) -> None:
        """Count a request that was slowed or refused. Each tenant and cause is logged once in `LOG_EVERY_S`."""
        LIMITED.labels(cause).inc()
        if (tenant_id, cause) not in self._logged:
            self._logged[tenant_id, cause] = None
            log.warning("limiting a tenant's requests", extra={"tenant_id": tenant_id, "cause": cause, "route": route})
