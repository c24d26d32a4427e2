"""The count of platform events that Kafka deleted before this database had read them."""

from scheduler.storage.database import Connection, fetch_column


async def acknowledge(conn: Connection) -> int:
    """Set every group's count to 0, and return the highest. The groups read the same records."""
    counts = await fetch_column(
        conn,
        """UPDATE projection_progress p SET expired_records = p.expired_records - seen.expired_records
             FROM projection_progress seen WHERE seen.consumer_group = p.consumer_group
        RETURNING seen.expired_records""",
    )
    return max(counts, default=0)
