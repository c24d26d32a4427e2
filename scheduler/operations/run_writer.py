"""Storing new runs and the transitions of runs, with the events that follow from them."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from scheduler.decisions import events
from scheduler.decisions.delivery import breaker
from scheduler.decisions.events import Failure
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.explain_text import why_ended
from scheduler.operations.transactions import Transaction
from scheduler.storage import failure_streaks, fires, open_runs, versions
from scheduler.storage.database import Connection
from scheduler.storage.open_runs import OpenRow

_FAILED = ("failed", "unknown")


async def record_new(tx: Transaction, runs: Sequence[Run], payloads: Mapping[str, bytes], now: datetime) -> int:
    """Store newly decided runs, and return how many were not stored before.

    `payloads`, by version id, must cover the runs that were delivered at once.
    """
    if not runs:
        return 0
    new = await fires.insert(tx.conn, runs, now)
    queued: list[Run] = []
    failed: list[Run] = []  # and the skipped and replaced ones that alert
    for run in new:
        if run.state == "pending":
            queued.append(run)
            continue
        if run.state == "failed" or run.alerts:
            failed.append(run)
            continue
        if run.state == "succeeded":
            events.delivered_at_once(tx.events, run, payloads[run.version.version_id], now)
        else:
            events.skipped(tx.events, run, now)
        tx.runs_ended.append((run.origin, run.state, run.cause, False))
    await _enqueue(tx, queued)
    if failed:
        await record_endings(tx, failed, now, failures_of(failed))
    return len(new)


def failures_of(ended: Sequence[Run]) -> dict[str, Failure]:
    """Return, by run id, what the alerts say of runs that the service itself has ended."""
    return {run.id: Failure(error=why_ended(run)) for run in ended}


async def reopen(tx: Transaction, runs: Sequence[Run]) -> None:
    """Queue runs that had ended."""
    await fires.update(tx.conn, runs)
    await _enqueue(tx, runs)


async def _enqueue(tx: Transaction, runs: Sequence[Run]) -> None:
    if runs:
        await open_runs.insert(tx.conn, runs)
        _wake_lanes(tx, runs)


def _wake_lanes(tx: Transaction, runs: Sequence[Run]) -> None:
    for run in runs:
        if run.ready_at:
            tx.wakeups.run_ready(open_runs.lane_of(run), run.ready_at)


async def with_versions(conn: Connection, rows: Sequence[OpenRow]) -> list[Run]:
    known = await versions.load(conn, {row.version_id for row in rows})
    return [row.run(known[row.version_id]) for row in rows]


async def save_transitions(
    tx: Transaction, runs: Sequence[Run], now: datetime, failures: Mapping[str, Failure] | None = None
) -> None:
    """Store the changes to open runs that this transaction has locked. `failures` is by run id."""
    if not runs:
        return
    still_open = [run for run in runs if run.is_open]
    ended = [run for run in runs if not run.is_open]
    if still_open:
        await open_runs.save_open(tx.conn, still_open)
        _wake_lanes(tx, still_open)
    tx.wakeups.freed.update(run.version.tenant_id for run in runs if run.started_at and run.state != "running")
    if ended:
        await open_runs.save_ended(tx.conn, ended)
        await record_endings(tx, ended, now, failures or {})
        await release_turns(tx, [run.version.trigger_id for run in ended if run.version.spec.overlap_policy != "allow"])


async def release_turns(tx: Transaction, trigger_ids: Sequence[str]) -> None:
    if trigger_ids:
        for lane, ready_at in await open_runs.release_turns(tx.conn, set(trigger_ids)):
            tx.wakeups.run_ready(lane, ready_at)


async def record_endings(tx: Transaction, ended: Sequence[Run], now: datetime, failures: Mapping[str, Failure]) -> None:
    """Write each run's last event, and count the run for the breaker."""
    if failing := {run.version.trigger_id: run.version.tenant_id for run in ended if run.state in _FAILED}:
        await failure_streaks.begin(tx.conn, failing, now)
    streaks = await failure_streaks.lock(tx.conn, {run.version.trigger_id for run in ended})
    for run in ended:
        tx.runs_ended.append((run.origin, run.state, run.cause, run.is_dead_letter))
        streak = streaks.get(run.version.trigger_id)
        if run.state == "succeeded":
            events.succeeded(tx.events, run, now)
            if streak:
                breaker.count_success(streak)
        elif run.state in _FAILED:
            assert streak
            breaker.count_failure(streak, run, now)
            events.failed(tx.events, run, failures.get(run.id, Failure()), streak.failures, now)
            if streak.should_trip:
                tx.wakeups.loops.add("breaker")
        else:
            events.skipped(tx.events, run, now)
            if run.alerts:
                events.failed(tx.events, run, failures[run.id], streak.failures if streak else 0, now)
    await failure_streaks.save(tx.conn, streaks.values())
