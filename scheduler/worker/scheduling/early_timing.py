"""Deciding batches before their instant, and checking at the instant that the tick would have decided the same.

A decision depends on the schedule, its open runs, its tenant and the hold on dispatch:

- The due row's lock keeps the schedule as it is, and keeps new runs from being added. A schedule that has an open run
  is left to the tick, because that run may still end.
- Nothing locks the tenant's policy, its calendars, whether it sends commands, or the hold. `confirm` reads them again.
- The dispatcher goes on using the tenant's rate, so room in it is reserved for the delivered runs.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.operations.transactions import Transaction
from scheduler.storage import calendar_revisions, open_runs, service_switches, timer_holds
from scheduler.storage.calendar_revisions import CalendarsMark
from scheduler.storage.database import Connection
from scheduler.storage.tenants import load_policies
from scheduler.worker.scheduling.timing import BatchTime

AbandonCause = Literal["edited", "changed", "interrupted"]


class Abandoned(Exception):
    """An early transaction is rolled back, and its rows are left to the tick."""

    def __init__(self, cause: AbandonCause) -> None:
        self.cause = cause


class EarlyTiming:
    """The `Timing` of one transaction whose batches are decided as if it were their instant."""

    def __init__(self, instant: datetime) -> None:
        self.delivered = 0
        self._instant = instant
        self._tenants: dict[str, TenantPolicy] = {}
        self._calendars: dict[str, CalendarsMark] = {}
        self._commanding: set[str] = set()
        self._reserved: set[TenantRate] = set()

    async def begin(self, tx: Transaction, due_rows: Sequence[DueRow]) -> BatchTime:
        present = await tx.now()
        new = {due_row.tenant_id for due_row in due_rows} - self._tenants.keys()
        if new and present <= self._instant:  # A batch that begins after the instant is left to the tick.
            self._calendars |= await calendar_revisions.marks(tx.conn, new)
            self._commanding |= await timer_holds.with_sources(tx.conn, new)
        return BatchTime(present=present, decided_at=self._instant)

    def note_policies(self, tenants: Mapping[str, TenantPolicy]) -> None:
        for tenant_id, policy in tenants.items():
            if self._tenants.setdefault(tenant_id, policy) != policy:
                raise Abandoned("changed")

    async def count_open_runs(
        self, conn: Connection, trigger_ids: Sequence[str]
    ) -> tuple[dict[str, OpenRuns], set[str]]:
        """Postpone the schedules that got a run between the reading of their rows and the locking."""
        return {}, set(await open_runs.count(conn, trigger_ids, up_to=1))

    def use_rate(self, rate: TenantRate, runs: int, at: datetime) -> None:
        rate.reserve(at.timestamp(), runs)
        self._reserved.add(rate)

    def note_delivered(self, runs: Sequence[Run], at: datetime) -> None:
        self.delivered += len(runs)

    async def confirm(self, conn: Connection) -> None:
        """Raise `Abandoned` unless the decisions still stand. Call it once the instant has come."""
        if (
            await load_policies(conn, self._tenants) != self._tenants
            or await calendar_revisions.marks(conn, self._tenants) != self._calendars
            or await timer_holds.with_sources(conn, self._tenants) != self._commanding
            or await service_switches.dispatch_held(conn)
        ):
            raise Abandoned("changed")

    def end_reservations(self, spent_at: datetime | None) -> None:
        """Count the reserved runs against their rates from that time, or give their room back."""
        while self._reserved:
            runs = (rate := self._reserved.pop()).release()
            if spent_at:
                rate.spend(spent_at.timestamp(), runs, paced=False)
