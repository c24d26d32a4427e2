"""Audit entries, newest first."""

from typing import Any

import sqlalchemy as sa

from scheduler.storage.database import Connection, fetch_dicts
from schemas.tables import audit_entry


async def page(
    conn: Connection, tenant_id: str, trigger_id: str | None, below: int | None, limit: int
) -> list[dict[str, Any]]:
    entry = audit_entry.c
    # As text, since they are only passed on.
    values = [sa.cast(entry[name], sa.Text).label(name) for name in ("prior_value", "detail")]
    entries = sa.select(entry.audit_id, entry.at, entry.actor, entry.action, entry.subject, entry.trigger_id, *values)
    entries = entries.where(entry.trigger_id == trigger_id if trigger_id else entry.tenant_id == tenant_id)
    if below is not None:
        entries = entries.where(entry.audit_id < below)
    return await fetch_dicts(conn, entries.order_by(entry.audit_id.desc()).limit(limit))
