"""`rejected_command`: what identifies each command that was refused or unreadable, and why. Its data is not kept."""

from collections.abc import Collection, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from scheduler.storage.database import Connection, copy_rows, fetch_all, fetch_rows, time_text

KEPT_PER_TENANT = 10_000  # The tenants that are unreadable or unknown count as one.


class RejectedCommand(NamedTuple):
    tenant_id: str | None
    command_id: str | None
    type: str | None
    schedule_name: str | None
    code: str
    cause: str
    partition: int
    offset: int
    occurred_at: datetime | None = None  # only of a well-formed command, and not stored


_STORED = [name for name in RejectedCommand._fields if name != "occurred_at"]
_stored_values = attrgetter(*_STORED)


class RejectedRow(NamedTuple):
    rejection_id: int
    id: str | None
    type: str | None
    tenant_id: str | None
    schedule_name: str | None
    code: str
    cause: str
    topic: str
    partition: int
    offset: int
    rejected_at: datetime


async def insert(
    conn: Connection, topic: str, rejected: Sequence[RejectedCommand], existing_tenants: Collection[str], now: datetime
) -> None:
    """Store the rejections, and drop the oldest of any list that they take over its limit."""
    lists = [each.tenant_id if each.tenant_id in existing_tenants else "" for each in rejected]
    sql = """SELECT wanted, coalesce((SELECT max(number) FROM rejected_command WHERE list = wanted), 0)
               FROM unnest(%s::text[]) wanted"""
    last = dict(await fetch_all(conn, sql, [list(set(lists))]))
    rows = []
    for name, rejection in zip(lists, rejected, strict=True):
        last[name] += 1
        rows.append((name, last[name], topic, time_text(now), *_stored_values(rejection)))
    columns = [f'"{name}"' for name in ("list", "number", "topic", "rejected_at", *_STORED)]
    await copy_rows(conn, "rejected_command", columns, rows)
    if over := {name: number - KEPT_PER_TENANT for name, number in last.items() if number > KEPT_PER_TENANT}:
        await conn.execute(
            """DELETE FROM rejected_command WHERE ctid = ANY(ARRAY(
                 SELECT old.ctid FROM unnest(%s::text[], %s::bigint[]) excess(name, through), LATERAL (
                   SELECT ctid FROM rejected_command WHERE list = excess.name AND number <= excess.through
                      FOR UPDATE SKIP LOCKED) old))""",
            [list(over), list(over.values())],
        )


async def page(conn: Connection, tenant_id: str | None, below: int | None, limit: int) -> list[RejectedRow]:
    """Return one tenant's rejections, or else all, newest first."""
    sql = f"""SELECT rejection_id, command_id AS id, type, tenant_id, schedule_name, code, cause, topic, partition,
                     "offset", rejected_at
                FROM rejected_command WHERE {"tenant_id = %(tenant)s" if tenant_id else "true"}
                 AND (%(below)s::bigint IS NULL OR rejection_id < %(below)s)
               ORDER BY rejection_id DESC LIMIT %(limit)s"""
    return await fetch_rows(RejectedRow, conn, sql, {"tenant": tenant_id, "below": below, "limit": limit})
