"""Writing down what was decided about runs, with the events that follow from it."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from scheduler.decisions import breaker, events
from scheduler.decisions.events import Failure
from scheduler.decisions.runs import Run
from scheduler.decisions.sentences import missed_one_off
from scheduler.operations.context import Work
from scheduler.storage import fires, open_runs, progress, streaks, versions
from scheduler.storage.database import Connection
from scheduler.storage.open_runs import OpenRow

_FAILED = ("failed", "unknown")


async def record_new(work: Work, runs: Sequence[Run], payloads: Mapping[str, bytes], now: datetime) -> int:
    """Gives how many were new. `payloads`, by version id, is for the runs that are delivered on the spot."""
    if not runs:
        return 0
    new = await fires.insert(work.conn, runs, now)
    queued: list[Run] = []
    failed: list[Run] = []
    for run in new:
        if run.state in ("pending", "failed"):
            (queued if run.is_open else failed).append(run)
            continue
        if run.state == "succeeded":
            events.delivered_at_once(work.events, run, payloads[run.version.version_id], now)
        else:
            events.skipped(work.events, run, now)
        work.runs_ended.append((run.origin, run.state, run.cause))
    await _enqueue(work, queued)
    if failed:
        await announce_ends(work, failed, now, {run.id: Failure(error=missed_one_off(run, now)) for run in failed})
    return len(new)


async def reopen(work: Work, runs: Sequence[Run]) -> None:
    """Queues runs that had ended."""
    await fires.update(work.conn, runs)
    await _enqueue(work, runs)


async def _enqueue(work: Work, runs: Sequence[Run]) -> None:
    if runs:
        await open_runs.insert(work.conn, runs)
        _wake_lanes(work, runs)


def _wake_lanes(work: Work, runs: Sequence[Run]) -> None:
    for run in runs:
        if run.ready_at:
            work.wakeups.run_ready(open_runs.lane_of(run), run.ready_at)


async def with_versions(conn: Connection, rows: Sequence[OpenRow]) -> list[Run]:
    known = await versions.load(conn, {row.version_id for row in rows})
    return [row.run(known[row.version_id]) for row in rows]


async def settle(work: Work, runs: Sequence[Run], now: datetime, failures: Mapping[str, Failure] | None = None) -> None:
    """Stores the changes to open runs that this transaction has locked. `failures` is by run id."""
    if not runs:
        return
    still_open = [run for run in runs if run.is_open]
    ended = [run for run in runs if not run.is_open]
    if still_open:
        await progress.save_open(work.conn, still_open)
        _wake_lanes(work, still_open)
    work.wakeups.freed.update(run.version.tenant_id for run in runs if run.started_at and run.state != "running")
    if ended:
        await progress.save_ended(work.conn, ended)
        await announce_ends(work, ended, now, failures or {})
        await release_turns(
            work, [run.version.trigger_id for run in ended if run.version.rules.overlap_policy != "allow"]
        )


async def release_turns(work: Work, trigger_ids: Sequence[str]) -> None:
    if trigger_ids:
        for lane, ready_at in await open_runs.release_turns(work.conn, set(trigger_ids)):
            work.wakeups.run_ready(lane, ready_at)


async def announce_ends(work: Work, ended: Sequence[Run], now: datetime, failures: Mapping[str, Failure]) -> None:
    """Writes each run's last event, and counts it for the breaker."""
    if failing := {run.version.trigger_id: run.version.tenant_id for run in ended if run.state in _FAILED}:
        await streaks.begin(work.conn, failing, now)
    counts = await streaks.lock(work.conn, {run.version.trigger_id for run in ended})
    for run in ended:
        work.runs_ended.append((run.origin, run.state, run.cause))
        streak = counts.get(run.version.trigger_id)
        if run.state == "succeeded":
            events.succeeded(work.events, run, now)
            if streak:
                breaker.count_success(streak)
        elif run.state in _FAILED:
            assert streak
            breaker.count_failure(streak, run, now)
            events.failed(work.events, run, failures.get(run.id, Failure()), streak.failures, now)
            if streak.should_trip:
                work.wakeups.duties.add("breaker")
        else:
            events.skipped(work.events, run, now)
    await streaks.save(work.conn, counts.values())
