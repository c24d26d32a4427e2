"""Frequent queries read only the rows that they need, whatever Postgres's statistics say. Costs are in blocks read."""

from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from scheduler.storage import one_offs, quota_use, retention, triggers
from scheduler.storage.database import fetch_value
from scheduler.storage.one_offs import OneOff
from tests.support.world import TENANT

_BLOCKS = """SELECT sum(pg_stat_get_xact_blocks_fetched(indexrelid)) + pg_stat_get_xact_blocks_fetched(indrelid)
               FROM pg_index WHERE indrelid = %s::regclass GROUP BY indrelid"""


@asynccontextmanager
async def reading_at_most(world, blocks, table):
    async with world.resources.database.transaction() as conn:
        before = await fetch_value(conn, _BLOCKS, [table])
        yield conn
        assert await fetch_value(conn, _BLOCKS, [table]) - before <= blocks


@pytest.fixture(params=["analyzed before", "analyzed after"])
async def deleted_timers(world, request):
    await world.sql("ALTER TABLE trigger SET (autovacuum_enabled = false)")
    await world.put_many(600, prefix="timer" * 18, recurrence={"at": "2027-01-05T12:00:00Z"})
    await world.sql("VACUUM ANALYZE trigger")
    await world.sql("UPDATE trigger SET state = 'deleted', deleted_at = %s", world.now)
    if request.param == "analyzed after":
        await world.sql("ANALYZE trigger")


async def test_retention_does_not_read_the_deleted_schedules_that_it_must_keep(world, deleted_timers):
    for history_from in (world.now - timedelta(days=1), world.now + timedelta(hours=1)):
        async with reading_at_most(world, 11, "trigger") as conn:
            assert await retention.expire_leftovers(conn, world.now, history_from, 5000) == 0


async def test_a_search_for_a_name_can_never_walk_through_the_deleted_schedules_by_age(world):
    # Without the right index the planner takes the wrong one if it can, as it does by chance in a large table.
    await world.sql("DROP INDEX trigger_deleted")
    async with world.resources.database.transaction() as conn:
        assert await one_offs.already_run(conn, [OneOff(TENANT, "timer", world.now)]) == set()
        assert await triggers.last_deleted(conn, TENANT, "timer", world.now) is None
        assert await triggers.named_after(conn, TENANT, "timer", world.now) is None
        assert await fetch_value(conn, "SELECT pg_stat_get_xact_numscans('trigger_deleted_by_age'::regclass)") == 0


@pytest.mark.parametrize("others", [1, 1000])
@pytest.mark.parametrize("analyzed", ["before", "after"])
async def test_a_quota_check_reads_neither_old_audit_entries_nor_other_tenants(world, others, analyzed):
    async def add_entries(count, tenant):
        await world.sql(
            f"""INSERT INTO audit_entry (tenant_id, actor, action, at)
                SELECT {tenant}, 'operator', 'schedule.create', now() FROM generate_series(1, {count}) n"""
        )

    own, other = f"'{TENANT}'", f"'other-' || mod(n, {others})"
    await world.sql("ALTER TABLE audit_entry SET (autovacuum_enabled = false)")
    await add_entries(1000, other)
    if analyzed == "before":
        await world.sql("ANALYZE audit_entry")
    await add_entries(5000, own)
    await add_entries(10_000, other)
    if analyzed == "after":
        await world.sql("ANALYZE audit_entry")
    async with reading_at_most(world, 20, "audit_entry") as conn:
        counted = await quota_use.count(conn, [TENANT])
    await add_entries(2, own)
    async with reading_at_most(world, 25, "audit_entry") as conn:
        (bound,) = await quota_use.at_most(conn, counted, {TENANT: 10})
    assert bound.schedules == 2
