"""Tenants, as the operator sees and sets them."""

from typing import Any

import orjson

from scheduler.api import paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response, time_or_null
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.operations import tenants
from scheduler.operations.transactions import TenantTransaction, existing_tenant
from scheduler.storage import due_index, triggers
from scheduler.storage import tenants as stored_tenants
from scheduler.storage.database import Connection
from scheduler.storage.tenants import QUOTAS, load_policies
from scheduler.targets.checks import check_topic
from schemas.api.queries import PageQuery
from schemas.api.tenants import EntitlementBody, StatusBody, TenantBody
from schemas.errors import Conflict, InvalidInput, NotFound


async def list_tenants(context: RequestContext, query: PageQuery) -> Response:
    async with context.resources.database.connection() as conn:
        ids = await stored_tenants.page_of_ids(conn, paging.position(query, paging.NAME), query.limit + 1)
        in_force = await load_policies(conn, ids)
        views = [_view(row, in_force[row["id"]]) for row in await stored_tenants.load(conn, list(in_force))]
    views.sort(key=lambda view: view["id"])
    page = paging.page_of(views, query.limit, lambda view: view["id"], lambda view: len(orjson.dumps(view)))
    return page.answer(page.rows)


async def get_tenant(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return await _answer(conn, context.tenant_id)


async def put_tenant(context: RequestContext, body: TenantBody) -> Response:
    for index, topic in enumerate(body.grants.topics):
        try:
            check_topic(topic, context.shared.settings.topics())
        except InvalidInput as error:
            raise InvalidInput(f"grants.topics[{index}]", error.faults[0][1]) from None
    try:
        async with context.tenant_transaction(create=True) as tx:
            is_new = await stored_tenants.is_new(tx.conn, context.tenant_id)
            await _check_preconditions(context, tx, is_new=is_new)
            await tenants.save(tx, body, is_new=is_new)
            return await _answer(tx.conn, context.tenant_id, 201 if is_new else 200)
    except NotFound:
        raise Conflict(
            f"the tenant {context.tenant_id} was deleted, and its id cannot be used again", cause="tenant_deleted"
        ) from None


async def delete_tenant(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await _check_preconditions(context, tx)
        await tenants.delete(tx)
    return NO_CONTENT


async def put_status(context: RequestContext, body: StatusBody) -> Response:
    async with context.tenant_transaction() as tx:
        await _check_preconditions(context, tx)
        await tenants.repair_status(tx, body)
        return await _answer(tx.conn, context.tenant_id)


async def put_entitlement(context: RequestContext, body: EntitlementBody) -> Response:
    async with context.tenant_transaction() as tx:
        await _check_preconditions(context, tx)
        await tenants.repair_entitlement(tx, body)
        return await _answer(tx.conn, context.tenant_id)


async def _check_preconditions(context: RequestContext, tx: TenantTransaction, *, is_new: bool = False) -> None:
    check_preconditions(
        context.request, None if is_new else _etag(await stored_tenants.get(tx.conn, context.tenant_id))
    )


def _etag(row: dict[str, Any]) -> str:
    """The same whether or not the tenant has a row of its own yet."""
    grants = {name: row[name] or [] for name in ("granted_topics", "granted_commands")}
    return etag_of(None, {**row, **grants, "created_at": None})


async def _answer(conn: Connection, tenant_id: str, status: int = 200) -> Response:
    row = await stored_tenants.get(conn, tenant_id)
    counted = await triggers.count_undeleted(conn, tenant_id) - await due_index.count_finished(conn, tenant_id)
    in_flight, pending = await stored_tenants.count_open_runs(conn, tenant_id)
    use = {"schedules": counted, "in_flight": in_flight, "pending": pending}
    return Response({**_view(row, await existing_tenant(conn, tenant_id)), "use": use}, status, _etag(row))


def _view(row: dict[str, Any], tenant_policy: TenantPolicy) -> dict[str, Any]:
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
        "limits": {name: getattr(tenant_policy, name) for name in QUOTAS},
        "barred": tenant_policy.blocked_reason,
        "created_at": time_or_null(row["created_at"]),
    }
