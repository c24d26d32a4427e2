"""Counting each tenant's rows in the outbox, so that a tenant with too many delays only itself."""

import logging
import time
from collections.abc import Mapping, Sequence

from scheduler.decisions.delivery.outbox_limits import Amount, OutboxUsage, overflowing
from scheduler.metrics import OUTBOX_BYTES, OUTBOX_FULL_TENANTS, OUTBOX_ROWS
from scheduler.storage import outbox
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop
from schemas.placement import partition_of

log = logging.getLogger(__name__)

_LOG_EVERY_S = 300
_MAX_TENANTS_LOGGED = 10


class OutboxMonitor(Loop):
    """Counts the outbox. A count reads every waiting row, so a long backlog is counted less often.

    Between counts the worker adds what it writes itself, which is all that its tenants' runs publish.
    """

    name = "outbox"
    idle_ratio = 30

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._logged_at: dict[str, float] = {}

    async def run_once(self) -> float:
        context, limit = self._context, self._context.outbox.limit
        async with context.resources.database.connection() as conn:
            counted = await outbox.count_by_tenant(conn)
            context.outbox = OutboxUsage(limit, counted)
            await outbox.mark_overflowing(conn, context.partitions, self._own(overflowing(limit, counted)))
        full = self._own([tenant_id for tenant_id in counted if context.outbox.is_full(tenant_id)])
        OUTBOX_ROWS.set(sum(amount.rows for amount in counted.values()))
        OUTBOX_BYTES.set(sum(amount.bytes for amount in counted.values()))
        OUTBOX_FULL_TENANTS.set(len(full))
        self._log(full, counted)
        return 1

    def _own(self, tenant_ids: Sequence[str]) -> list[str]:
        return [tenant_id for tenant_id in tenant_ids if partition_of(tenant_id) in self._context.partitions]

    def _log(self, full: Sequence[str], counted: Mapping[str, Amount]) -> None:
        """Log the full tenants with the most bytes, each once in five minutes."""
        now = time.monotonic()
        self._logged_at = {tenant_id: at for tenant_id, at in self._logged_at.items() if now - at < _LOG_EVERY_S}
        for tenant_id in sorted(full, key=lambda each: -counted[each].bytes)[:_MAX_TENANTS_LOGGED]:
            if tenant_id not in self._logged_at:
                self._logged_at[tenant_id] = now
                usage = {"tenant_id": tenant_id, **counted[tenant_id]._asdict()}
                log.warning("a tenant's share of the outbox is full, so its event runs wait", extra=usage)
