"""What the operator does to a tenant: set it up, see its use, repair its projections, and delete it."""

from typing import NewType

from scheduler.operations import targets
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import keys, quota_use, tenants
from scheduler.storage.database import Connection
from scheduler.storage.tenants import Entitlement, TenantSettings
from scheduler.targets.hosts import normal_entry
from scheduler.targets.queue import check_topic
from schemas.api.tenants import EntitlementBody, StatusBody, TenantBody, UseView
from schemas.errors import InvalidInput
from schemas.kafka import Topics

ValidSettings = NewType("ValidSettings", TenantSettings)


def validate(body: TenantBody, own_topics: Topics) -> ValidSettings:
    """Return the settings that `save` takes. Refuse to grant a topic that no target may use."""
    for index, topic in enumerate(body.grants.topics):
        try:
            check_topic(topic, own_topics)
        except InvalidInput as error:
            raise InvalidInput(f"grants.topics[{index}]", error.faults[0][1]) from None
    hosts = [normal_entry(host, f"grants.hosts[{index}]") for index, host in enumerate(body.grants.hosts)]
    return ValidSettings(
        TenantSettings(
            **body.model_dump(exclude={"grants"}),
            granted_topics=list(dict.fromkeys(body.grants.topics)),
            granted_commands=list(dict.fromkeys(body.grants.commands)),
            granted_hosts=list(dict.fromkeys(hosts)),
        )
    )


async def save(tx: TenantTransaction, settings: ValidSettings, *, is_new: bool) -> None:
    prior = (await tenants.get(tx.conn, tx.tenant_id)).settings
    if settings == prior and not is_new:
        return
    await tenants.set_settings(tx.conn, tx.tenant_id, settings)
    action, prior_value = ("tenant.create", None) if is_new else ("tenant.update", prior._asdict())
    tx.audit(action, await tx.now(), tx.tenant_id, prior_value=prior_value, detail=settings._asdict())
    await targets.follow_grants(tx)
    if settings.granted_hosts != prior.granted_hosts:
        await targets.follow_host_grants(tx, settings.granted_hosts)


async def measure_use(conn: Connection, tenant_id: str) -> UseView:
    """Count the schedules and runs that the tenant's quotas apply to."""
    schedules = (await quota_use.count(conn, [tenant_id]))[0].schedules
    runs = await tenants.count_open_runs(conn, tenant_id)
    return UseView(schedules=schedules, in_flight=runs.in_flight, pending=runs.pending)


async def delete(tx: TenantTransaction) -> None:
    """Mark the tenant as deleted and revoke its keys. Nothing of it runs from now, and a worker purges its data."""
    now = await tx.now()
    await tenants.mark_deleted(tx.conn, tx.tenant_id, now)
    await keys.delete_all(tx.conn, tx.tenant_id)
    tx.audit("tenant.delete", now, tx.tenant_id)


async def repair_status(tx: TenantTransaction, body: StatusBody) -> None:
    """Overwrite the tenant's status, even if the stored one is newer."""
    stored = await tenants.get(tx.conn, tx.tenant_id)
    now = await tx.now()
    if body.occurred_at and body.occurred_at > now:
        raise InvalidInput("occurred_at", "is in the future, so the platform's next events would be ignored")
    await tenants.set_status(tx.conn, tx.tenant_id, body.status, body.reason, body.occurred_at or now, now)
    prior = {"status": stored.status, "reason": stored.status_reason}
    tx.audit("tenant.repair_status", now, tx.tenant_id, prior_value=prior, detail=body.model_dump())


async def repair_entitlement(tx: TenantTransaction, body: EntitlementBody) -> None:
    """Overwrite the tenant's entitlement, even if the stored one has a higher version."""
    prior = (await tenants.get(tx.conn, tx.tenant_id)).entitlement
    new = Entitlement(
        entitlement_version=prior.entitlement_version if body.entitlement_version is None else body.entitlement_version,
        enabled=body.enabled,
        limits=body.limits.model_dump(exclude_unset=True),
        verdict=body.verdict,
        verdict_reason=body.reason,
    )
    now = await tx.now()
    await tenants.set_entitlement(tx.conn, tx.tenant_id, new, now)
    tx.audit("tenant.repair_entitlement", now, tx.tenant_id, prior_value=prior._asdict(), detail=new._asdict())
