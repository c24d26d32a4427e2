"""Why pending runs wait."""

from collections.abc import Sequence

from scheduler.api.context import RequestContext
from scheduler.decisions.delivery.target_limits import why_runs_wait
from scheduler.decisions.tenant_policy import BLOCKED_SENTENCES
from scheduler.ids import RunKey
from scheduler.operations.transactions import existing_tenant
from scheduler.storage import service_switches
from scheduler.storage.database import Connection
from scheduler.storage.listings.runs import RunDetails
from scheduler.storage.targets import targets_by_id


async def why_they_wait(
    conn: Connection, reader: RequestContext, rows: Sequence[RunDetails]
) -> dict[RunKey, str | None]:
    """Return the cause that will last longest for each pending run, or None if only its time or a worker is to come."""
    pending = [row for row in rows if row.state == "pending"]
    if not pending:
        return {}
    tenant = await existing_tenant(conn, rows[0].tenant_id)
    if cause := BLOCKED_SENTENCES[tenant.blocked_reason] if tenant.blocked_reason else await _why_all_wait(conn):
        return {row.key: cause for row in pending}
    targets = await targets_by_id(conn, {row.target_id for row in pending if row.target_id})
    now = await reader.resources.clock.now(conn)
    has_quota = tenant.quota_dispatch_per_s is not None or tenant.quota_inflight is not None
    in_quota = "it waits for room in the tenant's rate and in-flight quotas" if has_quota else None

    def why(row: RunDetails) -> str | None:
        target = targets.get(row.target_id or "")
        is_ready = row.ready_at is not None and row.ready_at <= now
        if target and (target.held or is_ready):
            return why_runs_wait(target.name, target.held, target.limits(now), now) or in_quota
        if row.ready_at is None:
            return "it waits its turn behind an earlier run of its schedule"
        return in_quota if is_ready else None

    return {row.key: why(row) for row in pending}


async def _why_all_wait(conn: Connection) -> str | None:
    if not await service_switches.dispatch_held(conn):
        return None
    if await service_switches.held_by_operator(conn):
        return "an operator is holding all dispatch"
    return "Postgres has failed over or restarted, and runs wait until platform events are current"
