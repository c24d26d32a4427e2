"""The audit trail."""

import re

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response
from scheduler.api.schedule_lookup import history_id
from scheduler.operations.inspection import audit_view
from scheduler.storage import actor_names
from scheduler.storage.database import Connection
from scheduler.storage.listings import audit
from schemas.api.queries import AuditQuery

_ACTOR = re.compile(r"operator|system|platform|commands|run-token|(key|user):[0-9a-f-]{32,36}")


async def list_audit(context: RequestContext, query: AuditQuery) -> Response:
    async with context.read_connection() as conn:
        return await _page(conn, context.tenant_id, None, query)


async def list_schedule_audit(context: RequestContext, query: AuditQuery) -> Response:
    async with context.read_connection() as conn:
        return await _page(conn, context.tenant_id, await history_id(conn, context), query)


async def _page(conn: Connection, tenant_id: str, trigger_id: str | None, query: AuditQuery) -> Response:
    below = paging.numeric_position(query)
    actors = await _actors(conn, tenant_id, query.actor) if query.actor else None
    wanted = audit.AuditFilter(tenant_id, trigger_id, actors, query.since, query.until, query.action)

    async def read(last: audit.AuditRow | None, count: int) -> list[audit.AuditRow]:
        return await audit.page(conn, wanted, last.audit_id if last else below, count)

    page = await paging.page_in_steps(
        read, query.limit, lambda row: row.audit_id, lambda row: len(row.prior_value or "") + len(row.detail or "")
    )
    return page.response([audit_view(row) for row in page.rows])


async def _actors(conn: Connection, tenant_id: str, actor_or_name: str) -> list[str]:
    """Return the actors that a filter means. An actor wins over a name, since anyone can describe a key as `system`."""
    if _ACTOR.fullmatch(actor_or_name):
        return [actor_or_name]
    return await actor_names.called(conn, tenant_id, actor_or_name) or [actor_or_name]
