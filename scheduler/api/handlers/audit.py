"""The audit trail."""

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response
from scheduler.api.schedule_lookup import history_id
from scheduler.operations.inspection import audit_view
from scheduler.storage.database import Connection
from scheduler.storage.listings import audit
from schemas.api.queries import PageQuery


async def list_audit(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        return await _page(conn, context.tenant_id, None, query)


async def list_schedule_audit(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        return await _page(conn, context.tenant_id, await history_id(conn, context), query)


async def _page(conn: Connection, tenant_id: str, trigger_id: str | None, query: PageQuery) -> Response:
    below = paging.numeric_position(query)

    async def read(last: audit.AuditRow | None, count: int) -> list[audit.AuditRow]:
        return await audit.page(conn, tenant_id, trigger_id, last.audit_id if last else below, count)

    page = await paging.page_in_steps(
        read, query.limit, lambda row: row.audit_id, lambda row: len(row.prior_value or "") + len(row.detail or "")
    )
    return page.response([audit_view(row) for row in page.rows])
