"""The commands from Kafka that were refused or could not be read."""

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response
from scheduler.storage import rejected_commands
from scheduler.storage.database import Connection
from schemas.api.commands import RejectedCommandView
from schemas.api.queries import PageQuery
from schemas.times import format_time


async def list_rejected_commands(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        return await _page(conn, context.tenant_id, query)


async def list_all_rejected_commands(context: RequestContext, query: PageQuery) -> Response:
    async with context.resources.database.connection() as conn:
        return await _page(conn, None, query)


async def _page(conn: Connection, tenant_id: str | None, query: PageQuery) -> Response:
    rows = await rejected_commands.page(conn, tenant_id, paging.numeric_position(query), query.limit + 1)
    page = paging.page_of(rows, query.limit, lambda row: row.rejection_id)
    return page.response([_view(row) for row in page.rows])


def _view(row: rejected_commands.RejectedRow) -> RejectedCommandView:
    fields = {name: getattr(row, name) for name in RejectedCommandView.model_fields}
    return RejectedCommandView(**fields | {"rejected_at": format_time(row.rejected_at)})
