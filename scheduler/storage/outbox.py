"""The writing side of `outbox`, and `announcement`, where best-effort events wait for the lease owner."""

from collections.abc import Collection, Sequence

from scheduler.decisions.delivery.outbox_limits import Amount
from scheduler.storage.database import Connection, copy_rows, fetch_all, fetch_column, fetch_value
from schemas.events import BestEffortEvent, OutboxEvent
from schemas.placement import partition_of, shard_of


async def write(conn: Connection, events: Sequence[OutboxEvent]) -> None:
    rows = ((shard_of(tenant_id), tenant_id, destination, body.decode()) for tenant_id, destination, body in events)
    await copy_rows(conn, "outbox", ("shard", "tenant_id", "destination", "body"), rows)


async def count_by_tenant(conn: Connection) -> dict[str, Amount]:
    """Return each tenant's rows and bytes. It goes by the index, which passes over relayed rows quickly."""
    sql = """SELECT used.* FROM outbox_shard s, LATERAL (
               SELECT tenant_id, count(*), sum(octet_length(body)) FROM outbox WHERE shard = s.shard GROUP BY 1) used"""
    return {tenant_id: Amount(rows=rows, bytes=size) for tenant_id, rows, size in await fetch_all(conn, sql)}


async def mark_overflowing(conn: Connection, partitions: Collection[int], tenant_ids: Sequence[str]) -> None:
    """Mark these tenants as having too much in the outbox, and unmark all others in those partitions."""
    await conn.execute(
        """WITH cleared AS (
               DELETE FROM outbox_overflow WHERE partition_id = ANY(%(owned)s) AND tenant_id <> ALL(%(ids)s))
           INSERT INTO outbox_overflow (tenant_id, partition_id)
           SELECT * FROM unnest(%(ids)s::text[], %(partitions)s::int[]) ON CONFLICT DO NOTHING""",
        {"owned": list(partitions), "ids": list(tenant_ids), "partitions": [partition_of(each) for each in tenant_ids]},
    )


async def overflowing(conn: Connection) -> set[str]:
    return set(await fetch_column(conn, "SELECT tenant_id FROM outbox_overflow"))


async def is_overflowing(conn: Connection, tenant_id: str) -> bool:
    return bool(await fetch_value(conn, "SELECT true FROM outbox_overflow WHERE tenant_id = %s", [tenant_id]))


async def holds_event(conn: Connection, tenant_id: str, event_id: str) -> bool:
    """Return whether the event is still in the outbox. It relies on an envelope starting with its id."""
    sql = "SELECT true FROM outbox WHERE shard = %s AND tenant_id = %s AND starts_with(body, %s) LIMIT 1"
    return bool(await fetch_value(conn, sql, [shard_of(tenant_id), tenant_id, f'{{"id":"{event_id}"']))


async def leave_announcements(conn: Connection, events: Sequence[BestEffortEvent]) -> None:
    rows = (
        (partition_of(tenant_id), tenant_id, body.decode(), *(follows or (None, None)))
        for tenant_id, body, follows in events
    )
    await copy_rows(conn, "announcement", ("partition_id", "tenant_id", "body", "started_by", "started_at"), rows)


async def take_announcements(conn: Connection, partitions: Collection[int], limit: int) -> list[BestEffortEvent]:
    rows = await fetch_all(
        conn,
        """DELETE FROM announcement WHERE id = ANY(ARRAY(
               SELECT id FROM announcement WHERE partition_id = ANY(%s) ORDER BY id LIMIT %s FOR UPDATE SKIP LOCKED))
           RETURNING id, tenant_id, body, started_by, started_at""",
        [list(partitions), limit],
    )
    return [
        BestEffortEvent(tenant_id, body.encode(), (started_by, started_at) if started_at else None)
        for _, tenant_id, body, started_by, started_at in sorted(rows)
    ]
