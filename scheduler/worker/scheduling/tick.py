"""The tick: finds due rows in this worker's partitions, has each batch decided, and sleeps until the next instant."""

import time
from collections.abc import Collection
from datetime import datetime, timedelta

from scheduler.decisions.scheduling.scanner import END, START, DueScanner, IndexKey, ScanRange
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND
from scheduler.metrics import OLDEST_DUE_AGE
from scheduler.storage import due_index, leases
from scheduler.storage.database import Connection
from scheduler.storage.due_index import Scan
from scheduler.worker.context import WorkerContext
from scheduler.worker.poll import Poll
from scheduler.worker.scheduling.batch import BATCH, BatchDecider
from scheduler.worker.scheduling.evaluators import InlineEvaluator
from scheduler.worker.scheduling.timing import OnTime
from schemas.loop import Loop

_POLL_S = 1.0
_IDLE_S = 0.05
_LOOK_PAST_THROTTLED_ROWS = timedelta(seconds=2)


class Tick(Loop):
    name = "tick"
    exact_sleep = True

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._decider = BatchDecider(context, OnTime())
        self._scanners: dict[int, DueScanner] = {}
        self._hints: dict[int, datetime] = {}
        self.poll = Poll(_POLL_S)
        self.last_seen = LONG_AGO  # the clock, at the last pass
        self._sleeps_until = NEVER  # the instant for which it will wake by itself, if it is sure of one

    def hint(self, partition_id: int, instant: datetime) -> None:
        if partition_id in self._context.partitions:
            self._hints[partition_id] = min(instant, self._hints.get(partition_id, instant))
            if instant < self._sleeps_until:
                self.wake()

    def rows_unlocked(self) -> None:
        """Read the due rows again now, without the pause that follows a read in which all were locked."""
        for scanner in self._scanners.values():
            scanner.fresh.idle_until = 0
        self.wake()

    def due_by(self, moment: datetime) -> list[int]:
        """Return the partitions that have a row due by then."""
        return [number for number, scanner in self._scanners.items() if scanner.head.instant <= moment]

    async def run_once(self) -> float:
        context = self._context
        self._sleeps_until = NEVER
        async with context.resources.database.connection() as conn:
            await self._refresh_heads(conn)
            read_at, now = time.monotonic(), await context.resources.clock.now(conn)
        self.last_seen = now
        if ranges := self._ranges(now):
            await self._decide(ranges)
            async with context.resources.database.connection() as conn:
                await self._find_heads(conn, {number for number, _ in ranges}, from_start=False)
        return self._sleep_s(now, read_at)

    async def _refresh_heads(self, conn: Connection) -> None:
        owned = self._context.partitions
        if self._scanners.keys() != owned.keys():
            self._scanners = {number: self._scanners.get(number) or DueScanner() for number in owned}
            self.poll.hurry()
        if not self.poll.wait_s:
            began = time.monotonic()
            await self._find_heads(conn, self._scanners, from_start=True)
            self.poll.looked(began)
        hints, self._hints = self._hints, {}
        for number, instant in hints.items():
            if scanner := self._scanners.get(number):
                scanner.head = min(scanner.head, IndexKey(instant))

    async def _find_heads(self, conn: Connection, partitions: Collection[int], *, from_start: bool) -> None:
        throttled = self._context.shares.throttled
        # Passing over a throttled tenant's rows takes time, so in its partition the search stops a little way ahead.
        ends = {tenant.partition_id: self.last_seen + _LOOK_PAST_THROTTLED_ROWS for tenant in throttled.values()}
        scans = [
            Scan(n, START if from_start else self._scanners[n].head, ends.get(n, NEVER - ONE_MICROSECOND), 1)
            for n in partitions
        ]
        for scan, found in zip(scans, await due_index.peek(conn, scans, throttled, self.last_seen), strict=True):
            end = IndexKey(scan.through) if scan.partition_id in ends else END
            self._scanners[scan.partition_id].head = found[0][0] if found else end

    def _ranges(self, now: datetime) -> list[tuple[int, ScanRange]]:
        clock = time.monotonic()
        return [
            (number, scan_range)
            for number, scanner in self._scanners.items()
            for scan_range in scanner.ranges(now)
            if scan_range.cursor.idle_until <= clock
        ]

    async def _decide(self, ranges: list[tuple[int, ScanRange]]) -> None:
        limit = -(-BATCH // len(ranges))
        async with self._context.transaction() as tx:
            owned = await leases.lock_owned(tx.conn, self._context.owner_id, {number for number, _ in ranges})
            scans = [
                Scan(number, scan_range.start, scan_range.through, limit if number in owned else 0)
                for number, scan_range in ranges
            ]
            taken = await due_index.take(tx.conn, scans, self._context.shares.throttled)
            lasts = [
                IndexKey(rows[-1].next_instant, rows[-1].trigger_id) if len(rows) == limit else None for rows in taken
            ]
            due_rows = [due_row for rows in taken for due_row in rows]
            moved = await self._decider.decide(tx, due_rows, InlineEvaluator(self._context.shares))
        idle_until = time.monotonic() + _IDLE_S
        for (_, scan_range), rows, last in zip(ranges, taken, lasts, strict=True):
            progressed = any(due_row.trigger_id in moved for due_row in rows)
            scan_range.cursor.move(last, progressed=progressed, found=bool(rows), idle_until=idle_until)

    def _sleep_s(self, now: datetime, read_at: float) -> float:
        clock = time.monotonic()
        waits = [self.poll.wait_s or _POLL_S]
        oldest = min((scanner.head.instant for scanner in self._scanners.values()), default=NEVER)
        for scanner in self._scanners.values():
            if ranges := scanner.ranges(now):
                waits += [scan_range.cursor.idle_until - clock for scan_range in ranges]
            else:
                waits.append(max(0.001, (scanner.head.instant - now).total_seconds() - (clock - read_at)))
        self._sleeps_until = oldest if oldest > now else NEVER
        OLDEST_DUE_AGE.set(max(0.0, (now - oldest).total_seconds()))
        return max(0.0, min(waits))
