"""The `tenant` table, and the platform's two projections: `tenant_status` and `tenant_entitlement`.

A tenant exists if any of the three has a row for it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.tenant_policy import PolicyInputs, TenantPolicy, policy_of
from scheduler.storage import blocks
from scheduler.storage.database import Connection, as_json, fetch_column, fetch_rows, fetch_value
from schemas.placement import partition_of
from schemas.tables.projections import ENTITLEMENT_BLOCKS, QUOTA_EXCEEDED, VERDICT_IN_FORCE, BlockState
from schemas.vocabulary import Status, Verdict


class TenantSettings(NamedTuple):
    """The columns of `tenant` that the operator sets."""

    quota_triggers: int | None
    quota_dispatch_per_s: int | None
    quota_inflight: int | None
    catchup_rate_pct: int | None
    admin_emails: list[str] | None
    granted_topics: list[str]
    granted_commands: list[str]
    granted_hosts: list[str]


class Entitlement(NamedTuple):
    entitlement_version: int | None
    enabled: bool
    limits: dict[str, int | None]
    verdict: Verdict | None  # only if it is in force
    verdict_reason: str | None


@dataclass(frozen=True)
class Tenant:
    """A tenant's row joined to its projections. A missing row gives the defaults."""

    id: str
    created_at: datetime | None  # None while only the platform knows the tenant
    quota_triggers: int | None
    quota_dispatch_per_s: int | None
    quota_inflight: int | None
    catchup_rate_pct: int | None
    admin_emails: list[str] | None
    granted_topics: list[str]
    granted_commands: list[str]
    granted_hosts: list[str]
    status: Status
    status_reason: str | None
    platform_emails: list[str] | None
    entitlement_version: int | None
    enabled: bool
    limits: dict[str, int | None]
    verdict: Verdict | None
    verdict_reason: str | None

    @property
    def effective_admin_emails(self) -> list[str]:
        """The operator's addresses if there are any, else the platform's."""
        return self.admin_emails or self.platform_emails or []

    @property
    def grants(self) -> dict[str, list[str]]:
        """The granted names, by what they name."""
        return {"topic": self.granted_topics, "command": self.granted_commands}

    @property
    def settings(self) -> TenantSettings:
        return TenantSettings(**{name: getattr(self, name) for name in TenantSettings._fields})

    @property
    def entitlement(self) -> Entitlement:
        return Entitlement(**{name: getattr(self, name) for name in Entitlement._fields})


class OpenRunCounts(NamedTuple):
    in_flight: int
    pending: int


_QUOTAS = "t.quota_triggers, t.quota_dispatch_per_s, t.quota_inflight, t.catchup_rate_pct"
_JOINED = """unnest(%s::text[]) wanted(id)
    LEFT JOIN LATERAL (SELECT * FROM tenant WHERE tenant_id = wanted.id LIMIT 1) t ON true
    LEFT JOIN LATERAL (SELECT * FROM tenant_status WHERE tenant_id = wanted.id LIMIT 1) s ON true
    LEFT JOIN LATERAL (SELECT * FROM tenant_entitlement WHERE tenant_id = wanted.id LIMIT 1) tenant_entitlement
      ON true"""


async def load_policies(conn: Connection, tenant_ids: Collection[str]) -> dict[str, TenantPolicy]:
    """Return the policy of each of these tenants that exists."""
    sql = f"""SELECT wanted.id AS tenant_id, t.deleted_at IS NOT NULL AS deleted,
                     coalesce(s.status, 'active') AS status, enabled IS NOT FALSE AS entitled,
                     {QUOTA_EXCEEDED} IS TRUE AS quota_exceeded, coalesce(limits, '{{}}') AS entitled_limits,
                     {_QUOTAS}
                FROM {_JOINED} WHERE coalesce(t.tenant_id, s.tenant_id, tenant_entitlement.tenant_id) IS NOT NULL"""
    return {row.tenant_id: policy_of(row) for row in await fetch_rows(PolicyInputs, conn, sql, [list(tenant_ids)])}


async def blocked_by_platform(conn: Connection, tenant_ids: Collection[str]) -> set[str]:
    """Return those of the tenants that the platform blocks. It must agree with `load_policies`, which costs more."""
    sql = f"""SELECT tenant_id FROM tenant_status WHERE tenant_id = ANY(%(ids)s) AND status <> 'active'
              UNION ALL
              SELECT tenant_id FROM tenant_entitlement WHERE tenant_id = ANY(%(ids)s) AND {ENTITLEMENT_BLOCKS}"""
    return set(await fetch_column(conn, sql, {"ids": list(tenant_ids)}))


async def load(conn: Connection, tenant_ids: Collection[str]) -> list[Tenant]:
    """Return a row for each id, whether or not the tenant exists."""
    sql = f"""SELECT wanted.id, t.created_at, {_QUOTAS}, t.admin_emails,
                     coalesce(t.granted_topics, '{{}}') AS granted_topics,
                     coalesce(t.granted_commands, '{{}}') AS granted_commands,
                     coalesce(t.granted_hosts, '{{}}') AS granted_hosts,
                     coalesce(s.status, 'active') AS status, s.reason AS status_reason,
                     s.admin_emails AS platform_emails, entitlement_version,
                     enabled IS NOT FALSE AS enabled, coalesce(limits, '{{}}') AS limits,
                     CASE WHEN {VERDICT_IN_FORCE} THEN verdict END AS verdict,
                     CASE WHEN {VERDICT_IN_FORCE} THEN verdict_reason END AS verdict_reason
                FROM {_JOINED}"""
    return await fetch_rows(Tenant, conn, sql, [list(tenant_ids)])


async def get(conn: Connection, tenant_id: str) -> Tenant:
    return (await load(conn, [tenant_id]))[0]


async def admin_emails(conn: Connection, tenant_id: str) -> list[str]:
    return (await get(conn, tenant_id)).effective_admin_emails


async def page_of_ids(
    conn: Connection, after: str | None, limit: int, part: str | None = None, status: Status | None = None
) -> list[str]:
    """Return the next ids of tenants that are not deleted, including those that only the platform knows."""
    one = """(SELECT tenant_id FROM {} known WHERE tenant_id > %(after)s
                AND (SELECT deleted_at FROM tenant WHERE tenant_id = known.tenant_id) IS NULL
                AND strpos(lower(tenant_id), lower(%(part)s)) > 0
                AND (%(status)s::text IS NULL OR %(status)s = coalesce(
                      (SELECT status FROM tenant_status WHERE tenant_id = known.tenant_id), 'active'))
              ORDER BY tenant_id LIMIT %(limit)s)"""
    every = " UNION ".join(one.format(table) for table in ("tenant", "tenant_status", "tenant_entitlement"))
    values = {"after": after or "", "limit": limit, "part": part or "", "status": status}
    return await fetch_column(conn, f"{every} ORDER BY 1 LIMIT %(limit)s", values)


async def is_new(conn: Connection, tenant_id: str) -> bool:
    """Return whether this transaction created the tenant. `now()` is the time at which the transaction began."""
    sql = """SELECT created_at = now() AND NOT EXISTS (SELECT FROM tenant_status WHERE tenant_id = %(id)s)
                    AND NOT EXISTS (SELECT FROM tenant_entitlement WHERE tenant_id = %(id)s)
               FROM tenant WHERE tenant_id = %(id)s"""
    return bool(await fetch_value(conn, sql, {"id": tenant_id}))


async def count_open_runs(conn: Connection, tenant_id: str) -> OpenRunCounts:
    """Count the tenant's open runs. Each phase is counted apart, because it has an index of its own."""
    own = "SELECT count(*) FROM open_run WHERE partition_id = %(partition)s AND tenant_id = %(id)s AND"
    sql = f"""SELECT ({own} deadline IS NOT NULL) AS in_flight,
                     ({own} ready_at IS NOT NULL) + ({own} phase = 'blocked') AS pending"""
    return (await fetch_rows(OpenRunCounts, conn, sql, {"partition": partition_of(tenant_id), "id": tenant_id}))[0]


async def lock_all(conn: Connection, tenant_ids: Collection[str], *, wait: bool) -> set[str]:
    """Take the locks that order tenants' writes, and return whose it got. Without `wait` it passes over taken ones."""
    sql = f"""SELECT tenant_id FROM tenant WHERE tenant_id = ANY(%s)
               ORDER BY tenant_id FOR NO KEY UPDATE {"" if wait else "SKIP LOCKED"}"""
    return set(await fetch_column(conn, sql, [list(tenant_ids)]))


async def lock(conn: Connection, tenant_id: str, *, wait: bool = True) -> bool:
    """Take the tenant's lock. Return False if it has no row, or is locked and `wait` is off."""
    return bool(await lock_all(conn, [tenant_id], wait=wait))


async def create_row(conn: Connection, tenant_id: str) -> None:
    await conn.execute(
        "INSERT INTO tenant (tenant_id, partition_id) VALUES (%s, %s) ON CONFLICT DO NOTHING",
        [tenant_id, partition_of(tenant_id)],
    )


async def set_settings(conn: Connection, tenant_id: str, settings: TenantSettings) -> None:
    assignments = ", ".join(f"{name} = %({name})s" for name in settings._fields)
    await conn.execute(
        f"UPDATE tenant SET {assignments} WHERE tenant_id = %(id)s", {**settings._asdict(), "id": tenant_id}
    )


async def mark_deleted(conn: Connection, tenant_id: str, now: datetime) -> None:
    await conn.execute("UPDATE tenant SET deleted_at = %s WHERE tenant_id = %s", [now, tenant_id])


async def set_status(
    conn: Connection, tenant_id: str, status: str, reason: str | None, occurred_at: datetime, now: datetime
) -> None:
    await conn.execute(
        """INSERT INTO tenant_status (tenant_id, status, reason, occurred_at) VALUES (%s, %s, %s, %s)
           ON CONFLICT (tenant_id) DO UPDATE SET status = excluded.status, reason = excluded.reason,
               occurred_at = excluded.occurred_at, occurred_at_nanos = 0, updated_at = now()""",
        [tenant_id, status, reason, occurred_at],
    )
    await blocks.record(conn, BlockState(tenant_id, "tenant_suspended", status != "active", occurred_at), now)


async def set_entitlement(conn: Connection, tenant_id: str, entitlement: Entitlement, now: datetime) -> None:
    """Overwrite the entitlement. Its verdict, or the lack of one, is dated now so that a replay does not undo it."""
    values = entitlement._asdict() | {
        "limits": as_json(entitlement.limits),
        "verdict_version": entitlement.entitlement_version or 0,
        "verdict_at": now,
        "verdict_at_nanos": 0,
    }
    await conn.execute(
        f"""INSERT INTO tenant_entitlement (tenant_id, {", ".join(values)}) VALUES (%s{", %s" * len(values)})
            ON CONFLICT (tenant_id) DO UPDATE
               SET {", ".join(f"{name} = excluded.{name}" for name in values)}, updated_at = now()""",
        [tenant_id, *values.values()],
    )
    await blocks.record(conn, BlockState(tenant_id, "not_entitled", not entitlement.enabled, now), now)
    await blocks.record(conn, BlockState(tenant_id, "quota_exceeded", entitlement.verdict == "exceeded", now), now)
