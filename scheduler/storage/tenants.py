"""`tenant` as the operator sets it, and repairs of the two projections."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from scheduler.storage.database import Connection, as_json, fetch_all, fetch_column, fetch_dicts, fetch_value
from scheduler.storage.tenant_policies import VERDICT_IN_FORCE
from schemas.placement import partition_of

QUOTAS = ("quota_triggers", "quota_dispatch_per_s", "quota_inflight", "catchup_rate_pct")
SETTINGS = (*QUOTAS, "admin_emails", "granted_topics", "granted_commands")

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
