"""Slots that limit how many requests run at once. Each may use one connection, and long ones have their own pool."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scheduler.api.cpu_debts import CpuDebts
from scheduler.api.fair_semaphore import FairSemaphore
from scheduler.api.metering import RequestMeter

ORDINARY_SLOTS = 9
COSTLY_SLOTS = 5
REVIEW_EVERY_S = 0.1
# Time in a slot is charged too, because a slow query takes none of this process's processor time.
FREE_REVIEWS, CHARGE_PER_REVIEW_S = 3, 0.05
PREEMPTING_LEAD_S = 0.04  # how much less a waiting tenant must owe


class Preempted(Exception):
    """The request had to give up its slot. It has committed nothing, and should start again."""


class SlotPools:
    def __init__(self, debts: CpuDebts) -> None:
        self.ordinary = FairSemaphore(ORDINARY_SLOTS, debts.debt_s)
        self.costly = FairSemaphore(COSTLY_SLOTS, debts.debt_s)


class RequestSlot:
    """One request's slot, for the length of an `async with`.

    A request starts in an ordinary slot, so a short one never waits for long ones. One that stays, and whose tenant
    is costly, moves to a costly slot. If none is free and a cheaper tenant is waiting, it is preempted: it starts
    again, and waits for a costly slot. That happens only inside `restartable`.
    """

    def __init__(self, pools: SlotPools, meter: RequestMeter) -> None:
        self._pools = pools
        self._meter = meter
        self._reviews = 0
        self._preemption: asyncio.Timeout | None = None

    async def __aenter__(self) -> "RequestSlot":
        self._pool = self._pools.costly if self._meter.preempted else self._pools.ordinary
        await self._pool.acquire(self._meter.account, 1)
        self._next_review = asyncio.get_running_loop().call_later(REVIEW_EVERY_S, self._review)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._next_review.cancel()
        self._pool.release(self._meter.account, 1)

    @asynccontextmanager
    async def restartable(self) -> AsyncIterator[None]:
        """Raise `Preempted` from the block if the slot is needed. A transaction must commit outside the block."""
        preemption = asyncio.timeout(None)
        try:
            async with preemption as self._preemption:
                yield
        except TimeoutError:
            if preemption.expired():
                self._meter.preempted = True
                raise Preempted from None
            raise
        finally:
            self._preemption = None

    def _review(self) -> None:
        loop, account = asyncio.get_running_loop(), self._meter.account
        self._next_review = loop.call_later(REVIEW_EVERY_S, self._review)
        self._reviews += 1
        if self._reviews > FREE_REVIEWS:
            self._meter.charge(CHARGE_PER_REVIEW_S, "slow_requests")
        ordinary, costly = self._pools.ordinary, self._pools.costly
        if self._pool is costly:
            return
        blocks_cheaper_tenant = ordinary.has_better_waiter(account, PREEMPTING_LEAD_S)
        if (blocks_cheaper_tenant or self._meter.is_costly()) and costly.try_acquire(account, 1):
            self._pool = costly
            ordinary.release(account, 1)
        elif blocks_cheaper_tenant and self._preemption and not self._preemption.expired():
            self._meter.report_limited("slow_requests")
            self._preemption.reschedule(loop.time())
