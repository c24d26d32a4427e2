"""A tenant as the API's writes and the worker see it: its row joined to the projections."""

from collections.abc import Collection
from typing import Any

from scheduler.decisions.tenant_policy import TenantPolicy, policy_of
from scheduler.storage.database import Connection, fetch_all, fetch_value
from schemas.placement import partition_of

_LIMITS = ("quota_triggers", "quota_dispatch_per_s", "quota_inflight", "catchup_rate_pct")

# A verdict is in force only while the snapshot's version is not higher.
VERDICT_IN_FORCE = "e.verdict_version >= coalesce(e.entitlement_version, e.verdict_version)"

_LOAD = f"""
    SELECT wanted.id, t.deleted_at IS NOT NULL, s.status = 'suspended', e.enabled,
           e.verdict = 'exceeded' AND {VERDICT_IN_FORCE}, e.limits, {", ".join(f"t.{name}" for name in _LIMITS)}
      FROM unnest(%s::text[]) wanted(id)
      LEFT JOIN LATERAL (SELECT * FROM tenant WHERE tenant_id = wanted.id LIMIT 1) t ON true
      LEFT JOIN LATERAL (SELECT * FROM tenant_status WHERE tenant_id = wanted.id LIMIT 1) s ON true
      LEFT JOIN LATERAL (SELECT * FROM tenant_entitlement WHERE tenant_id = wanted.id LIMIT 1) e ON true
     WHERE coalesce(t.tenant_id, s.tenant_id, e.tenant_id) IS NOT NULL
"""


def _standing(row: tuple[Any, ...]) -> TenantPolicy:
    tenant_id, deleted, suspended, enabled, exceeded, entitled, *own = row
    return policy_of(
        tenant_id,
        deleted,
        dict(zip(_LIMITS, own, strict=True)),
        entitled or {},
        suspended=bool(suspended),
        enabled=enabled is not False,
        exceeded=bool(exceeded),
    )


async def load(conn: Connection, tenant_ids: Collection[str]) -> dict[str, TenantPolicy]:
    """Leaves out the tenants that do not exist."""
    return {row[0]: _standing(row) for row in await fetch_all(conn, _LOAD, [list(tenant_ids)])}


async def lock(conn: Connection, tenant_id: str, *, wait: bool = True) -> bool:
    """Takes the lock that orders a tenant's writes. False if it has no row, or is busy and we would not wait."""
    sql = f"SELECT true FROM tenant WHERE tenant_id = %s FOR NO KEY UPDATE {'' if wait else 'SKIP LOCKED'}"
    return bool(await fetch_value(conn, sql, [tenant_id]))


async def create_row(conn: Connection, tenant_id: str) -> None:
    await conn.execute(
        "INSERT INTO tenant (tenant_id, partition_id) VALUES (%s, %s) ON CONFLICT DO NOTHING",
        [tenant_id, partition_of(tenant_id)],
    )


async def admin_emails(conn: Connection, tenant_id: str) -> list[str]:
    """The operator's if there are any, else the platform's."""
    emails: list[str] | None = await fetch_value(
        conn,
        """SELECT coalesce(nullif(t.admin_emails, '{}'), s.admin_emails)
             FROM tenant t LEFT JOIN tenant_status s USING (tenant_id) WHERE tenant_id = %s""",
        [tenant_id],
    )
    return emails or []
