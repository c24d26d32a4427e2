"""Runs that nobody will move on: lost attempts, silent jobs, missed turns, and commands whose run was cancelled."""

from scheduler.decisions.events import Failure
from scheduler.metrics import ATTEMPTS
from scheduler.operations import ledger
from scheduler.storage import fires, leases, open_runs
from scheduler.storage.attempts import AttemptResult
from scheduler.worker.duty import Duty
from scheduler.worker.flights import Flights, record_results
from scheduler.worker.shift import Shift

_BATCH = 500
_LOST = "the worker stopped before it recorded a result, so the target may or may not have got it"


class Deadlines(Duty):
    name = "deadlines"
    thrift = 3

    def __init__(self, shift: Shift, flights: Flights) -> None:
        super().__init__()
        self._shift = shift
        self._flights = flights

    async def run_once(self) -> float:
        shift = self._shift
        async with shift.resources.database.connection() as conn:
            if self._flights.idle and not await open_runs.any_blocked_or_in_flight(conn):
                return 1
            if commands := self._flights.commands_running():
                self._flights.abort(await fires.cancelled_among(conn, commands))
            blocked = await open_runs.with_blocked_runs(conn, shift.partitions)
            expired = await open_runs.with_expired_runs(conn, shift.partitions, await shift.resources.clock.now(conn))
        if blocked:
            async with shift.working() as work:
                await ledger.release_turns(work, blocked)
        return 0 if expired and await self._expire(expired) else 1

    async def _expire(self, partitions: list[int]) -> int:
        async with self._shift.working() as work:
            held = await leases.hold(work.conn, self._shift.owner_id, partitions)
            now = await work.now()
            runs = await ledger.with_versions(work.conn, await open_runs.take_expired(work.conn, held, now, _BATCH))
            silent = [run for run in runs if run.phase == "working"]
            lost = [run for run in runs if run.phase == "sending"]
            failures = {}
            for run in silent:
                run.end("unknown", "outcome_unknown", now)
                failures[run.id] = Failure(
                    error=f"no report or heartbeat came for {run.version.rules.work_timeout_s} s"
                )
            await ledger.settle(work, silent, now, failures)
            await record_results(
                work, lost, [AttemptResult(r.key, r.attempt_count, "lost", None, _LOST) for r in lost], now
            )
        for run in lost:
            ATTEMPTS.labels(run.version.rules.action, "lost").inc()
        return len(runs)
