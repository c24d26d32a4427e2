"""How many schedules count against `quota_triggers`. The tenants' locks keep each figure true until the commit."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, as_json, fetch_rows


class QuotaUse(NamedTuple):
    tenant_id: str
    undeleted: int
    finished: int
    # The tenant's last audit entry at that moment.
    audit_id: int | None
    audit_at: datetime | None

    @property
    def schedules(self) -> int:
        return self.undeleted - self.finished


# A tenant's audit entries are named by a range here, never by `=`. With `=`, and statistics that show few
# tenants, the planner follows the primary key and reads every other tenant's entries too.
def _last_entry(tenant: str) -> str:
    return f"""LEFT JOIN LATERAL (
                 SELECT audit_id, at AS audit_at FROM audit_entry WHERE tenant_id BETWEEN {tenant} AND {tenant}
                  ORDER BY tenant_id DESC, audit_id DESC LIMIT 1) last ON true"""


async def count(conn: Connection, tenant_ids: Collection[str]) -> list[QuotaUse]:
    """Count the schedules that are neither deleted nor finished."""
    sql = f"""SELECT id AS tenant_id, last.*,
                     (SELECT count(*) FROM trigger WHERE tenant_id = id AND state <> 'deleted') AS undeleted,
                     (SELECT count(*) FROM due_index_row WHERE tenant_id = id AND finished) AS finished
                FROM unnest(%s::text[]) id {_last_entry("id")}"""
    return await fetch_rows(QuotaUse, conn, sql, [list(tenant_ids)]) if tenant_ids else []


async def at_most(conn: Connection, earlier: Collection[QuotaUse], wanted: Mapping[str, int]) -> list[QuotaUse]:
    """Return upper bounds from earlier ones. Every write that creates a schedule has an audit entry.

    Finished schedules are counted only as far as that brings a bound down to the tenant's number in `wanted`.
    An earlier figure is left out if its audit entry is gone, as after a rollback or a failover that lost writes.
    """
    sql = f"""SELECT e.tenant_id, since.undeleted, last.*, (
                       SELECT count(*) FROM (SELECT FROM due_index_row WHERE tenant_id = e.tenant_id AND finished
                                              LIMIT greatest(since.undeleted - e.wanted, 0)) needed) AS finished
                FROM json_to_recordset(%s)
                     e(tenant_id text, undeleted bigint, audit_id bigint, audit_at timestamptz, wanted bigint)
                     {_last_entry("e.tenant_id")}, LATERAL (
                  SELECT e.undeleted + count(*) AS undeleted FROM audit_entry
                   WHERE tenant_id BETWEEN e.tenant_id AND e.tenant_id AND audit_id > e.audit_id
                     AND action = 'schedule.create') since
               WHERE (SELECT at FROM audit_entry WHERE audit_id = e.audit_id) = e.audit_at"""
    rows = [each._asdict() | {"wanted": wanted[each.tenant_id]} for each in earlier]
    return await fetch_rows(QuotaUse, conn, sql, [as_json(rows)]) if rows else []
