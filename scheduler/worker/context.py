"""What a worker's loops share."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from scheduler.decisions.delivery.outbox_limits import OutboxUsage
from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.metrics import SUCCESSES_WITHHELD, count_runs
from scheduler.operations.transactions import Resources, Transaction
from scheduler.storage import leases
from scheduler.storage.wakeups import Wakeups
from scheduler.worker.best_effort_queue import BestEffortQueue
from scheduler.worker.capabilities import Capabilities
from scheduler.worker.cpu_shares import CpuShares
from scheduler.worker.version_cache import VersionCache
from schemas.events import BestEffortEvent

# After this long, another worker's `run.started` has been either written to Kafka or dropped.
START_SETTLED_AFTER = timedelta(minutes=1)
# How long catch-up waits for the projections. Takeovers within three times as long share one wait.
PROJECTIONS_AWAITED = timedelta(minutes=1)


class LeaseLost(Exception):
    """The partition is no longer this worker's, so the transaction was rolled back."""


@dataclass
class WorkerContext:
    resources: Resources
    owner_id: str
    versions: VersionCache
    best_effort: BestEffortQueue
    on_wakeups: Callable[[Wakeups], None]
    shares: CpuShares
    outbox: OutboxUsage  # replaced at each count
    capabilities: Capabilities = field(default_factory=Capabilities)
    rates: defaultdict[str, TenantRate] = field(default_factory=lambda: defaultdict(TenantRate))  # by tenant

    # Kept current by the loops that watch them.
    partitions: dict[int, datetime] = field(default_factory=dict)  # those leased, and since when
    projections_awaited_since: datetime = LONG_AGO

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Open a transaction whose best-effort events and hints go out only after the commit."""
        async with self.resources.database.transaction() as conn:
            tx = Transaction(self.resources, conn)
            yield tx
            self.outbox.add(tx.events.outbox)
            await tx.flush()
            events = await self.best_effort_in_order(tx)
        if events:
            self.best_effort.send(events)
        count_runs(tx.runs_ended)
        self.on_wakeups(tx.wakeups)

    @asynccontextmanager
    async def long_transaction(self, partition_id: int) -> AsyncIterator[Transaction]:
        """Open a transaction that may take long.

        It locks the lease only at its end, so a hand-over never waits for it.
        """
        async with self.transaction() as tx:
            yield tx
            if not await leases.lock_owned(tx.conn, self.owner_id, [partition_id]):
                raise LeaseLost

    async def best_effort_in_order(self, tx: Transaction) -> list[BestEffortEvent]:
        """Return the best-effort events, without any success that could overtake a start which another worker sent."""
        events = tx.events.best_effort
        if all(event.follows is None or event.follows[0] == self.owner_id for event in events):
            return events
        settled = await tx.now() - START_SETTLED_AFTER
        kept = [e for e in events if e.follows is None or e.follows[0] == self.owner_id or e.follows[1] < settled]
        SUCCESSES_WITHHELD.inc(len(events) - len(kept))
        return kept
