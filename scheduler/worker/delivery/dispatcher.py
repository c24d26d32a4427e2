"""The dispatcher: serves the lanes of ready runs in rotation, and starts what the quotas and the slots allow."""

import time
from collections import Counter
from collections.abc import Collection
from datetime import datetime

from scheduler.ids import FIRST_ID
from scheduler.storage import leases, open_runs
from scheduler.storage.database import Connection
from scheduler.storage.wakeups import Lane
from scheduler.worker.context import WorkerContext
from scheduler.worker.delivery.claim import Claim, QuotaState
from scheduler.worker.delivery.in_flight import InFlightAttempts
from scheduler.worker.poll import Poll
from schemas.loop import Loop

_RUNS_PER_PASS = 500
_LANES_PER_PASS = 100  # each costs as much to look up as a run does to start
_POLL_S = 3.0
_LONGEST_WAIT_S = 1.0
_UNSERVED_WAIT_S = 0.05  # for a lane whose runs were locked, or did not fit in the pass


class Dispatcher(Loop):
    name = "dispatch"
    exact_sleep = True

    def __init__(self, context: WorkerContext, in_flight: InFlightAttempts) -> None:
        super().__init__()
        self._context = context
        self._in_flight = in_flight
        self._quotas = QuotaState()
        # When each lane's first run is ready. A lane that is served goes to the back, and a new one to the front.
        self._heads: dict[Lane, datetime] = {}
        self._hints: dict[Lane, datetime] = {}
        self._not_before: dict[Lane, float] = {}  # on the monotonic clock
        self._freed: set[str] = set()
        self.poll = Poll(_POLL_S)  # all but a few hints come from this very process

    def hint(self, lane: Lane, ready_at: datetime) -> None:
        if lane.partition_id in self._context.partitions:
            self._hints[lane] = min(ready_at, self._hints.get(lane, ready_at))
            self.wake()

    def room_freed(self, tenant_ids: Collection[str]) -> None:
        self._freed.update(tenant_ids)
        self.wake()

    async def run_once(self) -> float:
        context = self._context
        if not self.poll.wait_s:
            await self._find_all_heads()
        self._take_hints()
        if not self._heads:
            return self.poll.wait_s or _LONGEST_WAIT_S
        async with context.resources.database.connection() as conn:
            read_at, now = time.monotonic(), await context.resources.clock.now(conn)
        if lanes := self._ready_lanes(now):
            await self._serve(lanes)
        return self._next_wait_s(now, read_at)

    async def _find_all_heads(self) -> None:
        began = time.monotonic()
        async with self._context.resources.database.connection() as conn:
            found = await open_runs.all_heads(conn, self._context.partitions)
        self._heads = {lane: found[lane] for lane in self._heads if lane in found} | found
        self._not_before = {lane: until for lane, until in self._not_before.items() if lane in found}
        self.poll.looked(began)

    def _take_hints(self) -> None:
        hints, self._hints = self._hints, {}
        if hints:
            new = {lane: ready_at for lane, ready_at in hints.items() if lane not in self._heads}
            self._heads |= {lane: min(at, self._heads[lane]) for lane, at in hints.items() if lane not in new}
            # With more new lanes than a pass serves, the front would starve the others.
            self._heads = new | self._heads if len(new) <= _LANES_PER_PASS // 2 else self._heads | new
        freed, self._freed = self._freed, set()
        for tenant_id in freed:
            for lane in self._quotas.lanes_at_inflight_quota.pop(tenant_id, ()):
                self._not_before.pop(lane, None)

    def _has_slots(self, lane: Lane) -> bool:
        if lane.target_id == FIRST_ID:
            return True
        return (
            self._context.capabilities.may_try(lane.target_id)
            and self._in_flight.slots.room(lane.tenant_id, lane.target_id) > 0
        )

    def _ready_lanes(self, now: datetime) -> list[Lane]:
        """Return the lanes to serve: on-time ones first, and every tenant's first lane before any one's second."""
        clock = time.monotonic()
        seen: Counter[str] = Counter()
        ranked = []
        best = 0
        for lane, ready_at in self._heads.items():
            owned = lane.partition_id in self._context.partitions
            if ready_at <= now and owned and self._not_before.get(lane, 0) <= clock and self._has_slots(lane):
                ranked.append((rank := (lane.paced, seen[lane.tenant_id]), lane))
                seen[lane.tenant_id] += 1
                if rank == (False, 0) and (best := best + 1) == _LANES_PER_PASS:
                    break  # no later lane can outrank these
        return [lane for _, lane in sorted(ranked, key=lambda each: each[0])[:_LANES_PER_PASS]]

    async def _serve(self, lanes: list[Lane]) -> None:
        context = self._context
        share = -(-_RUNS_PER_PASS // len(lanes))
        claim = Claim(context, self._in_flight, self._quotas)
        try:
            async with context.transaction() as tx:
                owned = await leases.lock_owned(tx.conn, context.owner_id, {lane.partition_id for lane in lanes})
                await claim.run(tx, {lane: self._heads[lane] for lane in lanes if lane.partition_id in owned}, share)
        except BaseException:
            claim.abandon()
            raise
        claim.start_attempts()
        clock = time.monotonic()
        for lane in lanes:
            wait_s = claim.waits.get(lane, 0 if lane in claim.served else _UNSERVED_WAIT_S)
            self._not_before[lane] = clock + min(wait_s, _LONGEST_WAIT_S)
        async with context.resources.database.connection() as conn:
            await self._find_heads(conn, lanes)

    async def _find_heads(self, conn: Connection, lanes: list[Lane]) -> None:
        heads = await open_runs.heads(conn, {lane: self._heads[lane] for lane in lanes})
        for lane, ready_at in zip(lanes, heads, strict=True):
            del self._heads[lane]
            if ready_at:
                self._heads[lane] = ready_at
            else:
                self._not_before.pop(lane, None)

    def _next_wait_s(self, now: datetime, read_at: float) -> float:
        """Return the seconds until a lane can be served. `now` was read at `read_at` on the monotonic clock."""
        clock = time.monotonic()
        waits = [self.poll.wait_s or _LONGEST_WAIT_S]
        for lane, ready_at in self._heads.items():
            if lane.partition_id in self._context.partitions and self._has_slots(lane):
                until_ready = max(0.001, (ready_at - now).total_seconds() - (clock - read_at)) if ready_at > now else 0
                waits.append(max(until_ready, self._not_before.get(lane, 0) - clock))
                if waits[-1] <= 0:
                    return 0
        return min(waits)
