"""What `explain` says of a run's delivery: how its last attempt ended, and what it waits for."""

from datetime import datetime

from scheduler.decisions.delivery.target_limits import why_runs_wait
from scheduler.decisions.events import run_event_id
from scheduler.decisions.run import Run
from scheduler.decisions.tenant_policy import BLOCKED_SENTENCES
from scheduler.operations.transactions import existing_tenant
from scheduler.storage import attempts, failover, open_runs, outbox, service_switches
from scheduler.storage.database import Connection
from scheduler.storage.targets import targets_by_id
from schemas.events import EventType
from schemas.times import format_instant


async def delivery_notes(conn: Connection, run: Run, now: datetime) -> list[str]:
    notes = []
    if run.cause == "reported" and (outcome := await attempts.outcome_of(conn, run.key)) and outcome.cause:
        notes.append(f'its words were "{outcome.cause}"')
    elif run.state != "succeeded" and (last := await attempts.last_result(conn, run.key)) and last.error:
        notes.append(f"the last attempt ended with: {last.error}")
    if run.state == "pending":
        notes.append(await _what_it_waits_for(conn, run, now))
    event_id = run_event_id(run.id, EventType.TRIGGERED, run.redrives)
    if run.version.spec.action == "event" and await outbox.holds_event(conn, run.version.tenant_id, event_id):
        notes.append("its event is still in the outbox, and not yet on Kafka")
    return notes


async def _what_it_waits_for(conn: Connection, run: Run, now: datetime) -> str:
    spec, trigger_id = run.version.spec, run.version.trigger_id
    tenant = await existing_tenant(conn, run.version.tenant_id)
    if tenant.blocked_reason:
        return f"it waits as long as {BLOCKED_SENTENCES[tenant.blocked_reason]} ({tenant.blocked_reason})"
    row = await open_runs.read(conn, run.key)
    if row and row.phase == "blocked":
        others = (await open_runs.count(conn, [trigger_id])).get(trigger_id)
        return f"it waits its turn behind run {others and others.oldest}, under overlap_policy={spec.overlap_policy}"
    if row and row.ready_at and row.ready_at > now:
        return f"it waits out its {'backoff' if run.attempt_count else 'jitter'} until {format_instant(row.ready_at)}"
    if await service_switches.held_by_operator(conn):
        return "an operator is holding all dispatch"
    if await failover.awaiting_projections(conn):
        return "Postgres has failed over or restarted, and runs wait until platform events are current"
    targets = await targets_by_id(conn, [spec.target_id] if spec.target_id else [])
    for target in targets.values():
        if reason := why_runs_wait(target.name, target.held, target.limits(now), now):
            return reason
    if tenant.quota_dispatch_per_s is not None or tenant.quota_inflight is not None:
        return "it waits for a worker, or for room in the tenant's rate and in-flight quotas"
    return "it waits for a worker" + (", or for room in the outbox" if spec.action == "event" else "")
