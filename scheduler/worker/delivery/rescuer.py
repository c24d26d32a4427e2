"""The rescuer: moves on the runs that would otherwise be stuck.

It fails runs at their deadline, retries lost attempts, times out silent jobs, releases blocked runs whose release was
missed, and stops the commands of cancelled runs.
"""

from scheduler.decisions.events import Failure
from scheduler.metrics import ATTEMPTS
from scheduler.operations import deadlines, run_writer
from scheduler.storage import fires, leases, open_runs
from scheduler.storage.attempts import AttemptResult
from scheduler.worker.context import WorkerContext
from scheduler.worker.delivery.in_flight import InFlightAttempts, record_results
from schemas.loop import Loop

_BATCH = 500
_LOST = "the worker stopped before it recorded a result, so the target may or may not have received the run"


class Rescuer(Loop):
    name = "deadlines"
    idle_ratio = 3

    def __init__(self, context: WorkerContext, in_flight: InFlightAttempts) -> None:
        super().__init__()
        self._context = context
        self._in_flight = in_flight

    async def run_once(self) -> float:
        context = self._context
        async with context.resources.database.connection() as conn:
            if self._in_flight.idle and not await open_runs.any_to_watch(conn):
                return 1
            if commands := self._in_flight.commands_running():
                self._in_flight.abort(await fires.cancelled_among(conn, commands))
            blocked = await open_runs.with_blocked_runs(conn, context.partitions)
            now = await context.resources.clock.now(conn)
            late = await open_runs.with_runs_past_deadline(conn, context.partitions, now)
            expired = await open_runs.with_expired_runs(conn, context.partitions, now)
        if blocked:
            async with context.transaction() as tx:
                await run_writer.release_turns(tx, blocked)
        moved = await self._fail_late(late) if late else 0
        moved += await self._expire(expired) if expired else 0
        return 0 if moved else 1

    async def _fail_late(self, partitions: list[int]) -> int:
        async with self._context.transaction() as tx:
            owned = await leases.lock_owned(tx.conn, self._context.owner_id, partitions)
            now = await tx.now()
            rows = await open_runs.take_past_deadline(tx.conn, owned, now, max(1, _BATCH // len(partitions)))
            await deadlines.expire(tx, await run_writer.with_versions(tx.conn, rows), now)
        return len(rows)

    async def _expire(self, partitions: list[int]) -> int:
        async with self._context.transaction() as tx:
            owned = await leases.lock_owned(tx.conn, self._context.owner_id, partitions)
            now = await tx.now()
            runs = await run_writer.with_versions(tx.conn, await open_runs.take_expired(tx.conn, owned, now, _BATCH))
            silent = [run for run in runs if run.phase == "working"]
            lost = [run for run in runs if run.phase == "sending"]
            failures = {}
            for run in silent:
                if run.deadline and run.is_past_deadline(run.deadline):
                    failures[run.id] = deadlines.fail(run, now)
                    continue
                run.time_out(now)
                failures[run.id] = Failure(error=f"no report or heartbeat came for {run.version.spec.work_timeout_s} s")
            await run_writer.save_transitions(tx, silent, now, failures)
            await record_results(
                tx, lost, [AttemptResult(r.key, r.attempt_count, "lost", None, _LOST) for r in lost], now
            )
        for run in lost:
            ATTEMPTS.labels(run.version.spec.action, "lost").inc()
        return len(runs)
