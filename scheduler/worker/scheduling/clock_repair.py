"""Bringing back the schedules that were moved while the database's clock was ahead.

A due row goes back to the present. Records which say that a future instant did not run are deleted, so it is decided
again in its time. A run that went out early stays, and the key of `fire` keeps it from running twice.
"""

import logging
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

from scheduler.decisions.installation.clock_steps import SMALLEST_STEP
from scheduler.decisions.scheduling.due_row import DueRow, advance, rewind
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.operations.transactions import Transaction
from scheduler.storage import calendar_revisions, clock_repair, clock_state, due_index, triggers
from scheduler.storage.audit import AuditEntry
from scheduler.storage.keep_alive import pacer_for
from scheduler.worker.context import WorkerContext
from schemas.errors import DuecourseError
from schemas.loop import Loop
from schemas.vocabulary import SYSTEM_ACTOR

log = logging.getLogger(__name__)

_BATCH = 50
_LOOK_EVERY_S = 60


class ClockRepair(Loop):
    """Checks each partition when this worker takes it, and then once a minute."""

    name = "clock_repair"
    idle_ratio = 4

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._clean: dict[int, tuple[datetime, float]] = {}  # under which lease, and when
        self._clock_generation: int | None = None

    async def run_once(self) -> float:
        context, clock = self._context, time.monotonic()
        oldest = clock - _LOOK_EVERY_S
        leased = context.partitions
        self._clean = {n: seen for n, seen in self._clean.items() if seen[0] == leased.get(n) and seen[1] > oldest}
        waiting = [number for number in leased if number not in self._clean]
        if not waiting:
            return 5
        async with context.transaction() as tx:
            now = await tx.now()
            if context.resources.obstacle():
                return 1
            generation = (await clock_state.read(tx.conn))[0].generation
            await clock_repair.forget_projection_times(tx.conn, now + SMALLEST_STEP)
            await clock_repair.backdate_blocks(tx.conn, now + SMALLEST_STEP, now)
            await calendar_revisions.backdate(tx.conn, now + SMALLEST_STEP, now)
            found = await clock_repair.schedules_ahead(tx.conn, waiting, now + SMALLEST_STEP, _BATCH)
            due_rows = list((await due_index.lock(tx.conn, found, wait=False)).values()) if found else []
            await _rewind(tx, due_rows, now)
        if due_rows or self._clock_generation not in (None, generation):
            context.versions.clear()  # after a step, another worker may repair versions that this one has read
        self._clock_generation = generation
        if due_rows:
            log.warning(
                "rewound schedules whose due row was computed in the future", extra={"schedules": len(due_rows)}
            )
        if not found:
            self._clean |= {number: (leased[number], clock) for number in waiting}
        return 0 if due_rows else 1


async def _rewind(tx: Transaction, due_rows: list[DueRow], now: datetime) -> None:
    if not due_rows:
        return
    conn, ids = tx.conn, [due_row.trigger_id for due_row in due_rows]
    await clock_repair.backdate_changes(conn, ids, now)
    await clock_repair.release_open_runs(conn, ids, now)
    rewound = []
    for due_row in due_rows:
        prior = {"computed_after": due_row.computed_after}
        if number := await clock_repair.first_run_number_after(conn, due_row.tenant_id, due_row.trigger_id, now):
            due_row.runs_counted = number - 1
        undone_from = await clock_repair.undo_unsent(conn, due_row.tenant_id, due_row.trigger_id, now)
        after = min(now, due_row.computed_after, undone_from - ONE_MICROSECOND if undone_from else now)
        due_row = rewind(due_row, after, now)
        timeline = (await triggers.timelines(conn, [due_row.trigger_id], after)).get(due_row.trigger_id)
        if timeline and not due_row.deferred_after:
            with suppress(DuecourseError):  # damaged, and now due, so the tick pauses it
                due_row = await pacer_for(conn, due_row.tenant_id).run(partial(advance, due_row, timeline, after))
        name = timeline.current.name if timeline else None
        entry = AuditEntry(due_row.tenant_id, SYSTEM_ACTOR, "schedule.rewind", now, name, due_row.trigger_id, prior)
        tx.audit_entries.append(entry)
        tx.wakeups.instant_due(due_row.partition_id, due_row.next_instant)
        rewound.append(due_row)
    await due_index.save(conn, rewound)
