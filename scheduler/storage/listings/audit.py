"""Audit entries, newest first."""

from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_rows


class AuditRow(NamedTuple):
    """`prior_value` and `detail` are JSON text, because they are only passed on."""

    audit_id: int
    at: datetime
    actor: str
    action: str
    subject: str | None
    trigger_id: str | None
    prior_value: str | None
    detail: str | None


async def page(
    conn: Connection, tenant_id: str, trigger_id: str | None, below: int | None, limit: int
) -> list[AuditRow]:
    """Return the entries of one schedule, or else of the tenant, whose ids are below `below`."""
    sql = f"""SELECT audit_id, at, actor, action, subject, trigger_id, prior_value::text, detail::text FROM audit_entry
               WHERE {"trigger_id" if trigger_id else "tenant_id"} = %(owner)s
                 AND (%(below)s::bigint IS NULL OR audit_id < %(below)s) ORDER BY audit_id DESC LIMIT %(limit)s"""
    return await fetch_rows(AuditRow, conn, sql, {"owner": trigger_id or tenant_id, "below": below, "limit": limit})
