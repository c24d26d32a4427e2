"""Attempts in flight, and recording their results in batches.

A claim's attempts take off a few at each turn of the event loop, without waiting for any answer. A quick endpoint then
has its connections used again, where starting all at once would open one for each, and the tick gets its turns between.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from scheduler.decisions.events import Failure
from scheduler.decisions.retries import after_attempt
from scheduler.decisions.runs import Run
from scheduler.decisions.slots import Slots, weight_of
from scheduler.ids import RunKey
from scheduler.metrics import ATTEMPTS
from scheduler.operations import ledger
from scheduler.operations.context import Work
from scheduler.storage import attempts, open_runs
from scheduler.storage.attempts import AttemptResult
from scheduler.targets.delivery import Receipt
from scheduler.worker.deliveries import Courier, Flight
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift
from scheduler.worker.unsent_attempts import UnsentAttempts

log = logging.getLogger(__name__)

_TAKE_OFFS_A_TURN = 12
# Even in a process whose turns are slow, the wait must stay a small part of the time allowed for recording.
_TAKE_OFF_WITHIN_S = 0.5
_RESULTS_WORTH_A_PASS = 256


class Flights(Duty):
    name = "record"
    thrift = 0.5

    def __init__(self, shift: Shift, courier: Courier, on_room: Callable[[], None]) -> None:
        super().__init__()
        self.courier = courier
        self.slots = Slots()
        self._shift = shift
        self._on_room = on_room
        self._unsent = UnsentAttempts(shift.fitness)
        self._boarding: deque[tuple[float, Flight]] = deque()  # each with the time by which it must start
        self._flying: dict[asyncio.Task[Receipt], Run] = {}
        self._landed: list[tuple[Run, AttemptResult]] = []

    @property
    def idle(self) -> bool:
        return not self._boarding and not self._flying and not self._landed

    def launch(self, flights: Sequence[Flight]) -> None:
        if flights and not self._boarding:
            asyncio.get_running_loop().call_soon(self._take_a_turn)
        latest = time.monotonic() + _TAKE_OFF_WITHIN_S
        self._boarding.extend((latest, flight) for flight in flights)

    def _take_a_turn(self) -> None:
        clock, room = time.monotonic(), _TAKE_OFFS_A_TURN
        while self._boarding and (room > 0 or self._boarding[0][0] <= clock):
            self._take_off()
            room -= 1
        if self._boarding:
            asyncio.get_running_loop().call_soon(self._take_a_turn)
        elif self._landed:
            self._on_room()
            self.wake()

    def _take_off(self) -> None:
        _, flight = self._boarding.popleft()
        task = asyncio.create_task(self._unsent.send(flight))
        self._flying[task] = flight.attempt.run
        task.add_done_callback(self._land)

    def _land(self, task: asyncio.Task[Receipt]) -> None:
        run = self._flying.pop(task)
        if task.cancelled():
            receipt = Receipt("aborted", error="the run was cancelled, or its worker was stopping")
        elif error := task.exception():
            log.error("a sender failed", exc_info=error)
            receipt = Receipt("connection_error", error="the attempt failed inside the worker; its log has the cause")
        else:
            receipt = task.result()
        details = (receipt.result, receipt.http_status, receipt.error, receipt.retry_after_s)
        self._landed.append((run, AttemptResult(run.key, run.attempt_count, *details)))
        self.slots.answered(run.version.rules.target_id or "", weight_of(run.version))
        if not self._boarding:
            self._on_room()
        if self._worth_recording():
            self.wake()

    def _worth_recording(self) -> bool:
        """While more are taking off, a moment's wait makes for a fuller transaction."""
        return len(self._landed) >= (_RESULTS_WORTH_A_PASS if self._boarding else 1)

    def commands_running(self) -> list[RunKey]:
        return [run.key for run in self._flying.values() if run.version.rules.action == "exec"]

    def abort(self, keys: Collection[RunKey] | None = None) -> None:
        """All of them, if none are named. Named ones have taken off already."""
        while keys is None and self._boarding:
            self._take_off()
        for task, run in self._flying.items():
            if keys is None or run.key in keys:
                task.cancel()

    async def run_once(self) -> float:
        landed = list(self._landed)
        if not landed:
            return 5
        async with self._shift.working() as work:
            versions = {run.version.version_id: run.version for run, _ in landed}
            rows = await open_runs.lock(work.conn, {result.key for _, result in landed})
            runs = [row.run(versions[row.version_id]) for row in rows]
            now = await work.now()
            undone = await self._unsent.take_back(work, runs, now)
            results = [result for _, result in landed if (result.key, result.n) not in undone]
            await record_results(work, runs, results, now)
        self._unsent.forget((result.key, result.n) for _, result in landed)
        del self._landed[: len(landed)]
        for run, _ in landed:
            self.slots.stored(run.version.tenant_id, weight_of(run.version))
        counts = Counter(
            (run.version.rules.action, result.transport_result)
            for run, result in landed
            if (result.key, result.n) not in undone
        )
        for labels, count in counts.items():
            ATTEMPTS.labels(*labels).inc(count)
        self._on_room()
        return 0 if self._worth_recording() else 5


async def record_results(work: Work, runs: Sequence[Run], results: Sequence[AttemptResult], now: datetime) -> None:
    """A result moves its run on only if the run still waits for it: a report or a cancel may have come first."""
    await attempts.record(work.conn, results, now)
    by_attempt = {(result.key, result.n): result for result in results}
    moved, failures = [], {}
    for run in runs:
        if run.phase == "sending" and (result := by_attempt.get((run.key, run.attempt_count))):
            after_attempt(run, result.transport_result, result.retry_after_s, now)
            moved.append(run)
            if run.state == "failed":
                failures[run.id] = Failure(result.http_status, result.error)
    await ledger.settle(work, moved, now, failures)
