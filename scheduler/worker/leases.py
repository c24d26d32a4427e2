"""Keeping this worker's share of the partitions.

Every worker renews its leases each second and works out an even share from the list of live workers. It releases what
it has above that share and takes free partitions up to it. A lease that is not renewed runs out after `TTL_S`, and its
owner stops deciding `EPSILON_MS` before that. The successor first ends the old owner's open transactions, since a
frozen process would otherwise keep its locks.

A worker takes no share while the clock has stepped or it lacks a key, nor while another would do its work better.

Correctness does not depend on the lease: the key of `fire` and the row locks allow one decision whoever makes it. The
lease gives each tenant one worker, and with that its order and its quotas.
"""

import logging
from collections.abc import Callable

from scheduler.metrics import OWNED_PARTITIONS, UNOWNED_PARTITIONS
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import leases, service_switches, wakeups
from scheduler.storage.database import Connection
from scheduler.storage.wakeups import Wakeups
from scheduler.worker.context import PROJECTIONS_AWAITED, WorkerContext
from schemas.loop import Loop
from schemas.placement import PARTITIONS

log = logging.getLogger(__name__)

TTL_S = 8.0
EPSILON_MS = 1000
RENEW_EVERY_S = 1.0


def share_of(owner_id: str, workers: list[str]) -> int:
    workers = sorted({*workers, owner_id})
    even, extra = divmod(PARTITIONS, len(workers))
    return even + (workers.index(owner_id) < extra)


class Leases(Loop):
    name = "leases"

    def __init__(self, context: WorkerContext, on_gain: Callable[[], None]) -> None:
        super().__init__()
        self._context = context
        self._on_gain = on_gain
        self.has_run = False

    async def run_once(self) -> float:
        context = self._context
        async with context.resources.database.connection() as conn:
            owned = set(
                await leases.renew(conn, context.owner_id, TZDATA_VERSION, context.capabilities.abilities, TTL_S)
            )
            workers, free, from_the_future = await leases.survey(conn)
            if from_the_future and (ended := await leases.end_from_the_future(conn, context.owner_id)):
                log.warning("ended leases that were granted while the clock was ahead", extra={"partitions": ended})
            if free:
                await context.resources.clock.now(conn)  # notices a step, which makes every lease look as if it ran out
            share = (
                share_of(context.owner_id, workers) if await self._is_active(conn, context.owner_id in workers) else 0
            )
            # One that ran out is new even if we take it again at once: another may have owned it meanwhile.
            context.partitions = {number: since for number, since in context.partitions.items() if number in owned}
            taken = []
            if len(owned) > share:
                surplus = sorted(owned)[share:]
                owned.difference_update(surplus)
                await self._release(conn, surplus)
            elif free and len(owned) < share:
                await leases.end_lapsed_owners(conn, context.owner_id)
                taken = await leases.acquire(conn, context.owner_id, share - len(owned), TTL_S, EPSILON_MS)
            if gained := {*owned, *taken} - context.partitions.keys():
                now = await context.resources.clock.now(conn)
                context.projections_awaited_since = await service_switches.await_projections(
                    conn, now, 3 * PROJECTIONS_AWAITED
                )
                context.partitions = context.partitions | dict.fromkeys(gained, now)
                log.info("took partitions", extra={"taken": len(gained), "held": len(context.partitions)})
                self._on_gain()
            if not self.has_run:
                await wakeups.notify(conn, Wakeups(loops={"leases"}))  # so that the others make room now
        OWNED_PARTITIONS.set(len(context.partitions))
        UNOWNED_PARTITIONS.set(len(set(free) - set(taken)))
        self.has_run = True
        return 0.2 if free and len(context.partitions) < share else RENEW_EVERY_S

    async def _is_active(self, conn: Connection, listed_as_active: bool) -> bool:
        """Decide whether this worker takes a share, and tell the others. The last active one never gives way."""
        context = self._context
        active = context.resources.obstacle() is None
        if active == listed_as_active and not context.capabilities.impaired:
            return active
        async with conn.transaction():
            others = await leases.lock_other_active_workers(conn, context.owner_id)
            active = active and not context.capabilities.gives_way_to(others)
            await leases.set_active(conn, context.owner_id, active)
        if active != listed_as_active:
            log.warning("this worker takes partitions again" if active else "this worker gives up its partitions")
        return active

    async def hand_over(self) -> None:
        async with self._context.resources.database.connection() as conn:
            await leases.forget_workers(conn, self._context.owner_id)
            await self._release(conn, list(range(PARTITIONS)))

    async def _release(self, conn: Connection, partitions: list[int]) -> None:
        context = self._context
        context.partitions = {number: since for number, since in context.partitions.items() if number not in partitions}
        await leases.release(conn, context.owner_id, partitions)
        await wakeups.notify(conn, Wakeups(loops={"leases"}))
