"""Places for the requests that are at work. Each may use one connection, and long ones have places of their own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scheduler.api.capacity import Capacity
from scheduler.api.costs import Costs
from scheduler.api.metering import Meter

ORDINARY_PLACES = 9
COSTLY_PLACES = 5
REVIEW_EVERY_S = 0.1
# A long hold is charged too, because a slow query takes none of this process's processor time.
FREE_REVIEWS, CHARGE_PER_REVIEW_S = 3, 0.05
DISPLACING_LEAD_S = 0.04  # how much less a waiting tenant must owe


class Displaced(Exception):
    """The request had to give up its place. It has committed nothing, and should start again."""


class Places:
    def __init__(self, costs: Costs) -> None:
        self.ordinary = Capacity(ORDINARY_PLACES, costs.debt_s)
        self.costly = Capacity(COSTLY_PLACES, costs.debt_s)


class Place:
    """One request's place, held for the length of an `async with`.

    A request starts in an ordinary place, so a short one never waits for long ones. One that stays, and whose tenant
    is costly, moves to a costly place. If none is free and a cheaper tenant is waiting, it is displaced: it starts
    again, and waits for a costly place. That happens only inside `restartable`.
    """

    def __init__(self, places: Places, meter: Meter) -> None:
        self._places = places
        self._meter = meter
        self._reviews = 0
        self._interruption: asyncio.Timeout | None = None

    async def __aenter__(self) -> "Place":
        self._among = self._places.costly if self._meter.displaced else self._places.ordinary
        await self._among.take(self._meter.account, 1)
        self._next_review = asyncio.get_running_loop().call_later(REVIEW_EVERY_S, self._review)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._next_review.cancel()
        self._among.give_back(self._meter.account, 1)

    @asynccontextmanager
    async def restartable(self) -> AsyncIterator[None]:
        """Raise `Displaced` from the block if the place is needed. A transaction must commit outside the block."""
        interruption = asyncio.timeout(None)
        try:
            async with interruption as self._interruption:
                yield
        except TimeoutError:
            if interruption.expired():
                self._meter.displaced = True
                raise Displaced from None
            raise
        finally:
            self._interruption = None

    def _review(self) -> None:
        loop, account = asyncio.get_running_loop(), self._meter.account
        self._next_review = loop.call_later(REVIEW_EVERY_S, self._review)
        self._reviews += 1
        if self._reviews > FREE_REVIEWS:
            self._meter.charge(CHARGE_PER_REVIEW_S, "slow_requests")
        ordinary, costly = self._places.ordinary, self._places.costly
        if self._among is costly:
            return
        in_the_way = ordinary.has_better_waiter(account, DISPLACING_LEAD_S)
        if (in_the_way or self._meter.is_costly()) and costly.try_take(account, 1):
            self._among = costly
            ordinary.give_back(account, 1)
        elif in_the_way and self._interruption and not self._interruption.expired():
            self._meter.report_limited("slow_requests")
            self._interruption.reschedule(loop.time())
