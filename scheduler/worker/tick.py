"""The tick: finds due rows in this worker's partitions, has each batch decided, and sleeps until the next instant."""

import time
from collections.abc import Collection
from datetime import datetime, timedelta

from scheduler.decisions.rotation import END, START, Band, Place, Rotation
from scheduler.decisions.timeline import LONG_AGO, NEVER, TICK
from scheduler.metrics import OLDEST_DUE_AGE
from scheduler.storage import due, leases
from scheduler.storage.database import Connection
from scheduler.storage.due import Scan
from scheduler.worker.batch import BATCH, Decider
from scheduler.worker.duty import Duty, Poll
from scheduler.worker.evaluators import WithinShare
from scheduler.worker.shift import Shift

_REST_S = 0.05
_LOOK_PAST_THROTTLED_ROWS = timedelta(seconds=2)


class Tick(Duty):
    name = "tick"
    punctual = True

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._decider = Decider(shift)
        self._rotations: dict[int, Rotation] = {}
        self._hints: dict[int, datetime] = {}
        self.poll = Poll(shift.poll_s)
        self.last_seen = LONG_AGO  # the clock, at the last pass
        self._sleeps_until = NEVER  # the instant for which it will wake by itself, if it is sure of one

    def hint(self, partition_id: int, instant: datetime) -> None:
        if partition_id in self._shift.partitions:
            self._hints[partition_id] = min(instant, self._hints.get(partition_id, instant))
            if instant < self._sleeps_until:
                self.wake()

    def due_by(self, moment: datetime) -> list[int]:
        """The partitions that have something due by then."""
        return [number for number, rotation in self._rotations.items() if rotation.head.instant <= moment]

    async def run_once(self) -> float:
        shift = self._shift
        self._sleeps_until = NEVER
        async with shift.resources.database.connection() as conn:
            await self._survey(conn)
            read_at, now = time.monotonic(), await shift.resources.clock.now(conn)
        self.last_seen = now
        if bands := self._bands(now):
            await self._decide(bands)
            async with shift.resources.database.connection() as conn:
                await self._find_heads(conn, {number for number, _ in bands}, from_start=False)
        return self._rest_s(now, read_at)

    async def _survey(self, conn: Connection) -> None:
        owned = self._shift.partitions
        if self._rotations.keys() != owned.keys():
            self._rotations = {number: self._rotations.get(number) or Rotation() for number in owned}
            self.poll.hurry()
        if not self.poll.wait_s:
            began = time.monotonic()
            await self._find_heads(conn, self._rotations, from_start=True)
            self.poll.looked(began)
        hints, self._hints = self._hints, {}
        for number, instant in hints.items():
            if rotation := self._rotations.get(number):
                rotation.head = min(rotation.head, Place(instant))

    async def _find_heads(self, conn: Connection, partitions: Collection[int], *, from_start: bool) -> None:
        throttled = self._shift.shares.throttled
        # Passing over a throttled tenant's rows takes time, so in its partition the search stops a little way ahead.
        ends = {tenant.partition_id: self.last_seen + _LOOK_PAST_THROTTLED_ROWS for tenant in throttled.values()}
        scans = [
            Scan(n, START if from_start else self._rotations[n].head, ends.get(n, NEVER - TICK), 1) for n in partitions
        ]
        for scan, found in zip(scans, await due.peek(conn, scans, throttled), strict=True):
            end = Place(scan.through) if scan.partition_id in ends else END
            self._rotations[scan.partition_id].head = found[0][0] if found else end

    def _bands(self, now: datetime) -> list[tuple[int, Band]]:
        clock = time.monotonic()
        return [
            (number, band)
            for number, rotation in self._rotations.items()
            for band in rotation.bands(now)
            if band.cursor.rests_until <= clock
        ]

    async def _decide(self, bands: list[tuple[int, Band]]) -> None:
        limit = -(-BATCH // len(bands))
        async with self._shift.working() as work:
            held = await leases.hold(work.conn, self._shift.owner_id, {number for number, _ in bands})
            scans = [Scan(number, band.start, band.through, limit if number in held else 0) for number, band in bands]
            taken = await due.take(work.conn, scans, self._shift.shares.throttled)
            lasts = [
                Place(rows[-1].next_instant, rows[-1].trigger_id) if len(rows) == limit else None for rows in taken
            ]
            positions = [position for rows in taken for position in rows]
            moved = await self._decider.decide(work, positions, WithinShare(self._shift.shares))
        rest_until = time.monotonic() + min(_REST_S, self._shift.poll_s)
        for (_, band), rows, last in zip(bands, taken, lasts, strict=True):
            progressed = any(position.trigger_id in moved for position in rows)
            band.cursor.move(last, progressed=progressed, found=bool(rows), rest_until=rest_until)

    def _rest_s(self, now: datetime, read_at: float) -> float:
        clock = time.monotonic()
        waits = [self.poll.wait_s or self._shift.poll_s or 1]
        oldest = min((rotation.head.instant for rotation in self._rotations.values()), default=NEVER)
        for rotation in self._rotations.values():
            if bands := rotation.bands(now):
                waits += [band.cursor.rests_until - clock for band in bands]
            else:
                waits.append(max(0.001, (rotation.head.instant - now).total_seconds() - (clock - read_at)))
        self._sleeps_until = oldest if oldest > now else NEVER
        OLDEST_DUE_AGE.set(max(0.0, (now - oldest).total_seconds()))
        return max(0.0, min(waits))
