"""Bringing back the schedules that were moved while the database's clock was ahead.

A position goes back to the present. Records which say that a future instant did not run are deleted, so it is decided
again in its time. A run that went out early stays, and the key of `fire` keeps it from running twice.
"""

import logging
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

from scheduler.decisions.clock_steps import SMALLEST_STEP
from scheduler.decisions.position import Position, advance
from scheduler.decisions.timeline import TICK
from scheduler.operations.context import Work
from scheduler.storage import clock_state, due, future, triggers
from scheduler.storage.audit import AuditEntry
from scheduler.storage.keep_alive import pacer_for
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift
from schemas.errors import DuecourseError
from schemas.vocabulary import SYSTEM_ACTOR

log = logging.getLogger(__name__)

_BATCH = 50
_LOOK_EVERY_S = 60


class ClockRepair(Duty):
    """It looks at each partition when this worker takes it, and then once a minute."""

    name = "clock_repair"
    thrift = 4

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift
        self._clean: dict[int, tuple[datetime, float]] = {}  # under which lease, and when
        self._clock_generation: int | None = None

    async def run_once(self) -> float:
        shift, clock = self._shift, time.monotonic()
        oldest = clock - _LOOK_EVERY_S * shift.poll_s
        leased = shift.partitions
        self._clean = {n: seen for n, seen in self._clean.items() if seen[0] == leased.get(n) and seen[1] > oldest}
        waiting = [number for number in leased if number not in self._clean]
        if not waiting:
            return 5
        async with shift.working() as work:
            now = await work.now()
            if shift.resources.obstacle():
                return 1
            generation = (await clock_state.read(work.conn))[0].generation
            await future.forget_projection_times(work.conn, now + SMALLEST_STEP)
            found = await future.positions(work.conn, waiting, now + SMALLEST_STEP, _BATCH)
            positions = list((await due.lock(work.conn, found, wait=False)).values()) if found else []
            await _rewind(work, positions, now)
        if positions or self._clock_generation not in (None, generation):
            shift.versions.clear()  # after a step, another worker may repair versions that this one has read
        self._clock_generation = generation
        if positions:
            log.warning("brought back schedules whose position was in the future", extra={"schedules": len(positions)})
        if not found:
            self._clean |= {number: (leased[number], clock) for number in waiting}
        return 0 if positions else 1


async def _rewind(work: Work, positions: list[Position], now: datetime) -> None:
    if not positions:
        return
    conn, ids = work.conn, [position.trigger_id for position in positions]
    await future.restamp(conn, ids, now)
    await future.release_open_runs(conn, ids, now)
    for position in positions:
        prior = {"computed_after": position.computed_after}
        if number := await future.first_run_number_after(conn, position.tenant_id, position.trigger_id, now):
            position.runs_counted = number - 1
        undone_from = await future.undo_unsent(conn, position.tenant_id, position.trigger_id, now)
        after = min(now, position.computed_after, undone_from - TICK if undone_from else now)
        _move_back(position, after, now)
        timeline = (await triggers.timelines(conn, [position.trigger_id], after)).get(position.trigger_id)
        if timeline and not position.deferred_after:
            with suppress(DuecourseError):  # damaged, and now due, so the tick sets it aside
                await pacer_for(conn, position.tenant_id).run(partial(advance, position, timeline, after))
        name = timeline.current.name if timeline else None
        entry = AuditEntry(position.tenant_id, SYSTEM_ACTOR, "schedule.rewind", now, name, position.trigger_id, prior)
        work.audit_entries.append(entry)
        work.wakeups.instant_due(position.partition_id, position.next_instant)
    await due.save(conn, positions)


def _move_back(position: Position, after: datetime, now: datetime) -> None:
    """Make the instants after `after` undecided. A row that a deferral has put to rest stays there."""
    if not (position.deferred_after and position.dormant):
        position.next_instant = after + TICK
    position.computed_after, position.amended = after, True
    position.last_instant = position.last_offset_s = position.catch_up_through = position.ahead_through = None
    position.deferred_after = position.deferred_after and min(position.deferred_after, after)
    position.deferred_through = position.deferred_through and min(position.deferred_through, now)
    position.replay_through = position.replay_through and min(position.replay_through, now)
