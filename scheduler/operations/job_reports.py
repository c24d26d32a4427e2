"""What a job says about its run: that it is alive, and how it ended."""

from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.events import Failure
from scheduler.decisions.run import Run
from scheduler.ids import RunKey
from scheduler.operations import deadlines, run_writer
from scheduler.operations.runs import lock_run
from scheduler.operations.transactions import Resources, Transaction, transaction
from scheduler.storage import attempts, fires
from scheduler.storage.attempts import Outcome
from scheduler.storage.audit import AuditEntry
from schemas.errors import Conflict
from schemas.vocabulary import Cause, ReportedState, RunState


class Heartbeat(NamedTuple):
    state: RunState
    cause: Cause | None
    cancelled: bool
    deadline: datetime | None


async def _lock_reported_run(tx: Transaction, key: RunKey) -> Run:
    run = await lock_run(tx.conn, key)
    if run.version.spec.completion != "reported":
        raise Conflict(
            "the run takes no reports, because its schedule has completion=delivery", cause="run_takes_no_reports"
        )
    if run.started_at is None:
        raise Conflict(
            f"the run has not been dispatched, so there is no job to report: it is {run.state}",
            cause="run_not_dispatched",
        )
    return run


async def heartbeat(resources: Resources, key: RunKey) -> Heartbeat:
    """Extend an open run's deadline, and return what its job should know."""
    async with transaction(resources) as tx:
        run = await _lock_reported_run(tx, key)
        if run.is_open:
            now = await tx.now()
            run.heartbeat(now)
            await run_writer.save_transitions(tx, [run], now)
    return Heartbeat(run.state, run.cause, run.state == "cancelled", run.deadline)


async def report_outcome(
    resources: Resources, key: RunKey, state: ReportedState, cause: str | None, actor: str
) -> None:
    async with transaction(resources) as tx:
        await store_outcome(tx, key, state, cause, actor)


async def store_outcome(tx: Transaction, key: RunKey, state: ReportedState, cause: str | None, actor: str) -> None:
    """Store a job's report. The first one wins, and repeating it changes nothing."""
    outcome = Outcome(state, cause)
    run = await _lock_reported_run(tx, key)
    if earlier := await attempts.outcome_of(tx.conn, key):
        if earlier != outcome:
            raise Conflict(
                f"a different outcome was already reported: {earlier.state}", cause="outcome_already_reported"
            )
        return
    now = await tx.now()
    await attempts.insert_outcome(tx.conn, key, outcome, actor, now)
    detail = {"run_id": run.id, "state": state}
    entry = AuditEntry(key.tenant_id, actor, "run.outcome", now, run.version.name, key.trigger_id, None, detail)
    tx.audit_entries.append(entry)

    if run.is_open and run.is_past_deadline(now):  # No worker has noticed yet.
        run.heartbeat(now)  # The report proves delivery.
        await deadlines.expire(tx, [run], now)
    was_open = run.is_open
    run.report(state, now)
    if was_open:
        await run_writer.save_transitions(tx, [run], now, {run.id: Failure(error=cause)})
        return
    await fires.update(tx.conn, [run])
    if run.state == "succeeded":  # a failure has been announced once already
        await run_writer.record_endings(tx, [run], now, {})
