"""Recomputing the due rows that older zone rules placed, one partition at a time."""

import time
from contextlib import suppress

from scheduler.decisions.position import is_stale
from scheduler.operations.retiming import retime
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import due, triggers
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift
from schemas.errors import DuecourseError

_BATCH = 500
_AGAIN_AFTER_S = 3600  # an API process on older rules may have written rows since


class Retime(Duty):
    name = "retime"
    thrift = 4

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._swept_at: dict[int, float] = {}

    async def run_once(self) -> float:
        shift, clock = self._shift, time.monotonic()
        again_s = _AGAIN_AFTER_S * shift.poll_s
        self._swept_at = {n: at for n, at in self._swept_at.items() if n in shift.partitions}
        waiting = [number for number in shift.partitions if number not in self._swept_at]
        if not waiting:
            if clock - min(self._swept_at.values(), default=clock) >= again_s:
                self._swept_at.clear()
            return 5
        async with shift.working() as work:
            stale = await due.computed_before(work.conn, waiting[0], TZDATA_VERSION, _BATCH)
            positions = (
                [p for p in (await due.lock(work.conn, stale, wait=False)).values() if is_stale(p)] if stale else []
            )
            if positions:
                now = await work.now()
                since = min(position.computed_after for position in positions)
                timelines = await triggers.timelines(work.conn, stale, since)
                for position in positions:
                    with suppress(DuecourseError, KeyError):  # the tick sets it aside when it comes due
                        retime(work, position, timelines[position.trigger_id], now)
                    position.tzdata_version = TZDATA_VERSION
                await due.save(work.conn, positions)
        if not stale:
            self._swept_at[waiting[0]] = clock
        return 0 if positions or not stale else 0.1
