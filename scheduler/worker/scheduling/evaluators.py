"""The two ways in which a batch evaluates rules and calendars: at once within a share, or paced."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NoReturn, TypeVar

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.pacing import Pacer
from scheduler.recurrence import Calendar
from scheduler.recurrence.effort import METER
from scheduler.storage import parsed_calendars
from scheduler.storage.database import Connection
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.parsed_calendars import CalendarRevision
from scheduler.worker.cpu_shares import FREE_S, CpuShares

T = TypeVar("T")

BATCH_S = 0.05  # A tenant starts no further row of a batch once it has taken this long in it.
_YIELD_EVERY_S = 0.02
_MAX_READ_CHARGE_S = 0.8 * BATCH_S  # The clock also counts other tasks' work meanwhile.
_THROTTLE_CHARGE_S = 0.005  # charged for the rows that were read in vain


class Postponed(BaseException):
    """The row is left for a later batch. It is no `Exception`, so that nothing takes it for a damaged schedule."""


class Evaluator(ABC):
    """Runs the evaluations of one batch. Each method may raise `Postponed`."""

    in_order = False
    """Whether the rows must be tried in the order in which they were given."""

    @abstractmethod
    def begin_row(self, due_row: DueRow) -> None:
        """Check that the tenant has time left for another row."""

    @abstractmethod
    def begin_long_read(self, due_row: DueRow) -> None:
        """Check that a timeline with many versions or pauses may be read in this batch."""

    @abstractmethod
    def timelines_read(self) -> None: ...

    @abstractmethod
    def pacer_for(self, due_row: DueRow) -> Pacer:
        """Check that the row's calendars may take long to read or to follow, and return the pacer for that."""

    @abstractmethod
    async def run(self, tenant_id: str, evaluate: Callable[[], T]) -> T: ...

    @abstractmethod
    async def parse(self, entry: CalendarRevision) -> Calendar | None:
        """Return a calendar that is not in the cache, or None if it has been deleted."""


class InlineEvaluator(Evaluator):
    """Evaluates at once, and stops an evaluation as soon as its tenant has used up its credit.

    Its caller must await nothing else between two evaluations.
    """

    def __init__(self, shares: CpuShares) -> None:
        self.tenant_id = ""
        self._shares = shares
        self._spent_s: dict[str, float] = defaultdict(float)
        self._unyielded_s = 0.0
        self._deadline = 0.0
        self._ended: float | None = None  # Reading the clock is a system call, so a row starts where the last ended.

    def has_room(self, tenant_id: str) -> bool:
        return tenant_id not in self._shares.throttled and self._spent_s[tenant_id] < BATCH_S

    def begin_row(self, due_row: DueRow) -> None:
        if not self.has_room(due_row.tenant_id):
            raise Postponed

    def begin_long_read(self, due_row: DueRow) -> None:
        self._throttle(due_row.tenant_id)

    def timelines_read(self) -> None:
        """It reads no long one, so there is nothing to charge."""

    def pacer_for(self, due_row: DueRow) -> Pacer:
        self._throttle(due_row.tenant_id)

    def _throttle(self, tenant_id: str) -> NoReturn:
        if tenant_id not in self._shares.throttled:
            self._shares.charge(tenant_id, _THROTTLE_CHARGE_S)
            self._shares.throttle(tenant_id)
        raise Postponed

    async def run(self, tenant_id: str, evaluate: Callable[[], T]) -> T:
        if self._unyielded_s >= _YIELD_EVERY_S:
            self._unyielded_s, self._ended = 0, None
            await asyncio.sleep(0)
        began = time.thread_time() if self._ended is None else self._ended
        self.tenant_id, self._deadline = tenant_id, began + FREE_S + self._shares.credit_s(tenant_id)
        token = METER.set(self)
        try:
            return evaluate()
        finally:
            METER.reset(token)
            ended = self._ended = time.thread_time()
            took_s = ended - began
            self._spent_s[tenant_id] += took_s
            self._unyielded_s += took_s
            if took_s > FREE_S:
                self._shares.charge(tenant_id, took_s - FREE_S)
            if ended > self._deadline:
                self._shares.throttle(tenant_id)

    def check(self) -> None:
        if time.thread_time() > self._deadline:
            raise Postponed

    async def parse(self, entry: CalendarRevision) -> Calendar | None:
        if entry.content is None:
            self._throttle(entry.tenant_id)
        return await self.run(entry.tenant_id, partial(entry.parse, entry.content))


class PacedEvaluator(Evaluator):
    """Evaluates for one tenant in short slices of time, and always finishes a row that it has begun."""

    in_order = True

    def __init__(self, shares: CpuShares, tenant_id: str, conn: Connection) -> None:
        self.pacer = pacer_for(conn, tenant_id)
        # All throttled tenants' steps together take at most half of the worker's time.
        self.pacer.idle_ratio = lambda: max(1, 2 * sum(each.in_progress for each in shares.throttled.values()) - 1)
        self.left_over: set[str] = set()  # the ids of the rows that it had no time for
        self._conn = conn
        self._long_read_from: float | None = None

    def begin_row(self, due_row: DueRow) -> None:
        if self.pacer.spent_s >= BATCH_S:
            self.left_over.add(due_row.trigger_id)
            raise Postponed

    def begin_long_read(self, due_row: DueRow) -> None:
        if self._long_read_from is not None:
            self.left_over.add(due_row.trigger_id)
            raise Postponed
        self._long_read_from = time.thread_time()

    def timelines_read(self) -> None:
        if self._long_read_from is not None:  # Reading it is a cost too, and the pacer then sleeps for that.
            self.pacer.spent_s += min(time.thread_time() - self._long_read_from, _MAX_READ_CHARGE_S)

    def pacer_for(self, due_row: DueRow) -> Pacer:
        self.begin_row(due_row)
        return self.pacer

    async def run(self, tenant_id: str, evaluate: Callable[[], T]) -> T:
        return await self.pacer.run(evaluate)

    async def parse(self, entry: CalendarRevision) -> Calendar | None:
        return await parsed_calendars.load(self._conn, entry, self.pacer)
