"""Keys, and whose a token is."""

from scheduler.api import paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response
from scheduler.operations import keys
from scheduler.storage import keys as stored_keys
from schemas.api.queries import PageQuery
from schemas.api.tenants import KeyBody
from schemas.times import format_time


async def whoami(context: RequestContext) -> Response:
    who = context.caller
    return Response({"operator": who.is_operator, "actor": who.actor, "tenant": who.tenant_id, "scope": who.scope})


async def create_key(context: RequestContext, body: KeyBody) -> Response:
    async with context.tenant_transaction() as tx:
        new = await keys.create(tx, body.scope, body.description)
    view = {"id": new.key_id, "key": new.key, **body.model_dump(), "created_at": format_time(new.created_at)}
    return Response(view, 201)


async def list_keys(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        rows = await stored_keys.page(conn, context.tenant_id, paging.position(query, paging.UUID), query.limit + 1)
    page = paging.page_of(rows, query.limit, lambda row: row["key_id"])
    views = [
        {
            "id": row["key_id"],
            "scope": row["scope"],
            "description": row["description"],
            "created_at": format_time(row["created_at"]),
        }
        for row in page.rows
    ]
    return page.answer(views)


async def revoke_key(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await keys.revoke(tx, context.id)
    return NO_CONTENT
