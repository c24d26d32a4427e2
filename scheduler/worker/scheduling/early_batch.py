"""Deciding batches before their instant, and checking at the instant that the tick would have decided the same.

A decision depends on the schedule, its open runs, its tenant and the hold on dispatch:

- The due row's lock keeps the schedule as it is, and keeps new runs from being added. A schedule that has an open run
  is left to the tick, because that run may still end.
- Nothing locks the tenant's policy, its calendars or the hold, so `confirm` reads them again.
- The dispatcher goes on using the tenant's rate, so `confirm` is where the delivered runs count against it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.planner import Plan, TickContext
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.operations.transactions import Transaction
from scheduler.storage import calendar_revisions, open_runs, service_switches
from scheduler.storage.calendar_revisions import CalendarsMark
from scheduler.storage.database import Connection
from scheduler.storage.tenants import load_policies
from scheduler.worker.context import WorkerContext
from scheduler.worker.scheduling.batch import BatchDecider, delivered_runs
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
        self.delivered: Counter[str] = Counter()  # by tenant
        self._instant = instant
        self._tenants: dict[str, TenantPolicy] = {}
        self._calendars: dict[str, CalendarsMark] = {}

    async def decide(self, tx: Transaction, due_rows: Sequence[DueRow], evaluator: Evaluator) -> set[str]:
        if new := {due_row.tenant_id for due_row in due_rows} - self._tenants.keys():
            self._calendars |= await calendar_revisions.marks(tx.conn, new)
        return await super().decide(tx, due_rows, evaluator)

    async def confirm(self, conn: Connection) -> None:
        """Raise `Abandoned` unless the decisions still stand. Call it once the instant has come."""
        if (
            await load_policies(conn, self._tenants) != self._tenants
            or await calendar_revisions.marks(conn, self._tenants) != self._calendars
            or await service_switches.dispatch_held(conn)
        ):
            raise Abandoned("changed")
        spent = [(self._tenants[tenant_id], runs) for tenant_id, runs in self.delivered.items()]
        if not all(self._rates.allows(tenant, runs, self._instant) for tenant, runs in spent):
            raise Abandoned("changed")
        for tenant, runs in spent:
            self._rates.spend(tenant, runs, self._instant)

    async def _now(self, tx: Transaction) -> datetime:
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
            tick_context.rate_room = max(0, tick_context.rate_room - self.delivered[tenant_id])
        return tick_contexts

    def _count_deliveries(
        self, plans: list[Plan], tick_contexts: Mapping[str, TickContext], now: datetime
    ) -> list[Plan]:
        self.delivered.update(run.version.tenant_id for run in delivered_runs(plans))
        return plans
