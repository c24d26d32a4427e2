"""Writing and expiring `audit_entry`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scheduler.storage.database import Connection, as_json


@dataclass(slots=True)
class AuditEntry:
    """Never holds a payload or a secret."""

    tenant_id: str
    actor: str
    action: str
    at: datetime
    subject: str | None = None  # the name or id of what changed
    trigger_id: str | None = None
    prior_value: Any = None
    detail: Any = None


async def write(conn: Connection, entries: Sequence[AuditEntry]) -> None:
    columns = ", ".join(AuditEntry.__slots__)
    await conn.execute(
        f"INSERT INTO audit_entry ({columns}) SELECT {columns} FROM json_populate_recordset(null::audit_entry, %s)",
        [as_json(entries)],
    )


async def expire(conn: Connection, before: datetime, limit: int) -> int:
    """Ids rise with time, so only the lowest need looking at."""
    cursor = await conn.execute(
        """DELETE FROM audit_entry WHERE at < %s
              AND audit_id = ANY(ARRAY(SELECT audit_id FROM audit_entry ORDER BY audit_id LIMIT %s))""",
        [before, limit],
    )
    return cursor.rowcount
