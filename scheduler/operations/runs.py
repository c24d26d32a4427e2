"""What users do to runs: start one by hand, cancel one, and redrive those that were not delivered."""

from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.overlap import MAX_WAITING, OpenRuns, admit
from scheduler.decisions.runs import Run
from scheduler.decisions.tick import queue
from scheduler.decisions.timeline import NEVER
from scheduler.ids import BACKFILLED, SCHEDULED, RunKey
from scheduler.operations import ledger, lifecycle
from scheduler.operations.context import Change, Resources
from scheduler.storage import fires, open_runs
from scheduler.storage.database import Connection
from schemas.errors import Conflict, InvalidInput, NotFound
from schemas.vocabulary import OverlapPolicy

MAX_REDRIVEN = 10_000
# A bulk redrive leaves room in a schedule's backlog, so that its own instants are not skipped.
_REDRIVE_UP_TO_WAITING = MAX_WAITING // 2


class Redriven(NamedTuple):
    count: int  # type: ignore[assignment]
    more: bool


def check_in_history(resources: Resources, field: str, moment: datetime, now: datetime) -> None:
    if moment > now:
        raise InvalidInput(field, "is in the future")
    if moment < now - resources.history:
        raise InvalidInput(field, f"is beyond the retention of history, which is {resources.history.days} days")


async def lock_run(conn: Connection, key: RunKey) -> Run:
    """The run, with its row of the queue if it is open."""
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
            raise Conflict("the run is open but missing from the queue; `duecourse verify` checks for such damage")


def _queue_requested(run: Run, policy: OverlapPolicy, others: OpenRuns) -> None:
    admission = admit(policy, others, requested=True)
    if admission == "backlog_full":
        raise Conflict(f"{MAX_WAITING:,} runs of the schedule are already waiting (backlog_full)")
    queue(run, blocked=admission == "wait_turn")
    others.add(run.id, blocked=admission == "wait_turn")


async def run_now(change: Change, name: str, scheduled_at: datetime | None) -> RunKey:
    """Under the current version, and while paused too."""
    change.refuse_if_barred("start a run")
    trigger, _, version = await lifecycle.lock_named(change, name)
    now = await change.now()
    instant = (scheduled_at or now).replace(microsecond=0)
    check_in_history(change.resources, "scheduled_at", instant, now)
    sequence = await fires.next_manual_sequence(change.conn, change.tenant_id, trigger.trigger_id, instant)
    run = Run(version, instant, sequence, version.rules.offset_s(instant), due_at=now)
    others = (await open_runs.count(change.conn, [trigger.trigger_id])).get(trigger.trigger_id, OpenRuns())
    _queue_requested(run, version.rules.overlap_policy, others)
    await ledger.record_new(change, [run], {}, now)
    change.audit("run.start", now, name, trigger_id=trigger.trigger_id, detail={"run_id": run.id})
    return run.key


async def cancel(change: Change, key: RunKey) -> None:
    run = await lock_run(change.conn, key)
    if run.state == "cancelled":
        return
    if not run.is_open:
        raise Conflict(f"the run has already ended: it is {run.state}")
    now = await change.now()
    _audit(change, "run.cancel", run, now)
    run.end("cancelled", "requested", now)
    await ledger.settle(change, [run], now)


async def redrive(change: Change, key: RunKey) -> None:
    change.refuse_if_barred("redrive a run")
    schedules = await lifecycle.lock(change.conn, [key.trigger_id] if await fires.get(change.conn, key) else [])
    run = await lock_run(change.conn, key)
    undeleted = [schedule.version for schedule in schedules if schedule.trigger.state != "deleted"]
    # A schedule that deletes itself when done must not take its last run's second chance with it.
    if not undeleted and not run.version.rules.delete_when_done:
        raise Conflict("the run's schedule is deleted")
    now = await change.now()
    await _check_redrivable(change, run, now)
    _audit(change, "run.redrive", run, now)
    others = (await open_runs.count(change.conn, [key.trigger_id])).get(key.trigger_id, OpenRuns())
    _reopen(run, next(iter(undeleted), run.version).rules.overlap_policy, others, now)
    await ledger.reopen(change, [run])


async def _check_redrivable(change: Change, run: Run, now: datetime) -> None:
    if run.is_open:
        raise Conflict(f"the run is still {run.state}")
    if run.state == "skipped":
        raise Conflict("the run was skipped, so it has no delivery to repeat; a backfill runs a skipped instant")
    if run.delivered_at or run.state not in ("failed", "cancelled"):
        raise Conflict("the run was delivered, and only an undelivered run can be redriven; start a manual run instead")
    if run.instant < now - change.resources.history:
        raise Conflict("the run is beyond the retention of history")
    if run.sequence == SCHEDULED and await fires.get(change.conn, run.key._replace(sequence=BACKFILLED)):
        raise Conflict("a backfill has already run this instant")


async def redrive_many(
    change: Change, target: str | None, since: datetime | None, until: datetime | None, *, dry_run: bool = False
) -> Redriven:
    """Dead letters and runs whose target was unverified, oldest first. While `more` is true, others remain."""
    if since and until and until < since:
        raise InvalidInput("until", "is before since")
    change.refuse_if_barred("redrive runs")
    oldest = await change.now() - change.resources.history
    since = max(since or oldest, oldest)
    keys = await fires.dead_letters(change.conn, change.tenant_id, target, since, until or NEVER, MAX_REDRIVEN + 1)
    if dry_run or not keys:
        return Redriven(min(len(keys), MAX_REDRIVEN), len(keys) > MAX_REDRIVEN)

    trigger_ids = {key.trigger_id for key in keys}
    schedules = await lifecycle.lock(change.conn, trigger_ids)
    policies = {each.trigger.trigger_id: each.version.rules.overlap_policy for each in schedules}
    counts = await open_runs.count(change.conn, trigger_ids)
    now = await change.now()
    reopened = []
    for run in await fires.lock_dead_letters(change.conn, keys[:MAX_REDRIVEN]):
        others = counts.setdefault(run.version.trigger_id, OpenRuns())
        if others.waiting < _REDRIVE_UP_TO_WAITING:
            run.paced = change.tenant.catchup_rate_pct > 0
            _reopen(run, policies.get(run.version.trigger_id, run.version.rules.overlap_policy), others, now)
            reopened.append(run)
    await ledger.reopen(change, reopened)
    change.audit("run.redrive_many", now, target, detail={"since": since, "until": until, "count": len(reopened)})
    return Redriven(len(reopened), len(keys) > len(reopened))


def _reopen(run: Run, policy: OverlapPolicy, others: OpenRuns, now: datetime) -> None:
    run.redrives += 1
    run.cause = run.finished_at = None
    _queue_requested(run, policy, others)
    if run.ready_at:
        run.ready_at = now


def _audit(change: Change, action: str, run: Run, now: datetime) -> None:
    prior = {"state": run.state, "cause": run.cause}
    version = run.version
    change.audit(action, now, version.name, trigger_id=version.trigger_id, prior_value=prior, detail={"run_id": run.id})
