"""Keys, and whose a token is."""

from scheduler.api import paging
from scheduler.api.call import NO_CONTENT, Answer, Call
from scheduler.operations import keys
from scheduler.storage import keys as stored_keys
from schemas.api.queries import PageQuery
from schemas.api.tenants import KeyBody
from schemas.times import format_time


async def whoami(call: Call) -> Answer:
    who = call.caller
    return Answer({"operator": who.is_operator, "actor": who.actor, "tenant": who.tenant_id, "scope": who.scope})


async def create_key(call: Call, body: KeyBody) -> Answer:
    async with call.changing() as change:
        new = await keys.create(change, body.scope, body.description)
    view = {"id": new.key_id, "key": new.key, **body.model_dump(), "created_at": format_time(new.created_at)}
    return Answer(view, 201)


async def list_keys(call: Call, query: PageQuery) -> Answer:
    async with call.reading() as conn:
        rows = await stored_keys.page(conn, call.tenant_id, paging.position(query, paging.UUID), query.limit + 1)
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


async def revoke_key(call: Call) -> Answer:
    async with call.changing() as change:
        await keys.revoke(change, call.id)
    return NO_CONTENT
