"""What users do with runs: start one by hand, and cancel one."""

from collections.abc import Sequence
from datetime import datetime

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.overlap import MAX_WAITING, OpenRuns, admit
from scheduler.decisions.spec import Version
from scheduler.ids import RunKey
from scheduler.operations import lifecycle, run_writer, self_deletion
from scheduler.operations.transactions import Resources, TenantTransaction
from scheduler.storage import fires, open_runs
from scheduler.storage.database import Connection
from schemas.errors import Conflict, InvalidInput, NotFound
from schemas.vocabulary import OverlapPolicy


def check_in_history(resources: Resources, field: str, moment: datetime, now: datetime) -> None:
    if moment > now:
        raise InvalidInput(field, "is in the future")
    if moment < now - resources.history:
        raise InvalidInput(field, f"is beyond the retention of history, which is {resources.history.days} days")


def check_period(since: datetime | None, until: datetime | None) -> None:
    if since and until and until < since:
        raise InvalidInput("until", "is before since")


async def lock_run(conn: Connection, key: RunKey) -> Run:
    """Lock and return the run, from its row of the queue if it is open."""
    while True:
        rows = await open_runs.lock(conn, [key])
        run = await fires.get(conn, key, lock=True)
        if run is None:
            raise NotFound("there is no run with that id")
        if rows:
            return rows[0].run(run.version)
        if not run.is_open:
            return run
        if not await open_runs.lock(conn, [key]):  # else it was redriven between our two reads
            why = "the run is open but missing from the queue; `duecourse verify` checks for such damage"
            raise Conflict(why, cause="run_damaged")


def enqueue_requested(run: Run, policy: OverlapPolicy, others: OpenRuns, now: datetime) -> None:
    """Queue a manual or redriven run behind the schedule's other runs, or refuse it if the backlog is full."""
    admission = admit(policy, others, requested=True)
    if admission == "backlog_full":
        raise Conflict(f"{MAX_WAITING:,} runs of the schedule are already waiting (backlog_full)", cause="backlog_full")
    run.enqueue(blocked=admission == "wait_turn", ready_at=now)
    if not run.paced:
        run.count_deadline_from(now)
    others.add(run)


async def run_now(tx: TenantTransaction, name: str, scheduled_at: datetime | None) -> RunKey:
    """Start a manual run under the schedule's current version. A pause does not prevent it."""
    tx.refuse_if_blocked("start a run")
    return (await run_all(tx, [(await lifecycle.lock_named(tx, name)).version], scheduled_at))[0]


async def run_all(
    tx: TenantTransaction, current: Sequence[Version], scheduled_at: datetime | None, *, paced: bool = False
) -> list[RunKey]:
    """Start a manual run of each of these locked schedules, or of none if one refuses."""
    now = await tx.now()
    instant = (scheduled_at or now).replace(microsecond=0)
    check_in_history(tx.resources, "scheduled_at", instant, now)
    counts = await open_runs.count(tx.conn, [version.trigger_id for version in current])
    started = []
    for version in current:
        sequence = await fires.next_manual_sequence(tx.conn, tx.tenant_id, version.trigger_id, instant)
        run = Run(version, instant, sequence, version.spec.offset_s(instant), due_at=now, paced=paced)
        enqueue_requested(run, version.spec.overlap_policy, counts.get(version.trigger_id, OpenRuns()), now)
        started.append(run)
    await run_writer.record_new(tx, started, {}, now)
    await self_deletion.reconsider(tx.conn, started)
    for run in started:
        tx.audit("run.start", now, run.version.name, trigger_id=run.version.trigger_id, detail={"run_id": run.id})
    return [run.key for run in started]


async def cancel(tx: TenantTransaction, key: RunKey) -> None:
    run = await lock_run(tx.conn, key)
    if run.state == "cancelled":
        return
    if not run.is_open:
        raise Conflict(f"the run has already ended: it is {run.state}", cause="run_ended")
    now = await tx.now()
    audit_run(tx, "run.cancel", run, now)
    run.cancel("requested", now)
    await run_writer.save_transitions(tx, [run], now)


def audit_run(tx: TenantTransaction, action: str, run: Run, now: datetime, **more: object) -> None:
    prior, detail = {"state": run.state, "cause": run.cause}, {"run_id": run.id, **more}
    tx.audit(action, now, run.version.name, trigger_id=run.version.trigger_id, prior_value=prior, detail=detail)
