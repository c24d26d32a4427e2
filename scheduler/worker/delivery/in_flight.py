"""Attempts in flight, and recording their results in batches.

A claim's attempts start a few in each iteration of the event loop, without waiting for responses. A quick endpoint
then has its connections reused, where starting all at once would open one for each, and the tick can run in between.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from scheduler.decisions.delivery.retries import after_attempt
from scheduler.decisions.delivery.slots import Slots, weight_of
from scheduler.decisions.events import Failure
from scheduler.decisions.run import Run
from scheduler.ids import RunKey
from scheduler.metrics import ATTEMPTS
from scheduler.operations import deadlines, run_writer
from scheduler.operations.transactions import Transaction
from scheduler.storage import attempts, open_runs
from scheduler.storage.attempts import AttemptResult
from scheduler.targets.registry import KINDS
from scheduler.targets.sender import SendResult
from scheduler.worker.context import WorkerContext
from scheduler.worker.delivery.senders import PreparedAttempt, Senders
from scheduler.worker.delivery.slowdowns import UnstoredSlowdowns
from scheduler.worker.delivery.unsent_attempts import UnsentAttempts
from schemas.loop import Loop

log = logging.getLogger(__name__)

_STARTS_PER_ITERATION = 12
# Even in a process whose event loop is slow, the wait must stay a small part of the time allowed for recording.
_START_WITHIN_S = 0.5
_FULL_RESULT_BATCH = 256


class InFlightAttempts(Loop):
    name = "record"
    idle_ratio = 0.5

    def __init__(self, context: WorkerContext, senders: Senders, on_room: Callable[[], None]) -> None:
        super().__init__()
        self.senders = senders
        self.slots = Slots()
        self.slowdowns = UnstoredSlowdowns()
        self._context = context
        self._on_room = on_room
        self._unsent = UnsentAttempts(context.capabilities)
        self._prepared: deque[tuple[float, PreparedAttempt]] = deque()  # each with the time by which it must start
        self._sending: dict[asyncio.Task[SendResult], PreparedAttempt] = {}
        self._finished: list[tuple[Run, AttemptResult]] = []

    @property
    def idle(self) -> bool:
        return not self._prepared and not self._sending and not self._finished

    def start(self, prepared: Sequence[PreparedAttempt]) -> None:
        """Start sending attempts whose rows have been committed."""
        if prepared and not self._prepared:
            asyncio.get_running_loop().call_soon(self._start_some)
        latest = time.monotonic() + _START_WITHIN_S
        self._prepared.extend((latest, each) for each in prepared)

    def _start_some(self) -> None:
        clock, room = time.monotonic(), _STARTS_PER_ITERATION
        while self._prepared and (room > 0 or self._prepared[0][0] <= clock):
            self._start_next()
            room -= 1
        if self._prepared:
            asyncio.get_running_loop().call_soon(self._start_some)
        elif self._finished:
            self._on_room()
            self.wake()

    def _start_next(self) -> None:
        _, prepared = self._prepared.popleft()
        task = asyncio.create_task(self._unsent.send(prepared))
        self._sending[task] = prepared
        task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[SendResult]) -> None:
        prepared = self._sending.pop(task)
        run = prepared.attempt.run
        if task.cancelled():
            sent = SendResult("aborted", error="the run was cancelled, or its worker was stopping")
        elif error := task.exception():
            log.error("a sender failed", exc_info=error)
            sent = SendResult("connection_error", error="the attempt failed inside the worker; its log has the cause")
        else:
            sent = task.result()
        if sent.slowdown_s:
            self.slowdowns.note(prepared.request.target_id, sent.slowdown_s, sent.slowdown_cause)
        key_ring = self._context.resources.key_ring
        response = key_ring.encrypt(run.version.tenant_id, sent.response.encode()) if sent.response else None
        details = (sent.result, sent.http_status, sent.error, sent.retry_after_s, response)
        self._finished.append((run, AttemptResult(run.key, run.attempt_count, *details)))
        self.slots.answered(run.version.spec.target_id or "", weight_of(run.version))
        if not self._prepared:
            self._on_room()
        if self._worth_recording():
            self.wake()

    def _worth_recording(self) -> bool:
        """Return whether to record results now. While attempts are still starting, wait for a fuller batch."""
        return len(self._finished) >= (_FULL_RESULT_BATCH if self._prepared else 1)

    def commands_running(self) -> list[RunKey]:
        runs = (each.attempt.run for each in self._sending.values())
        return [run.key for run in runs if KINDS[run.version.spec.action].stopped_by_cancel]

    def count_by_target(self) -> Counter[str]:
        unstarted = (each for _, each in self._prepared)
        return Counter(each.request.target_id for each in (*self._sending.values(), *unstarted))

    def abort(self, keys: Collection[RunKey] | None = None) -> None:
        """Cancel the attempts of the given runs that have started, or every attempt when `keys` is None."""
        while keys is None and self._prepared:
            self._start_next()
        for task, prepared in self._sending.items():
            if keys is None or prepared.attempt.run.key in keys:
                task.cancel()

    async def run_once(self) -> float:
        finished = list(self._finished)
        if not finished:
            return 5
        async with self._context.transaction() as tx:
            versions = {run.version.version_id: run.version for run, _ in finished}
            rows = await open_runs.lock(tx.conn, {result.key for _, result in finished})
            runs = [row.run(versions[row.version_id]) for row in rows]
            now = await tx.now()
            undone = await self._unsent.take_back(tx, runs, now)
            results = [result for _, result in finished if (result.key, result.n) not in undone]
            if any(run.expires_at for run, _ in finished):
                runs = await deadlines.settle_late_attempts(tx, runs, results, now)
            await record_results(tx, runs, results, now)
            slowdowns = await self.slowdowns.store(tx.conn, now)
            # A run that goes on to wait for its report also makes room under its target's `max_inflight`.
            tx.wakeups.freed.update(version.tenant_id for version in versions.values())
        self.slowdowns.forget(slowdowns)
        self._unsent.forget((result.key, result.n) for _, result in finished)
        del self._finished[: len(finished)]
        for run, _ in finished:
            self.slots.stored(run.version.tenant_id, weight_of(run.version))
        counts = Counter(
            (run.version.spec.action, result.transport_result)
            for run, result in finished
            if (result.key, result.n) not in undone
        )
        for labels, count in counts.items():
            ATTEMPTS.labels(*labels).inc(count)
        self._on_room()
        return 0 if self._worth_recording() else 5


async def record_results(tx: Transaction, runs: Sequence[Run], results: Sequence[AttemptResult], now: datetime) -> None:
    """Store the results, and apply each to its run, unless a report or a cancel has moved the run on first."""
    await attempts.record(tx.conn, results, now)
    by_attempt = {(result.key, result.n): result for result in results}
    moved, failures = [], {}
    for run in runs:
        if run.phase == "sending" and (result := by_attempt.get((run.key, run.attempt_count))):
            after_attempt(run, result.transport_result, result.retry_after_s, now)
            moved.append(run)
            if run.state == "failed":
                failures[run.id] = Failure(result.http_status, result.error)
    await run_writer.save_transitions(tx, moved, now, failures)
