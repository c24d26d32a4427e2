"""What the operator does to a tenant: set it up, repair its projections, and delete it."""

from scheduler.operations import targets
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import keys, tenants
from schemas.api.tenants import EntitlementBody, StatusBody, TenantBody
from schemas.errors import InvalidInput


async def save(tx: TenantTransaction, body: TenantBody, *, is_new: bool) -> None:
    stored = await tenants.get(tx.conn, tx.tenant_id)
    prior = {name: stored[name] for name in tenants.SETTINGS}
    settings = body.model_dump(exclude={"grants"}) | {
        "granted_topics": list(dict.fromkeys(body.grants.topics)),
        "granted_commands": list(dict.fromkeys(body.grants.commands)),
    }
    if settings == prior and not is_new:
        return
    await tenants.set_settings(tx.conn, tx.tenant_id, settings)
    action = "tenant.create" if is_new else "tenant.update"
    tx.audit(action, await tx.now(), tx.tenant_id, prior_value=None if is_new else prior, detail=settings)
    await targets.follow_grants(tx)


async def delete(tx: TenantTransaction) -> None:
    """Nothing of the tenant runs from now. A worker purges its data."""
    now = await tx.now()
    await tenants.mark_deleted(tx.conn, tx.tenant_id, now)
    await keys.delete_all(tx.conn, tx.tenant_id)
    tx.audit("tenant.delete", now, tx.tenant_id)


async def repair_status(tx: TenantTransaction, body: StatusBody) -> None:
    """Whatever the time of the stored status."""
    stored = await tenants.get(tx.conn, tx.tenant_id)
    now = await tx.now()
    if body.occurred_at and body.occurred_at > now:
        raise InvalidInput("occurred_at", "is in the future, so the platform's next events would be ignored")
    await tenants.set_status(tx.conn, tx.tenant_id, body.status, body.reason, body.occurred_at or now)
    prior = {"status": stored["status"], "reason": stored["status_reason"]}
    tx.audit("tenant.repair_status", now, tx.tenant_id, prior_value=prior, detail=body.model_dump())


async def repair_entitlement(tx: TenantTransaction, body: EntitlementBody) -> None:
    """Whatever the version of the stored entitlement."""
    stored = await tenants.get(tx.conn, tx.tenant_id)
    version = stored["entitlement_version"] if body.entitlement_version is None else body.entitlement_version
    entitlement = {
        "entitlement_version": version,
        "enabled": body.enabled,
        "limits": body.limits.model_dump(exclude_unset=True),
        "verdict": body.verdict,
        "verdict_reason": body.reason,
    }
    now = await tx.now()
    await tenants.set_entitlement(tx.conn, tx.tenant_id, entitlement, now)
    prior = {name: stored[name] for name in entitlement}
    tx.audit("tenant.repair_entitlement", now, tx.tenant_id, prior_value=prior, detail=entitlement)
