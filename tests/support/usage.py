"""Usage as it is stored, and as it follows from the history."""

from collections import Counter

from scheduler.operations import usage
from scheduler.storage.usage import COUNTS


async def stored_usage(world):
    """Return the counts that are not 0, by tenant, day and name."""
    async with world.resources.database.connection() as conn:
        rows = await usage.read(conn, None, None, None, 10**6)
    return {(row.tenant_id, str(row.day), name): n for row in rows for name in COUNTS if (n := getattr(row, name))}


async def usage_of_history(world):
    rows = await world.sql(
        """SELECT tenant_id, scheduled_instant::date::text, state FROM fire WHERE state NOT IN ('pending', 'running')
           UNION ALL SELECT tenant_id, scheduled_instant::date::text, 'attempts' FROM attempt"""
    )
    return dict(Counter(tuple(row.values()) for row in rows))


async def exact_usage(world):
    """Return the stored usage, which must equal the history both before and after its changes are added up."""
    expected = await usage_of_history(world)
    assert await stored_usage(world) == expected
    await world.finish("usage")
    assert await stored_usage(world) == expected
    assert await world.sql("SELECT FROM usage_change") == []
    return expected
