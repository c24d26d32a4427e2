"""Enforcing `quota_triggers`."""

import time
from collections.abc import Mapping

from scheduler.storage import quota_use
from scheduler.storage.database import Connection
from scheduler.storage.quota_use import QuotaUse
from schemas.errors import Conflict

_KEPT_S = 3600


def check_quota(quota: int, count: int) -> None:
    if count > quota:
        raise Conflict(f"quota_triggers allows {quota} schedules, and this would make {count}", cause="quota_triggers")


class ScheduleCounts:
    """Remembers how many schedules tenants have at most, so that only those near their quota are counted again."""

    def __init__(self) -> None:
        self._known: dict[str, QuotaUse] = {}
        self._since = time.monotonic()

    async def read(self, conn: Connection, exact_above: Mapping[str, int], *, has_deleted: bool) -> dict[str, int]:
        """Return each locked tenant's count, or an upper bound for it that is within the tenant's given number.

        The transaction must have written the audit entries of all its creations and deletions. If it `has_deleted`
        schedules, its figures are not remembered, because they would be too low after a rollback.
        """
        if time.monotonic() - self._since > _KEPT_S:
            self._known, self._since = {}, time.monotonic()
        earlier = [self._known[each] for each in exact_above if each in self._known]
        bounds = await quota_use.at_most(conn, earlier, exact_above)
        found = {use.tenant_id: use for use in bounds if use.schedules <= exact_above[use.tenant_id]}
        found |= {use.tenant_id: use for use in await quota_use.count(conn, exact_above.keys() - found.keys())}
        if not has_deleted:
            self._known |= found
        return {tenant_id: use.schedules for tenant_id, use in found.items()}
