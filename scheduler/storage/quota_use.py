"""How many schedules count against `quota_triggers`. The tenants' locks keep each figure true until the commit."""

from collections.abc import Collection
from typing import NamedTuple

from scheduler.storage.database import Connection, as_json, fetch_rows


class QuotaUse(NamedTuple):
    tenant_id: str
    schedules: int
    audit_id: int  # the tenant's last audit entry at that moment


async def count(conn: Connection, tenant_ids: Collection[str]) -> list[QuotaUse]:
    """Count the schedules that are neither deleted nor finished."""
    sql = """SELECT id AS tenant_id,
                    (SELECT count(*) FROM trigger WHERE tenant_id = id AND state <> 'deleted')
                    - (SELECT count(*) FROM due_index_row WHERE tenant_id = id AND finished) AS schedules,
                    coalesce((SELECT audit_id FROM audit_entry WHERE tenant_id = id
                               ORDER BY audit_id DESC LIMIT 1), 0) AS audit_id
               FROM unnest(%s::text[]) id"""
    return await fetch_rows(QuotaUse, conn, sql, [list(tenant_ids)]) if tenant_ids else []


async def at_most(conn: Connection, earlier: Collection[QuotaUse]) -> list[QuotaUse]:
    """Return upper bounds from earlier ones. Every write that adds a schedule has an audit entry."""
    sql = """SELECT e.tenant_id, e.schedules + entries AS schedules, coalesce(last_id, e.audit_id) AS audit_id
               FROM json_to_recordset(%s) e(tenant_id text, schedules bigint, audit_id bigint), LATERAL (
                 SELECT count(*) AS entries, max(audit_id) AS last_id FROM audit_entry
                  WHERE tenant_id = e.tenant_id AND audit_id > e.audit_id) since"""
    return await fetch_rows(QuotaUse, conn, sql, [as_json([each._asdict() for each in earlier])]) if earlier else []
