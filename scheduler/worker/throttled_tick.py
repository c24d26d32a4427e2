"""Deciding the due rows of throttled tenants, each tenant in its own transactions and in turn."""

import time
from contextlib import suppress

from scheduler.decisions.rotation import START, Place
from scheduler.storage import due
from scheduler.storage.due import Scan
from scheduler.worker.batch import Decider
from scheduler.worker.duty import Duty
from scheduler.worker.evaluators import Paced
from scheduler.worker.shares import ThrottledTenant
from scheduler.worker.shift import LeaseLost, Shift

# Several steps can be under way, so that one tenant's long step does not keep the other throttled tenants waiting.
THROTTLED_TICK_NAMES = ("throttled_tick", "throttled_tick_2", "throttled_tick_3")
_ROWS_A_STEP = 100
_POLL_S = 0.1


class ThrottledTick(Duty):
    thrift = 0.25
    pass_within_s = 3600  # A row is decided whole, however many versions it has to pass.

    def __init__(self, shift: Shift, name: str) -> None:
        super().__init__()
        self.name = name
        self._shift = shift
        self._decider = Decider(shift)

    async def run_once(self) -> float:
        shares = self._shift.shares
        shares.release(self._shift.partitions)
        waiting = [tenant for tenant in shares.throttled.values() if not tenant.in_hand]
        if not waiting:
            return 5
        tenant = min(waiting, key=lambda each: each.next_turn)
        if (wait_s := tenant.next_turn - time.monotonic()) > 0:
            return wait_s
        tenant.in_hand, more = True, False
        try:
            with suppress(LeaseLost):
                more = await self._step(tenant)
        finally:
            tenant.in_hand = False
            tenant.next_turn = time.monotonic() + (0 if more else min(_POLL_S, self._shift.poll_s))
        return 0 if more else _POLL_S

    async def _step(self, tenant: ThrottledTenant) -> bool:
        """Decide some of the tenant's due rows, oldest first. Return whether more may be ready."""
        shift = self._shift
        async with shift.working_slowly(tenant.partition_id) as work:
            now = await work.now()
            if tenant.place == START:
                tenant.through = now
            scan = Scan(tenant.partition_id, tenant.place, min(tenant.through, now), _ROWS_A_STEP)
            positions = await due.take_of_tenant(work.conn, tenant.tenant_id, scan)
            places = [Place(position.next_instant, position.trigger_id) for position in positions]
            if places or tenant.place == START:
                tenant.behind_s = (now - places[0].instant).total_seconds() if places else 0
            evaluator = Paced(shift.shares, tenant.tenant_id, work.conn)
            moved = await self._decider.decide(work, positions, evaluator)
        shift.shares.record_step(tenant, evaluator.pacer.spent_s, len(moved))
        # The round goes on past the rows that could not move, lest they hide the others.
        following = places[-1] if len(places) == _ROWS_A_STEP else START
        tenant.place = next((place for place in places if place.trigger_id in evaluator.left_over), following)
        return bool(moved) or tenant.place != START
