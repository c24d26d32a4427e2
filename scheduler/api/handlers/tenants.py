"""Tenants, as the operator sees and sets them."""

from typing import Any

import orjson

from scheduler.api import paging
from scheduler.api.call import NO_CONTENT, Answer, Call, time_or_null
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.decisions.standing import Standing
from scheduler.operations import tenants
from scheduler.operations.context import Change, existing_tenant
from scheduler.storage import due, standings, triggers
from scheduler.storage import tenants as stored_tenants
from scheduler.storage.database import Connection
from scheduler.storage.tenants import QUOTAS
from scheduler.targets.checks import check_topic
from schemas.api.queries import PageQuery
from schemas.api.tenants import EntitlementBody, StatusBody, TenantBody
from schemas.errors import Conflict, InvalidInput, NotFound


async def list_tenants(call: Call, query: PageQuery) -> Answer:
    async with call.resources.database.connection() as conn:
        ids = await stored_tenants.page_of_ids(conn, paging.position(query, paging.NAME), query.limit + 1)
        in_force = await standings.load(conn, ids)
        views = [_view(row, in_force[row["id"]]) for row in await stored_tenants.load(conn, list(in_force))]
    views.sort(key=lambda view: view["id"])
    page = paging.page_of(views, query.limit, lambda view: view["id"], lambda view: len(orjson.dumps(view)))
    return page.answer(page.rows)


async def get_tenant(call: Call) -> Answer:
    async with call.reading() as conn:
        return await _answer(conn, call.tenant_id)


async def put_tenant(call: Call, body: TenantBody) -> Answer:
    for index, topic in enumerate(body.grants.topics):
        try:
            check_topic(topic, call.shared.settings.topics())
        except InvalidInput as error:
            raise InvalidInput(f"grants.topics[{index}]", error.faults[0][1]) from None
    try:
        async with call.changing(create=True) as change:
            is_new = await stored_tenants.is_new(change.conn, call.tenant_id)
            await _check_preconditions(call, change, is_new=is_new)
            await tenants.save(change, body, is_new=is_new)
            return await _answer(change.conn, call.tenant_id, 201 if is_new else 200)
    except NotFound:
        raise Conflict(
            f"the tenant {call.tenant_id} was deleted, and its id cannot be used again", cause="tenant_deleted"
        ) from None


async def delete_tenant(call: Call) -> Answer:
    async with call.changing() as change:
        await _check_preconditions(call, change)
        await tenants.delete(change)
    return NO_CONTENT


async def put_status(call: Call, body: StatusBody) -> Answer:
    async with call.changing() as change:
        await _check_preconditions(call, change)
        await tenants.repair_status(change, body)
        return await _answer(change.conn, call.tenant_id)


async def put_entitlement(call: Call, body: EntitlementBody) -> Answer:
    async with call.changing() as change:
        await _check_preconditions(call, change)
        await tenants.repair_entitlement(change, body)
        return await _answer(change.conn, call.tenant_id)


async def _check_preconditions(call: Call, change: Change, *, is_new: bool = False) -> None:
    check_preconditions(call.request, None if is_new else _etag(await stored_tenants.get(change.conn, call.tenant_id)))


def _etag(row: dict[str, Any]) -> str:
    """The same whether or not the tenant has a row of its own yet."""
    grants = {name: row[name] or [] for name in ("granted_topics", "granted_commands")}
    return etag_of(None, {**row, **grants, "created_at": None})


async def _answer(conn: Connection, tenant_id: str, status: int = 200) -> Answer:
    row = await stored_tenants.get(conn, tenant_id)
    counted = await triggers.count_undeleted(conn, tenant_id) - await due.count_finished(conn, tenant_id)
    in_flight, pending = await stored_tenants.count_open_runs(conn, tenant_id)
    use = {"schedules": counted, "in_flight": in_flight, "pending": pending}
    return Answer({**_view(row, await existing_tenant(conn, tenant_id)), "use": use}, status, _etag(row))


def _view(row: dict[str, Any], standing: Standing) -> dict[str, Any]:
    return {
        "id": row["id"],
        "admin_emails": row["admin_emails"] or row["platform_emails"] or [],
        "operator_admin_emails": row["admin_emails"],
        **{name: row[name] for name in QUOTAS},
        "grants": {"topics": row["granted_topics"] or [], "commands": row["granted_commands"] or []},
        "status": row["status"],
        "status_reason": row["status_reason"],
        "entitlement": {
            **{name: row[name] for name in ("entitlement_version", "enabled", "limits", "verdict")},
            "reason": row["verdict_reason"],
        },
        "limits": {name: getattr(standing, name) for name in QUOTAS},
        "barred": standing.bar,
        "created_at": time_or_null(row["created_at"]),
    }
