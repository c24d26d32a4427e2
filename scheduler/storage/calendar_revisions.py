"""`calendar_revision`: the revisions that an edit or a deletion has superseded. `calendar` has the current ones."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from scheduler.decisions.scheduling.calendar_edits import Succession
from scheduler.storage.calendars import StoredCalendar
from scheduler.storage.database import Connection, as_json, fetch_all, fetch_column, fetch_rows, fetch_value
from schemas.placement import partition_of

MIN_STORED_BYTES = 4096  # A small revision counts as this much, which bounds their number too.

_SHARED = "revision_id, tenant_id, name, content, description, revision, created_at, updated_at"
# SQL for all revisions, of which the current ones have no `superseded_at`.
ALL = f"""(SELECT {_SHARED}, superseded_at, xmin AS written_by FROM calendar_revision
           UNION ALL SELECT {_SHARED}, NULL, xmin FROM calendar)"""


class Revision(NamedTuple):
    revision_id: int
    superseded_at: datetime | None
    calendar: StoredCalendar


class CalendarsMark(NamedTuple):
    """Two numbers, of which one changes whenever any of a tenant's calendars is edited, added or deleted."""

    calendars: int
    last_revision_id: int


async def marks(conn: Connection, tenant_ids: Collection[str]) -> dict[str, CalendarsMark]:
    """Return the mark of each of these tenants that has a calendar."""
    sql = "SELECT tenant_id, count(*), max(revision_id) FROM calendar WHERE tenant_id = ANY(%s) GROUP BY 1"
    return {tenant_id: CalendarsMark(*mark) for tenant_id, *mark in await fetch_all(conn, sql, [list(tenant_ids)])}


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
    sql = f"""SELECT revision_id, superseded_at, {", ".join(StoredCalendar._fields)} FROM {ALL} r
               WHERE tenant_id = %s AND name = %s AND revision_id < %s ORDER BY revision_id DESC LIMIT %s"""
    rows = await fetch_all(conn, sql, [tenant_id, name, below_id or 2**63 - 1, limit])
    return [Revision(row[0], row[1], StoredCalendar(*row[2:])) for row in rows]


async def successions(conn: Connection, tenant_id: str, revision_ids: Collection[int]) -> dict[int, Succession]:
    """Return, by the old revision's id, every edit of the calendars since these revisions."""
    sql = f"""SELECT * FROM (
                SELECT superseded_at AS at, revision_id AS old_id,
                       lead(revision_id) OVER (PARTITION BY name ORDER BY revision_id) AS new_id
                  FROM {ALL} r JOIN (SELECT name, min(revision_id) AS first FROM calendar_revision
                                      WHERE revision_id = ANY(%s::bigint[]) GROUP BY name) wanted USING (name)
                 WHERE tenant_id = %s AND revision_id >= first) edits
               WHERE new_id IS NOT NULL"""
    return {each.old_id: each for each in await fetch_rows(Succession, conn, sql, [list(revision_ids), tenant_id])}


async def tenants_to_move(conn: Connection, partitions: Collection[int]) -> list[str]:
    """Return the tenants with a superseded revision that a schedule may still follow."""
    sql = "SELECT DISTINCT tenant_id FROM calendar_revision WHERE NOT vacated AND partition_id = ANY(%s)"
    return await fetch_column(conn, sql, [list(partitions)])


def _followers(revision_ids: str) -> str:
    return f"""SELECT trigger_id FROM trigger_placement p WHERE replaced_at IS NULL AND revision_ids && {revision_ids}
                  AND (SELECT true FROM due_index_row WHERE trigger_id = p.trigger_id)"""


async def schedules_to_move(conn: Connection, tenant_id: str, limit: int) -> list[str]:
    """Return the ids of schedules whose coming runs were placed by a superseded revision."""
    superseded = "ARRAY(SELECT revision_id FROM calendar_revision WHERE tenant_id = %s AND NOT vacated)"
    return await fetch_column(conn, f"{_followers(superseded)} LIMIT %s", [tenant_id, limit])


async def mark_vacated(conn: Connection, tenant_id: str) -> None:
    """Mark the revisions that no schedule follows any more.

    It stops at the oldest that one does, because another transaction may be moving that schedule to a later one.
    """
    sql = f"""UPDATE calendar_revision SET vacated = true WHERE tenant_id = %(tenant)s AND NOT vacated
                 AND revision_id < ALL(SELECT revision_id FROM calendar_revision r
                                        WHERE tenant_id = %(tenant)s AND NOT vacated
                                          AND ({_followers("ARRAY[r.revision_id]")} LIMIT 1) IS NOT NULL)"""
    await conn.execute(sql, {"tenant": tenant_id})


async def backdate(conn: Connection, after: datetime, now: datetime) -> None:
    """Make the edits that are dated after a time in the future take effect now."""
    await conn.execute("UPDATE calendar_revision SET superseded_at = %s WHERE superseded_at > %s", [now, after])
