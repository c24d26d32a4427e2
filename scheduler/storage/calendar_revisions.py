"""`calendar_revision`: the revisions that an edit or a deletion has superseded. `calendar` has the current ones."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from scheduler.storage.database import Connection, as_json, fetch_rows, fetch_value
from schemas.placement import partition_of

MIN_STORED_BYTES = 4096  # A small revision counts as this much, which bounds their number too.

_SHARED = "revision_id, tenant_id, name, content, description, revision, created_at, updated_at"
# SQL for all revisions, of which the current ones have no `superseded_at`.
ALL = f"""(SELECT {_SHARED}, superseded_at, xmin AS written_by FROM calendar_revision
           UNION ALL SELECT {_SHARED}, NULL, xmin FROM calendar)"""


class Revision(NamedTuple):
    revision_id: int
    name: str
    content: dict[str, Any]
    description: str | None
    revision: int
    created_at: datetime
    updated_at: datetime
    superseded_at: datetime | None


async def supersede(
    conn: Connection, tenant_id: str, name: str, now: datetime, content: Mapping[str, Any] | None = None
) -> None:
    """Keep a calendar's current revision, with other `content` if that is given."""
    sql = f"""INSERT INTO calendar_revision ({_SHARED}, partition_id, superseded_at, stored_bytes)
              SELECT {_SHARED.replace("content", "coalesce(%s::jsonb, content)")}, %s, %s,
                     greatest({MIN_STORED_BYTES}, octet_length(content::text) + coalesce(octet_length(description), 0))
                FROM calendar WHERE tenant_id = %s AND name = %s"""
    values = [None if content is None else as_json(content), partition_of(tenant_id), now, tenant_id, name]
    await conn.execute(sql, values)


async def stored_bytes(conn: Connection, tenant_id: str) -> int:
    sql = "SELECT coalesce(sum(stored_bytes), 0) FROM calendar_revision WHERE tenant_id = %s"
    return int(await fetch_value(conn, sql, [tenant_id]))


async def page(conn: Connection, tenant_id: str, name: str, below_id: int | None, limit: int) -> list[Revision]:
    """Return the revisions under a name, newest first, including those of a calendar that was deleted."""
    sql = f"""SELECT {", ".join(Revision._fields)} FROM {ALL} r
               WHERE tenant_id = %s AND name = %s AND revision_id < %s ORDER BY revision_id DESC LIMIT %s"""
    return await fetch_rows(Revision, conn, sql, [tenant_id, name, below_id or 2**63 - 1, limit])
