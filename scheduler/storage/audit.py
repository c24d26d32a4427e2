"""Writing and expiring `audit_entry`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scheduler.storage.database import Connection, as_json, copy_rows, time_text


@dataclass(slots=True)
class AuditEntry:
    """A record of who changed what. It must never contain a payload or a secret."""

    tenant_id: str | None  # None for a change to the installation
    actor: str
    action: str
    at: datetime
    subject: str | None = None  # the name or id of what changed
    trigger_id: str | None = None
    prior_value: Any = None
    detail: Any = None


async def write(conn: Connection, entries: Sequence[AuditEntry]) -> None:
    await copy_rows(conn, "audit_entry", AuditEntry.__slots__, map(_row, entries))


def _row(entry: AuditEntry) -> tuple[str | None, ...]:
    texts = (entry.tenant_id, entry.actor, entry.action, time_text(entry.at), entry.subject, entry.trigger_id)
    return (*texts, _json(entry.prior_value), _json(entry.detail))


def _json(value: Any) -> str | None:
    return None if value is None else as_json(value)


async def expire(conn: Connection, before: datetime, limit: int) -> int:
    """Delete up to `limit` entries from before that time. Ids rise with time, so it reads only the lowest."""
    cursor = await conn.execute(
        """DELETE FROM audit_entry WHERE at < %s
              AND audit_id = ANY(ARRAY(SELECT audit_id FROM audit_entry ORDER BY audit_id LIMIT %s))""",
        [before, limit],
    )
    return cursor.rowcount
