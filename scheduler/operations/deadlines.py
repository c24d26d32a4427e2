"""Failing the runs that have passed their schedule's `deadline_s`, and settling those that got through after all."""

from collections.abc import Sequence
from datetime import datetime

from scheduler.decisions.events import Failure
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.explain_text import why_ended
from scheduler.operations import run_writer
from scheduler.operations.transactions import Transaction
from scheduler.storage import fires
from scheduler.storage.attempts import AttemptResult


def fail(run: Run, now: datetime) -> Failure:
    """Fail an open run as `deadline_exceeded`, and return what its alert says. The caller stores it."""
    waits = {"blocked": "was waiting its turn", "sending": "had an attempt in flight"}.get(run.phase)
    if run.phase == "ready":
        waits = "was waiting for a retry" if run.started_at else "was waiting to start"
    run.expire(now)
    return Failure(error=why_ended(run) + (f"; it {waits}" if waits and not run.delivered_at else ""))


async def expire(tx: Transaction, runs: Sequence[Run], now: datetime) -> None:
    """Fail and store open runs that this transaction has locked."""
    await run_writer.save_transitions(tx, runs, now, {run.id: fail(run, now) for run in runs})


async def settle_late_attempts(
    tx: Transaction, runs: Sequence[Run], results: Sequence[AttemptResult], now: datetime
) -> list[Run]:
    """Deal with the results that came after their run's deadline, and return the locked runs that are still open.

    Such a run has failed, or does so now. If its attempt got through, it is no longer a dead letter.
    """
    await expire(tx, [run for run in runs if run.phase == "sending" and run.is_past_deadline(now)], now)
    still_open = [run for run in runs if run.is_open]
    keys = {result.key for result in results if result.transport_result == "delivered"} - {r.key for r in still_open}
    delivered = [run for run in await fires.lock_undelivered(tx.conn, keys) if run.cause == "deadline_exceeded"]
    for run in delivered:
        run.deliver_late(now)
    await fires.update(tx.conn, delivered)
    if succeeded := [run for run in delivered if run.state == "succeeded"]:
        await run_writer.record_endings(tx, succeeded, now, {})
    return still_open
