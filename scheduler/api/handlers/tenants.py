"""Tenants, as the operator sees and sets them."""

from scheduler.api import paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response, time_or_null, to_json
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.operations import tenants
from scheduler.operations.transactions import TenantTransaction, existing_tenant
from scheduler.storage import tenants as stored_tenants
from scheduler.storage.database import Connection
from scheduler.storage.tenants import Tenant, load_policies
from schemas.api.search import TenantsQuery
from schemas.api.tenants import (
    EntitlementBody,
    EntitlementView,
    GrantsView,
    LimitsView,
    StatusBody,
    TenantBody,
    TenantSummary,
    TenantView,
)


async def list_tenants(context: RequestContext, query: TenantsQuery) -> Response:
    async with context.resources.database.connection() as conn:
        ids = await stored_tenants.page_of_ids(
            conn, paging.position(query, paging.NAME), query.limit + 1, query.q, query.status
        )
        policies = await load_policies(conn, ids)
        views = [_summary(tenant, policies[tenant.id]) for tenant in await stored_tenants.load(conn, policies)]
    views.sort(key=lambda view: view.id)
    page = paging.page_of(views, query.limit, lambda view: view.id, lambda view: len(to_json(view)))
    return page.response(page.rows)


async def get_tenant(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return await _respond(conn, context.tenant_id)


async def put_tenant(context: RequestContext, body: TenantBody) -> Response:
    settings = tenants.validate(body, context.api.settings.topics())
    async with context.tenant_transaction(create=True) as tx:
        is_new = await stored_tenants.is_new(tx.conn, context.tenant_id)
        await _check_preconditions(context, tx, is_new=is_new)
        await tenants.save(tx, settings, is_new=is_new)
        return await _respond(tx.conn, context.tenant_id, 201 if is_new else 200)


async def delete_tenant(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await _check_preconditions(context, tx)
        await tenants.delete(tx)
    return NO_CONTENT


async def put_status(context: RequestContext, body: StatusBody) -> Response:
    async with context.tenant_transaction() as tx:
        await _check_preconditions(context, tx)
        await tenants.repair_status(tx, body)
        return await _respond(tx.conn, context.tenant_id)


async def put_entitlement(context: RequestContext, body: EntitlementBody) -> Response:
    async with context.tenant_transaction() as tx:
        await _check_preconditions(context, tx)
        await tenants.repair_entitlement(tx, body)
        return await _respond(tx.conn, context.tenant_id)


async def _check_preconditions(context: RequestContext, tx: TenantTransaction, *, is_new: bool = False) -> None:
    check_preconditions(
        context.request, None if is_new else _etag(await stored_tenants.get(tx.conn, context.tenant_id))
    )


def _etag(tenant: Tenant) -> str:
    """Return an ETag that does not change when a tenant that only the platform knew gets a row of its own."""
    return etag_of(None, vars(tenant) | {"created_at": None})


async def _respond(conn: Connection, tenant_id: str, status: int = 200) -> Response:
    tenant = await stored_tenants.get(conn, tenant_id)
    summary = _summary(tenant, await existing_tenant(conn, tenant_id))
    return Response(TenantView(**vars(summary), use=await tenants.measure_use(conn, tenant_id)), status, _etag(tenant))


def _summary(tenant: Tenant, policy: TenantPolicy) -> TenantSummary:
    # Grants and limits are shown as they are stored, so they skip the checks that they inherit from request bodies.
    return TenantSummary(
        id=tenant.id,
        admin_emails=tenant.effective_admin_emails,
        operator_admin_emails=tenant.admin_emails,
        quota_triggers=tenant.quota_triggers,
        quota_dispatch_per_s=tenant.quota_dispatch_per_s,
        quota_inflight=tenant.quota_inflight,
        catchup_rate_pct=tenant.catchup_rate_pct,
        grants=GrantsView.model_construct(
            topics=tenant.granted_topics, commands=tenant.granted_commands, hosts=tenant.granted_hosts
        ),
        status=tenant.status,
        status_reason=tenant.status_reason,
        entitlement=EntitlementView(
            entitlement_version=tenant.entitlement_version,
            enabled=tenant.enabled,
            limits=tenant.limits,
            verdict=tenant.verdict,
            reason=tenant.verdict_reason,
        ),
        limits=LimitsView.model_construct(**{name: getattr(policy, name) for name in LimitsView.model_fields}),
        barred=policy.blocked_reason,
        created_at=time_or_null(tenant.created_at),
    )
