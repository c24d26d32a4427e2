"""Deciding batches before their instant, and checking at the instant that the tick would have decided the same.

A decision depends on the schedule, its open runs, its tenant and the hold on dispatch:

- The due row's lock keeps the schedule as it is, and keeps new runs from being added. A schedule that has an open run
  is left to the tick, because that run may still end.
- Nothing locks the tenant's policy, its calendars, whether it sends commands, or the hold. `confirm` reads them again.
- The dispatcher goes on using the tenant's rate, so room in it is reserved for the delivered runs.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from scheduler.decisions.delivery.admission import room_at_once
from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.planner import TickContext
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.operations.transactions import Transaction
from scheduler.storage import calendar_revisions, open_runs, service_switches, timer_holds
from scheduler.storage.calendar_revisions import CalendarsMark
from scheduler.storage.database import Connection
from scheduler.storage.tenants import load_policies
from scheduler.worker.context import WorkerContext
from scheduler.worker.scheduling.batch import BatchDecider
from scheduler.worker.scheduling.batch_inputs import BatchCalendars
from scheduler.worker.scheduling.evaluators import Evaluator

AbandonCause = Literal["edited", "changed", "interrupted"]


class Abandoned(Exception):
    """An early transaction is rolled back, and its rows are left to the tick."""

    def __init__(self, cause: AbandonCause) -> None:
        self.cause = cause


class EarlyDecider(BatchDecider):
    """Decides the batches of one transaction as if it were their instant."""

    def __init__(self, context: WorkerContext, instant: datetime) -> None:
        super().__init__(context)
        self.delivered = 0
        self._instant = self._present = instant
        self._tenants: dict[str, TenantPolicy] = {}
        self._calendars: dict[str, CalendarsMark] = {}
        self._commanding: set[str] = set()
        self._reserved: set[TenantRate] = set()

    async def decide(self, tx: Transaction, due_rows: Sequence[DueRow], evaluator: Evaluator) -> set[str]:
        if new := {due_row.tenant_id for due_row in due_rows} - self._tenants.keys():
            self._calendars |= await calendar_revisions.marks(tx.conn, new)
            self._commanding |= await timer_holds.with_sources(tx.conn, new)
        return await super().decide(tx, due_rows, evaluator)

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

    async def _now(self, tx: Transaction) -> datetime:
        self._present = await tx.now()
        return self._instant

    async def _open_runs(self, conn: Connection, due_rows: Sequence[DueRow]) -> tuple[dict[str, OpenRuns], set[str]]:
        """Postpone the schedules that got a run between the reading of their rows and the locking."""
        counts = await open_runs.count(conn, [due_row.trigger_id for due_row in due_rows], 1)
        return {}, {trigger_id for trigger_id, count in counts.items() if count.total}

    async def _tick_contexts(
        self, tx: Transaction, due_rows: Sequence[DueRow], calendars: BatchCalendars, now: datetime
    ) -> dict[str, TickContext]:
        tick_contexts = await super()._tick_contexts(tx, due_rows, calendars, now)
        for tenant_id, tick_context in tick_contexts.items():
            if self._tenants.setdefault(tenant_id, tick_context.tenant) != tick_context.tenant:
                raise Abandoned("changed")
        return tick_contexts

    def _take_room(self, tenant_id: str, per_s: int, wanted: int, leased_at: datetime, now: datetime) -> int:
        rate = self._context.rates[tenant_id]
        if taken := min(wanted, room_at_once(per_s, self._present, now, leased_at=leased_at, rate=rate)):
            rate.reserve(now.timestamp(), taken)
            self._reserved.add(rate)
        return taken

    def _note_delivered(self, runs: Sequence[Run], now: datetime) -> None:
        self.delivered += len(runs)
