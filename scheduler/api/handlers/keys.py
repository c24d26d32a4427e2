"""API keys, and the identity of the caller."""

from datetime import datetime

import orjson

from scheduler.api import idempotency, paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response, time_or_null, to_json
from scheduler.ids import new_id
from scheduler.operations import keys
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import keys as stored_keys
from scheduler.storage.keys import ApiKey
from schemas.api.queries import PageQuery
from schemas.api.tenants import IdentityView, KeyBody, KeyView, NewKeyView
from schemas.errors import Conflict, InvalidInput
from schemas.times import format_time


async def whoami(context: RequestContext) -> Response:
    who = context.caller
    return Response(
        IdentityView(
            operator=who.is_operator,
            actor=who.actor,
            name=who.name,
            tenant=who.tenant_id,
            scope=who.scope,
            tenants=dict(who.tenants),
            expires_at=time_or_null(who.expires_at),
        )
    )


async def create_key(context: RequestContext, body: KeyBody) -> Response:
    """Create a key. The response that is stored for a repeated request lacks the token, which is worked out again."""
    request_key = context.request.headers.get(idempotency.HEADER)
    retry_secret = request_key and f"{context.caller.actor} {request_key}"
    key_ring, token = context.resources.key_ring, None

    async def create(tx: TenantTransaction) -> Response:
        nonlocal token
        key_id = new_id()
        token = keys.token_for(key_ring, key_id, retry_secret)
        key = await keys.create(tx, key_id, token, body.scope, body.description, _expiry(context, body))
        return Response(_view(key, key.created_at), 201)

    response = await idempotency.change_once(context, body, create)
    created = orjson.loads(to_json(response.body))
    if token is None:
        token = keys.token_for(key_ring, created["id"], retry_secret)
        async with context.read_connection() as conn:
            if not await stored_keys.find(conn, keys.hash_token(token)):
                why = f"this request already made the key {created['id']}, which was revoked or cannot be shown again"
                raise Conflict(why, cause="key_not_repeatable")
    return Response(NewKeyView(**created, key=token), 201, headers=response.headers)


def _expiry(context: RequestContext, body: KeyBody) -> datetime | None:
    """Return when a new key expires. That is no later than the key that makes it, or an expiry would mean nothing."""
    latest = None if context.caller.is_person else context.caller.expires_at
    if latest and body.expires_at and body.expires_at > latest:
        raise InvalidInput("expires_at", f"must be no later than {format_time(latest)}, when your own key expires")
    return body.expires_at or latest


async def list_keys(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        rows = await stored_keys.page(conn, context.tenant_id, paging.position(query, paging.UUID), query.limit + 1)
        now = await context.resources.clock.now(conn)
    page = paging.page_of(rows, query.limit, lambda key: key.key_id)
    return page.response([_view(key, now) for key in page.rows])


async def revoke_key(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await keys.revoke(tx, context.id)
    return NO_CONTENT


def _view(key: ApiKey, now: datetime) -> KeyView:
    return KeyView(
        id=key.key_id,
        scope=key.scope,
        description=key.description,
        created_at=format_time(key.created_at),
        expires_at=time_or_null(key.expires_at),
        expired=key.has_expired(now),
    )
