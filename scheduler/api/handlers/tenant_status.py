"""Whether a tenant's work may run, as its own keys may see it."""

from scheduler.api.context import RequestContext, Response
from scheduler.operations.transactions import existing_tenant
from schemas.api.tenant_status import TenantStatusView


async def get_status(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        tenant = await existing_tenant(conn, context.tenant_id)
    return Response(TenantStatusView(offboarded=tenant.offboarded, barred=tenant.blocked_reason))
