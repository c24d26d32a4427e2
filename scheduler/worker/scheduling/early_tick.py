"""The early tick: decides a burst before its instant, and commits at the instant, when only publishing is left.

It is purely a gain in time. Nothing is visible before the commit, and after a rollback the tick decides the rows as
usual. It rolls back as soon as anybody waits for one of its locks, so an edit that comes before the instant wins.
`early_timing` has what else is checked.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import repeat
from typing import Self

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.scanner import IndexKey
from scheduler.decisions.scheduling.timeline import LONG_AGO, ONE_MICROSECOND
from scheduler.metrics import EARLY_TRANSACTIONS, observe_delays
from scheduler.operations.transactions import Transaction
from scheduler.storage import due_index, leases, service_switches
from scheduler.storage.database import is_waited_for
from scheduler.storage.due_index import Scan
from scheduler.worker.best_effort_queue import CompressedEvents
from scheduler.worker.context import WorkerContext
from scheduler.worker.scheduling.batch import BatchDecider
from scheduler.worker.scheduling.early_timing import Abandoned, EarlyTiming
from scheduler.worker.scheduling.evaluators import InlineEvaluator
from scheduler.worker.scheduling.tick import Tick
from schemas.loop import Loop, align_wakeup

MIN_ROWS = 100  # of one worker, at one instant
MAX_LEAD = timedelta(seconds=15)
MAX_TRANSACTIONS = 4  # Each has its own partitions, so a rollback undoes only part of a large burst.
MAX_ROWS_PER_TRANSACTION = 15_000

_ROWS_PER_BATCH = 500  # An edit waits for the batch that is under way.
_ROWS_FOR_A_TRANSACTION = 2000
_BATCHES_AT_ONCE = 2  # One computes while the other waits for Postgres. More would delay the tick.
_OUTBOX_SHARE = 1 / 64  # of the limit on bytes or rows. No count sees what a transaction has yet to commit.
_COMPRESSED_FROM = 3000  # best-effort events of one transaction
_CHECK_EVERY_S = 0.025
_COMMIT_WITHIN_S = 2  # The runs' times say the instant, so they must not be far from the commit.
_LEAD_MARGIN = 2
_MIN_LEAD_S = 0.1
# How long best-effort events wait for the relay to publish the burst.
_PUBLISHING_S = 0.1
_PUBLISHING_S_PER_RUN = 80e-6


class EarlyTick(Loop):
    name = "early_tick"
    exact_sleep = True

    def __init__(self, context: WorkerContext, tick: Tick) -> None:
        super().__init__()
        self._context = context
        self._tick = tick
        self._s_per_row = 250e-6  # It follows the time that the last bursts took.
        self._last_instant = LONG_AGO

    async def run_once(self) -> float:
        now, bursts = await self._coming_bursts()
        if not bursts:
            return align_wakeup(1)
        wait_s, instant = min(((at - now).total_seconds() - self._lead_s(rows), at) for at, rows in bursts.items())
        if wait_s > 1:
            return min(1, wait_s - 0.5)
        await asyncio.sleep(wait_s)
        self._last_instant = instant
        await self._decide(instant, bursts[instant])
        return _PUBLISHING_S

    async def _coming_bursts(self) -> tuple[datetime, dict[datetime, int]]:
        """Return the time, and the number of rows at each coming instant that has enough of them."""
        context = self._context
        now = self._tick.last_seen
        if not (partitions := self._tick.due_by(now + MAX_LEAD + timedelta(seconds=2))):
            return now, {}
        limit = 2 * MAX_TRANSACTIONS * MAX_ROWS_PER_TRANSACTION
        async with context.resources.database.connection() as conn:
            now = await context.resources.clock.now(conn)
            start, through = IndexKey(now + ONE_MICROSECOND), now + MAX_LEAD + timedelta(seconds=1)
            counts = await due_index.count_coming(conn, [Scan(n, start, through, limit) for n in partitions], limit)
            bursts = {at: rows for at, rows in counts.items() if rows >= MIN_ROWS and at != self._last_instant}
            if not bursts or await service_switches.dispatch_held(conn):
                return now, {}
            return await context.resources.clock.now(conn), bursts

    def _lead_s(self, rows: int) -> float:
        return min(MAX_LEAD.total_seconds(), _MIN_LEAD_S + _LEAD_MARGIN * rows * self._s_per_row)

    async def _decide(self, instant: datetime, rows: int) -> None:
        partitions = sorted(self._context.partitions)
        parts = min(MAX_TRANSACTIONS, len(partitions), -(-rows // _ROWS_FOR_A_TRANSACTION))
        transactions = [_EarlyTransaction(self._context, self, instant, partitions[n::parts]) for n in range(parts)]
        turns = asyncio.Semaphore(_BATCHES_AT_ONCE)
        try:
            runs = [each.run(transactions, turns) for each in transactions]
            failures = await asyncio.gather(*runs, return_exceptions=True)  # One that fails must not end the others.
        finally:
            self._tick.rows_unlocked()
        if (decided := sum(each.rows for each in transactions)) >= MIN_ROWS:
            self._s_per_row = (self._s_per_row + max(each.took_s for each in transactions) / decided) / 2
        for failure in filter(None, failures):
            raise failure


class _EarlyTransaction:
    def __init__(self, context: WorkerContext, loop: Loop, instant: datetime, partitions: Sequence[int]) -> None:
        self.rows = 0
        self.took_s = 0.0
        self._context = context
        self._loop = loop
        self._instant = instant
        self._leased_at = {number: context.partitions[number] for number in partitions}
        self._timing = EarlyTiming(instant)
        self._decider = BatchDecider(context, self._timing)
        self._best_effort: list[CompressedEvents] = []

    async def run(self, burst: Sequence[Self], turns: asyncio.Semaphore) -> None:
        """Decide and commit, or roll back. `burst` has all the transactions of the instant, which share the `turns`."""
        context, timing = self._context, self._timing
        try:
            async with context.transaction() as tx:
                locked = await self._decide_batches(tx, turns)
                now = await self._wait_for_instant(tx)
                await self._confirm_leases(tx, locked)
                await timing.confirm(tx.conn)
                timing.end_reservations(spent_at=now)
                if timing.delivered:
                    runs = sum(each._timing.delivered for each in burst)
                    context.best_effort.hold(_PUBLISHING_S + _PUBLISHING_S_PER_RUN * runs)
        except Abandoned as abandoned:
            EARLY_TRANSACTIONS.labels(abandoned.cause).inc()
            return
        finally:
            timing.end_reservations(spent_at=None)
        for events in self._best_effort:
            context.best_effort.send(events)
        EARLY_TRANSACTIONS.labels("committed").inc()
        observe_delays(repeat(self._instant, timing.delivered), now)

    async def _wait_for_instant(self, tx: Transaction) -> datetime:
        """Return the time, once the instant has come."""
        if await self._time_left_s(tx) > 0:
            # Or the commit would wait for the disk, and for a standby, to take all that the batches wrote.
            async with self._context.resources.database.connection() as conn:
                await leases.flush_log(conn, self._context.owner_id)
        while (left_s := await self._time_left_s(tx)) > 0:
            await asyncio.sleep(min(left_s, _CHECK_EVERY_S))
        return self._instant - timedelta(seconds=left_s)

    async def _confirm_leases(self, tx: Transaction, partitions: set[int]) -> None:
        """Lock the leases, or raise `Abandoned` if one has been lost, even if it was taken again."""
        context = self._context
        owned = await leases.lock_owned(tx.conn, context.owner_id, partitions)
        if owned != partitions or any(context.partitions.get(n) != self._leased_at[n] for n in partitions):
            raise Abandoned("interrupted")

    async def _decide_batches(self, tx: Transaction, turns: asyncio.Semaphore) -> set[int]:
        """Decide until the rows, the room or the time runs out. Return the partitions in which it locked rows."""
        context, began = self._context, time.monotonic()
        starts = dict.fromkeys(self._leased_at, IndexKey(self._instant))
        locked: set[int] = set()
        most_rows = min(MAX_ROWS_PER_TRANSACTION, context.outbox.limit.rows * _OUTBOX_SHARE)
        bytes_left = context.outbox.limit.bytes * _OUTBOX_SHARE
        while starts and self.rows < most_rows and bytes_left > 0:
            async with turns:
                if await self._time_left_s(tx) <= 0:
                    break
                due_rows, starts = await self._take(tx, starts)
                locked.update(due_row.partition_id for due_row in due_rows)
                moved = await self._decider.decide(tx, due_rows, InlineEvaluator(context.shares))
                bytes_left -= sum(len(event.body) for event in tx.events.outbox)
                context.outbox.add(tx.events.outbox)
                await tx.flush()
                if len(tx.events.best_effort) >= _COMPRESSED_FROM:
                    self._best_effort.append(CompressedEvents(await context.best_effort_in_order(tx)))
                    tx.events.best_effort.clear()
            self.rows, self.took_s = self.rows + len(moved), time.monotonic() - began
        return locked

    async def _take(self, tx: Transaction, starts: Mapping[int, IndexKey]) -> tuple[list[DueRow], dict[int, IndexKey]]:
        """Lock a batch of rows. Return them, and where to go on in each partition that may have more."""
        limit = -(-_ROWS_PER_BATCH // len(starts))
        scans = [Scan(number, start, self._instant, limit) for number, start in starts.items()]
        taken = await due_index.take_early(tx.conn, scans, self._context.shares.throttled)
        lasts = [rows[-1] for rows in taken if len(rows) == limit]
        following = {last.partition_id: IndexKey(self._instant, last.trigger_id) for last in lasts}
        return [due_row for rows in taken for due_row in rows], following

    async def _time_left_s(self, tx: Transaction) -> float:
        """Return the time until the instant, or raise `Abandoned` if the transaction must give way."""
        left_s = (self._instant - await tx.now()).total_seconds()
        if self._loop.stopping or not -_COMMIT_WITHIN_S < left_s < MAX_LEAD.total_seconds() + 1:
            raise Abandoned("interrupted")
        if left_s > _CHECK_EVERY_S and await is_waited_for(tx.conn):
            raise Abandoned("edited")
        return left_s
