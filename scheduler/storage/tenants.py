"""`tenant` as the operator sets it, and repairs of the two projections."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from scheduler.decisions.tenant_policy import TenantPolicy, policy_of
from scheduler.storage.database import Connection, as_json, fetch_all, fetch_column, fetch_dicts, fetch_value
from schemas.placement import partition_of

QUOTAS = ("quota_triggers", "quota_dispatch_per_s", "quota_inflight", "catchup_rate_pct")
SETTINGS = (*QUOTAS, "admin_emails", "granted_topics", "granted_commands")

# A verdict is in force only while the snapshot's version is not higher.
VERDICT_IN_FORCE = "e.verdict_version >= coalesce(e.entitlement_version, e.verdict_version)"

_POLICIES = f"""
    SELECT wanted.id, t.deleted_at IS NOT NULL, s.status = 'suspended', e.enabled,
           e.verdict = 'exceeded' AND {VERDICT_IN_FORCE}, e.limits, {", ".join(f"t.{name}" for name in QUOTAS)}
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
        dict(zip(QUOTAS, own, strict=True)),
        entitled or {},
        suspended=bool(suspended),
        enabled=enabled is not False,
        exceeded=bool(exceeded),
    )


async def load_policies(conn: Connection, tenant_ids: Collection[str]) -> dict[str, TenantPolicy]:
    """Leaves out the tenants that do not exist."""
    return {row[0]: _standing(row) for row in await fetch_all(conn, _POLICIES, [list(tenant_ids)])}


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


_LOAD = f"""
    SELECT wanted.id, {", ".join(f"t.{name}" for name in SETTINGS)}, t.created_at,
           coalesce(s.status, 'active') AS status, s.reason AS status_reason, s.admin_emails AS platform_emails,
           e.entitlement_version, coalesce(e.enabled, true) AS enabled, coalesce(e.limits, '{{}}') AS limits,
           CASE WHEN {VERDICT_IN_FORCE} THEN e.verdict END AS verdict,
           CASE WHEN {VERDICT_IN_FORCE} THEN e.verdict_reason END AS verdict_reason
      FROM unnest(%s::text[]) WITH ORDINALITY wanted(id, place)
      LEFT JOIN tenant t ON t.tenant_id = wanted.id
      LEFT JOIN tenant_status s ON s.tenant_id = wanted.id
      LEFT JOIN tenant_entitlement e ON e.tenant_id = wanted.id
     ORDER BY place
"""


async def load(conn: Connection, tenant_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Takes tenants that exist, and gives each one's row joined to the projections."""
    return await fetch_dicts(conn, _LOAD, [list(tenant_ids)])


async def get(conn: Connection, tenant_id: str) -> dict[str, Any]:
    return (await load(conn, [tenant_id]))[0]


async def page_of_ids(conn: Connection, after: str | None, limit: int) -> list[str]:
    """Those that only the platform knows too."""
    one = """(SELECT tenant_id FROM {} known WHERE tenant_id > %(after)s
                AND (SELECT deleted_at FROM tenant WHERE tenant_id = known.tenant_id) IS NULL
              ORDER BY tenant_id LIMIT %(limit)s)"""
    every = " UNION ".join(one.format(table) for table in ("tenant", "tenant_status", "tenant_entitlement"))
    return await fetch_column(conn, f"{every} ORDER BY 1 LIMIT %(limit)s", {"after": after or "", "limit": limit})


async def is_new(conn: Connection, tenant_id: str) -> bool:
    """Whether this transaction brought the tenant into being: `now()` is the time at which it began."""
    sql = """SELECT created_at = now() AND NOT EXISTS (SELECT FROM tenant_status WHERE tenant_id = %(id)s)
                    AND NOT EXISTS (SELECT FROM tenant_entitlement WHERE tenant_id = %(id)s)
               FROM tenant WHERE tenant_id = %(id)s"""
    return bool(await fetch_value(conn, sql, {"id": tenant_id}))


async def count_open_runs(conn: Connection, tenant_id: str) -> tuple[int, int]:
    """Those in flight, and those pending. Each phase has an index of its own."""
    own = "SELECT count(*) FROM open_run WHERE partition_id = %(partition)s AND tenant_id = %(id)s AND"
    sql = f"SELECT ({own} deadline IS NOT NULL), ({own} ready_at IS NOT NULL) + ({own} phase = 'blocked')"
    [(in_flight, pending)] = await fetch_all(conn, sql, {"partition": partition_of(tenant_id), "id": tenant_id})
    return in_flight, pending


async def set_settings(conn: Connection, tenant_id: str, settings: Mapping[str, Any]) -> None:
    assignments = ", ".join(f"{name} = %({name})s" for name in SETTINGS)
    await conn.execute(f"UPDATE tenant SET {assignments} WHERE tenant_id = %(id)s", {**settings, "id": tenant_id})


async def mark_deleted(conn: Connection, tenant_id: str, now: datetime) -> None:
    await conn.execute("UPDATE tenant SET deleted_at = %s WHERE tenant_id = %s", [now, tenant_id])


async def set_status(conn: Connection, tenant_id: str, status: str, reason: str | None, occurred_at: datetime) -> None:
    await conn.execute(
        """INSERT INTO tenant_status (tenant_id, status, reason, occurred_at) VALUES (%s, %s, %s, %s)
           ON CONFLICT (tenant_id) DO UPDATE SET status = excluded.status, reason = excluded.reason,
               occurred_at = excluded.occurred_at, occurred_at_nanos = 0, updated_at = now()""",
        [tenant_id, status, reason, occurred_at],
    )


async def set_entitlement(conn: Connection, tenant_id: str, entitlement: Mapping[str, Any], now: datetime) -> None:
    """The verdict, or its absence, is dated now and at this version, so that a replay does not undo it."""
    values = {
        "entitlement_version": entitlement["entitlement_version"],
        "enabled": entitlement["enabled"],
        "limits": as_json(entitlement["limits"]),
        "verdict": entitlement["verdict"],
        "verdict_version": entitlement["entitlement_version"] or 0,
        "verdict_reason": entitlement["verdict_reason"],
        "verdict_at": now,
        "verdict_at_nanos": 0,
    }
    await conn.execute(
        f"""INSERT INTO tenant_entitlement (tenant_id, {", ".join(values)}) VALUES (%s{", %s" * len(values)})
            ON CONFLICT (tenant_id) DO UPDATE
               SET {", ".join(f"{name} = excluded.{name}" for name in values)}, updated_at = now()""",
        [tenant_id, *values.values()],
    )
