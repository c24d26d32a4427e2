"""Recomputing the due rows that older zone rules placed, one partition at a time, and costly tenants last."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.operations.transactions import Transaction
from scheduler.operations.tzdata_updates import retime
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import due_index
from scheduler.worker.context import WorkerContext
from scheduler.worker.scheduling.batch_inputs import BatchCalendars, read_histories
from scheduler.worker.scheduling.evaluators import Evaluator, InlineEvaluator, PacedEvaluator, Postponed
from schemas.errors import DuecourseError
from schemas.loop import Loop
from schemas.placement import partition_of

_BATCH = 500
_COSTLY_BATCH = 50
_AGAIN_AFTER_S = 3600  # an API process on older rules may have written rows since


class TzdataUpdate(Loop):
    name = "retime"
    idle_ratio = 4
    pass_within_s = 3600

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._swept_at: dict[int, float] = {}
        self._stale: set[int] = set()  # the partitions that are known to need a sweep
        self._costly: list[str] = []  # tenants whose rows are left for last, in the order in which they are served

    async def run_once(self) -> float:
        context, clock = self._context, time.monotonic()
        self._swept_at = {n: at for n, at in self._swept_at.items() if n in context.partitions}
        waiting = [number for number in context.partitions if number not in self._swept_at]
        self._costly = [tenant_id for tenant_id in self._costly if partition_of(tenant_id) in context.partitions]
        if not waiting:
            if self._costly:
                return await self._retime_costly()
            if clock - min(self._swept_at.values(), default=clock) >= _AGAIN_AFTER_S:
                self._swept_at.clear()
            return 5
        if waiting[0] not in self._stale:
            async with context.resources.database.connection() as conn:
                self._stale = set(await due_index.with_older_rules(conn, waiting, TZDATA_VERSION))
            self._swept_at |= {number: clock for number in waiting if number not in self._stale}
            return 0
        async with context.transaction() as tx:
            stale = await due_index.computed_before(tx.conn, waiting[0], TZDATA_VERSION, _BATCH, but_not=self._costly)
            due_rows = await _lock(tx, stale)
            stale_rows = await _retime_all(tx, due_rows, InlineEvaluator(context.shares))
        self._costly += {row.tenant_id for row in stale_rows if row.tenant_id in context.shares.throttled}
        if not stale:
            self._swept_at[waiting[0]] = clock
            self._stale.discard(waiting[0])
        return 0 if due_rows or not stale else 0.1

    async def _retime_costly(self) -> float:
        tenant_id = self._costly.pop(0)
        async with self._context.transaction() as tx:
            partition_id = partition_of(tenant_id)
            if stale := await due_index.computed_before(
                tx.conn, partition_id, TZDATA_VERSION, _COSTLY_BATCH, only=tenant_id
            ):
                self._costly.append(tenant_id)
            due_rows = await _lock(tx, stale)
            await _retime_all(tx, due_rows, PacedEvaluator(self._context.shares, tenant_id, tx.conn))
        return 0 if due_rows or not stale else 0.1


async def _lock(tx: Transaction, trigger_ids: Sequence[str]) -> list[DueRow]:
    locked = await due_index.lock(tx.conn, trigger_ids, wait=False) if trigger_ids else {}
    return [due_row for due_row in locked.values() if due_row.is_stale]


async def _retime_all(tx: Transaction, due_rows: Sequence[DueRow], evaluator: Evaluator) -> list[DueRow]:
    """Recompute and save the rows. Return those that were left for later, and so are still stale."""
    if not due_rows:
        return []
    now = await tx.now()
    timelines, postponed = await read_histories(tx.conn, due_rows, evaluator)
    placed = {trigger_id: timeline for trigger_id, timeline in timelines.items() if timeline.placements}
    calendars = await BatchCalendars.named_by(tx.conn, due_rows, placed)
    done = {}
    for due_row in (each for each in due_rows if each.trigger_id not in postponed):
        with suppress(Postponed):
            evaluator.begin_row(due_row)
            with suppress(DuecourseError, KeyError):  # the tick pauses it when it comes due
                await calendars.read(due_row, timelines[due_row.trigger_id], evaluator)
                due_row = await evaluator.run(
                    due_row.tenant_id, partial(retime, tx, due_row, timelines[due_row.trigger_id], now)
                )
            done[due_row.trigger_id] = replace(due_row, tzdata_version=TZDATA_VERSION)
    await due_index.save(tx.conn, list(done.values()))
    return [due_row for due_row in due_rows if due_row.trigger_id not in done]
