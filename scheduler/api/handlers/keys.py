"""API keys, and the identity of the caller."""

from scheduler.api import paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response
from scheduler.operations import keys
from scheduler.storage import keys as stored_keys
from scheduler.storage.keys import ApiKey
from schemas.api.queries import PageQuery
from schemas.api.tenants import IdentityView, KeyBody, KeyView, NewKeyView
from schemas.times import format_time


async def whoami(context: RequestContext) -> Response:
    who = context.caller
    return Response(IdentityView(operator=who.is_operator, actor=who.actor, tenant=who.tenant_id, scope=who.scope))


async def create_key(context: RequestContext, body: KeyBody) -> Response:
    async with context.tenant_transaction() as tx:
        key, token = await keys.create(tx, body.scope, body.description)
    return Response(NewKeyView(**vars(_view(key)), key=token), 201)


async def list_keys(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        rows = await stored_keys.page(conn, context.tenant_id, paging.position(query, paging.UUID), query.limit + 1)
    page = paging.page_of(rows, query.limit, lambda key: key.key_id)
    return page.response([_view(key) for key in page.rows])


async def revoke_key(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await keys.revoke(tx, context.id)
    return NO_CONTENT


def _view(key: ApiKey) -> KeyView:
    return KeyView(id=key.key_id, scope=key.scope, description=key.description, created_at=format_time(key.created_at))
