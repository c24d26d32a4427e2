"""Audit entries, newest first."""

from datetime import datetime
from typing import NamedTuple

from scheduler.storage import actor_names
from scheduler.storage.database import Connection, fetch_rows

COLUMNS = f"""audit_id, at, actor, {actor_names.name_sql("audit_entry.actor")} AS actor_name, action, subject,
              trigger_id, prior_value::text, detail::text"""


class AuditRow(NamedTuple):
    """`prior_value` and `detail` are JSON text, because they are only passed on."""

    audit_id: int
    at: datetime
    actor: str
    actor_name: str | None
    action: str
    subject: str | None
    trigger_id: str | None
    prior_value: str | None
    detail: str | None


class AuditFilter(NamedTuple):
    tenant_id: str
    trigger_id: str | None = None
    actors: list[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    action: str | None = None


_CONDITIONS = {
    "tenant_id": "tenant_id = %(tenant_id)s",
    "trigger_id": "trigger_id = %(trigger_id)s",
    "actors": "actor = ANY(%(actors)s)",
    "actor": "actor = %(actor)s",
    "action": "%(action)s IN (action, split_part(action, '.', 1))",
    "since": "at >= %(since)s",
    "until": "at <= %(until)s",
    "below": "audit_id < %(below)s",
}


async def page(conn: Connection, wanted: AuditFilter, below: int | None, limit: int) -> list[AuditRow]:
    """Return the entries that pass the filter, and whose ids are below `below`."""
    values = {**wanted._asdict(), "below": below}
    if wanted.actors and len(wanted.actors) == 1:  # the index gives one actor's entries in order
        values["actor"] = values.pop("actors")[0]
    where = " AND ".join(_CONDITIONS[name] for name, value in values.items() if value is not None)
    sql = f"SELECT {COLUMNS} FROM audit_entry WHERE {where} ORDER BY audit_id DESC LIMIT %(limit)s"
    return await fetch_rows(AuditRow, conn, sql, {**values, "limit": limit})
