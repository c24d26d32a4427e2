"""Finding the tenants whose schedules do not yet match their status."""

from collections.abc import Collection
from datetime import datetime

from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER
from scheduler.storage.database import Connection, fetch_column


async def unreconciled(conn: Connection, partitions: Collection[int]) -> list[str]:
    return await fetch_column(
        conn,
        """SELECT s.tenant_id FROM tenant_status s WHERE status <> 'active'
              AND (SELECT partition_id FROM tenant WHERE tenant_id = s.tenant_id AND deleted_at IS NULL) = ANY(%(mine)s)
              AND (SELECT true FROM trigger WHERE tenant_id = s.tenant_id AND state = 'live' LIMIT 1)
           UNION ALL
           SELECT t.tenant_id FROM tenant t WHERE has_suspension_pauses AND partition_id = ANY(%(mine)s)
              AND deleted_at IS NULL
              AND coalesce((SELECT status FROM tenant_status WHERE tenant_id = t.tenant_id), 'active') = 'active'""",
        {"mine": list(partitions)},
    )


async def mark(conn: Connection, tenant_id: str, has_pauses: bool) -> None:
    await conn.execute(
        "UPDATE tenant SET has_suspension_pauses = %s WHERE tenant_id = %s AND has_suspension_pauses <> %s",
        [has_pauses, tenant_id, has_pauses],
    )


async def projections_current_at(conn: Connection) -> datetime:
    """Return up to when every consumer group is current. If the `streams` role has never run, nothing is awaited."""
    times = await fetch_column(conn, "SELECT current_at FROM projection_progress")
    return min((at or LONG_AGO for at in times), default=NEVER)
