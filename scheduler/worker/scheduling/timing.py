"""The steps of deciding a batch that depend on whether its instants have come."""

import random
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.metrics import observe_delays
from scheduler.operations.transactions import Transaction
from scheduler.storage import open_runs
from scheduler.storage.database import Connection

_LONG_BACKLOG = 32
_LONG_BACKLOGS_PER_BATCH = 40


class BatchTime(NamedTuple):
    present: datetime
    decided_at: datetime  # the present, or the coming instant of a batch that is decided early


class Timing(Protocol):
    """`OnTime` is for rows that are due, and `early_timing.EarlyTiming` for rows that soon will be."""

    async def begin(self, tx: Transaction, due_rows: Sequence[DueRow]) -> BatchTime:
        """Return the batch's time. This comes before anything is read that the batch is decided by."""

    def note_policies(self, tenants: Mapping[str, TenantPolicy]) -> None:
        """Take note of the policies under which the batch is decided."""

    async def count_open_runs(
        self, conn: Connection, trigger_ids: Sequence[str]
    ) -> tuple[dict[str, OpenRuns], set[str]]:
        """Return each schedule's open runs, and the schedules that are left for a later batch."""

    def use_rate(self, rate: TenantRate, runs: int, at: datetime) -> None:
        """Count delivered runs against their tenant's rate."""

    def note_delivered(self, runs: Sequence[Run], at: datetime) -> None:
        """Take note of the runs that were delivered without being queued."""


class OnTime:
    """Decides at the present time."""

    async def begin(self, tx: Transaction, due_rows: Sequence[DueRow]) -> BatchTime:
        now = await tx.now()
        return BatchTime(present=now, decided_at=now)

    def note_policies(self, tenants: Mapping[str, TenantPolicy]) -> None:
        """Do nothing, because the commit follows at once."""

    async def count_open_runs(
        self, conn: Connection, trigger_ids: Sequence[str]
    ) -> tuple[dict[str, OpenRuns], set[str]]:
        """Count them, and postpone some schedules if many have long backlogs, which are slow to count."""
        counts = await open_runs.count(conn, trigger_ids, _LONG_BACKLOG)
        long = [trigger_id for trigger_id, count in counts.items() if count.total == _LONG_BACKLOG]
        random.shuffle(long)
        if long:
            counted = long[:_LONG_BACKLOGS_PER_BATCH]
            fresh = await open_runs.count(conn, counted)
            counts |= {trigger_id: fresh.get(trigger_id, OpenRuns()) for trigger_id in counted}
        return counts, set(long[_LONG_BACKLOGS_PER_BATCH:])

    def use_rate(self, rate: TenantRate, runs: int, at: datetime) -> None:
        rate.spend(at.timestamp(), runs, paced=False)

    def note_delivered(self, runs: Sequence[Run], at: datetime) -> None:
        observe_delays((run.due_at for run in runs if not run.paced), at)
