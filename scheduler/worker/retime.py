"""Recomputing the due rows that older zone rules placed, one partition at a time, and costly tenants last."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from scheduler.decisions.position import Position, is_stale
from scheduler.operations.context import Work
from scheduler.operations.retiming import retime
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import due
from scheduler.worker.duty import Duty
from scheduler.worker.evaluators import Evaluator, Paced, PutOff, WithinShare
from scheduler.worker.reading import read_histories
from scheduler.worker.shift import Shift
from schemas.errors import DuecourseError
from schemas.placement import partition_of

_BATCH = 500
_COSTLY_BATCH = 50
_AGAIN_AFTER_S = 3600  # an API process on older rules may have written rows since


class Retime(Duty):
    name = "retime"
    thrift = 4
    pass_within_s = 3600

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._swept_at: dict[int, float] = {}
        self._costly: list[str] = []  # tenants whose rows are left for last, in the order of their turns

    async def run_once(self) -> float:
        shift, clock = self._shift, time.monotonic()
        again_s = _AGAIN_AFTER_S * shift.poll_s
        self._swept_at = {n: at for n, at in self._swept_at.items() if n in shift.partitions}
        waiting = [number for number in shift.partitions if number not in self._swept_at]
        self._costly = [tenant_id for tenant_id in self._costly if partition_of(tenant_id) in shift.partitions]
        if not waiting:
            if self._costly:
                return await self._retime_costly()
            if clock - min(self._swept_at.values(), default=clock) >= again_s:
                self._swept_at.clear()
            return 5
        async with shift.working() as work:
            stale = await due.computed_before(work.conn, waiting[0], TZDATA_VERSION, _BATCH, but_not=self._costly)
            positions = await _lock(work, stale)
            await _retime_all(work, positions, WithinShare(shift.shares))
        self._costly += {p.tenant_id for p in positions if is_stale(p) and p.tenant_id in shift.shares.throttled}
        if not stale:
            self._swept_at[waiting[0]] = clock
        return 0 if positions or not stale else 0.1

    async def _retime_costly(self) -> float:
        tenant_id = self._costly.pop(0)
        async with self._shift.working() as work:
            partition_id = partition_of(tenant_id)
            if stale := await due.computed_before(
                work.conn, partition_id, TZDATA_VERSION, _COSTLY_BATCH, only=tenant_id
            ):
                self._costly.append(tenant_id)
            positions = await _lock(work, stale)
            await _retime_all(work, positions, Paced(self._shift.shares, tenant_id, work.conn))
        return 0 if positions or not stale else 0.1


async def _lock(work: Work, trigger_ids: Sequence[str]) -> list[Position]:
    locked = await due.lock(work.conn, trigger_ids, wait=False) if trigger_ids else {}
    return [position for position in locked.values() if is_stale(position)]


async def _retime_all(work: Work, positions: Sequence[Position], evaluator: Evaluator) -> None:
    """A row that is put off stays stale."""
    if not positions:
        return
    now = await work.now()
    timelines, put_off = await read_histories(work.conn, positions, evaluator)
    done = []
    for position in (each for each in positions if each.trigger_id not in put_off):
        with suppress(PutOff):
            evaluator.admit(position)
            with suppress(DuecourseError, KeyError):  # the tick sets it aside when it comes due
                await evaluator.run(
                    position.tenant_id, partial(retime, work, position, timelines[position.trigger_id], now)
                )
            position.tzdata_version = TZDATA_VERSION
            done.append(position)
    await due.save(work.conn, done)
