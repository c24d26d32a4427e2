"""The writing side of `outbox`, and `announcement`, where best-effort events wait for the lease owner."""

from collections.abc import Collection, Sequence

from scheduler.storage.database import Connection, copy_rows, fetch_all, fetch_value
from schemas.events import BestEffortEvent, OutboxEvent
from schemas.placement import OUTBOX_CHANNEL, partition_of, shard_of


async def write(conn: Connection, events: Sequence[OutboxEvent]) -> None:
    rows = ((shard_of(tenant_id), tenant_id, destination, body.decode()) for tenant_id, destination, body in events)
    await copy_rows(conn, "outbox", ("shard", "tenant_id", "destination", "body"), rows)
    await conn.execute(f"NOTIFY {OUTBOX_CHANNEL}")


async def last_id(conn: Connection) -> int:
    return int(await fetch_value(conn, "SELECT pg_sequence_last_value(pg_get_serial_sequence('outbox', 'id'))") or 0)


async def oldest_id(conn: Connection) -> int | None:
    """It steps over every relayed row that is not yet vacuumed."""
    sql = """SELECT min(oldest.id) FROM outbox_shard s,
               LATERAL (SELECT id FROM outbox WHERE shard = s.shard ORDER BY id LIMIT 1) oldest"""
    oldest: int | None = await fetch_value(conn, sql)
    return oldest


async def holds_at_least(conn: Connection, rows: int) -> bool:
    return bool(await fetch_value(conn, "SELECT true FROM outbox OFFSET %s LIMIT 1", [rows - 1]))


async def holds_event(conn: Connection, tenant_id: str, event_id: str) -> bool:
    """An envelope starts with its id."""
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
