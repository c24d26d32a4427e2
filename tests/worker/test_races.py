"""Other processes' transactions, in the way of a worker's."""

import asyncio

import psycopg
import pytest
from psycopg.pq import TransactionStatus

from scheduler.operations.job_reports import report_outcome
from scheduler.storage import stalled_sessions
from scheduler.storage.database import Database, is_waited_for
from tests.support.waiting import eventually


async def test_a_run_that_gets_its_turn_during_a_claim_does_not_start_before_its_blocker_ended(world, monkeypatch):
    await world.put(cron="* * * * *", completion="reported", overlap_policy="buffer_all")
    await world.go(60)
    await world.put("neighbour", cron="* * * * *", completion="reported")
    world.move(60)
    await world.step("tick")
    blocker, _ = await world.runs()

    async def report_just_after_the_claim_reads_the_clock(conn):
        read = world.now
        if conn.info.transaction_status == TransactionStatus.INTRANS:
            monkeypatch.undo()
            world.move(0.5)
            await report_outcome(world.resources, blocker["key"], "succeeded", None, "job")
        return read

    monkeypatch.setattr(world.clock, "now", report_just_after_the_claim_reads_the_clock)
    await world.step("dispatch")

    blocker, follower = await world.runs()
    assert follower["state"] == "running"
    assert follower["started_at"] >= blocker["finished_at"]


async def test_a_frozen_process_also_loses_the_transactions_that_still_wait_for_a_lock(world):
    async def lock_a_shard(database):
        async with database.transaction() as conn:
            await conn.execute("SELECT FROM outbox_shard WHERE shard = 0 FOR UPDATE")

    async def waiting_for_locks(count):
        sql = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        return await world.sql(f"SELECT count(*) AS n FROM ({sql}) waiting") == [{"n": count}]

    async with (
        Database(world.database_url, "api frozen") as frozen,
        Database(world.database_url, "api healthy") as healthy,
        frozen.connection() as stalled,
    ):
        async with world.resources.database.transaction() as holder:
            await holder.execute("SET LOCAL application_name = 'someone else'")
            await holder.execute("SELECT FROM outbox_shard FOR UPDATE")
            await stalled.execute("BEGIN")
            doomed, spared = asyncio.create_task(lock_a_shard(frozen)), asyncio.create_task(lock_a_shard(healthy))
            await eventually(lambda: waiting_for_locks(2))
            assert await stalled_sessions.end(holder, 3600, 0) == 0
            async with world.resources.database.connection() as conn:
                assert await stalled_sessions.longest_silence_s(conn) > 0
                assert await stalled_sessions.end(conn, 0, 0) == 2
            with pytest.raises(psycopg.OperationalError):
                await doomed
        await spared


@pytest.mark.parametrize("still_talks", [False, True])
async def test_the_wait_for_a_lock_counts_toward_a_stall_unless_the_process_still_talks(world, still_talks):
    ages = """SELECT extract(epoch FROM now() - query_start)::float8, extract(epoch FROM now() - state_change)::float8
                FROM pg_stat_activity WHERE pid = %s"""
    async with Database(world.database_url, "worker frozen", size=2) as frozen, frozen.connection() as waiter:
        await waiter.execute("BEGIN")
        async with frozen.connection() as other, world.resources.database.transaction() as holder:
            await holder.execute("SELECT FROM outbox_shard FOR UPDATE")
            locking = asyncio.create_task(waiter.execute("SELECT FROM outbox_shard FOR UPDATE"))
            await eventually(lambda: is_waited_for(holder))
            await holder.execute("SELECT pg_sleep(0.01)")
            if still_talks:
                await other.execute("SELECT 1")
        await locking
        waits = "SELECT 1 AS n FROM pg_stat_activity WHERE pid = %s AND wait_event = 'ClientRead'"
        await eventually(lambda: world.sql(waits, waiter.info.backend_pid))

        async with world.resources.database.transaction() as conn:  # Its `now()` stands still.
            silent_s, unchanged_s = await (await conn.execute(ages, [waiter.info.backend_pid])).fetchone()
            stalled_s = silent_s - 0.005
            assert unchanged_s < stalled_s < await stalled_sessions.longest_silence_s(conn)
            assert await stalled_sessions.end(conn, stalled_s, 3600) == 0
            assert await stalled_sessions.end(conn, stalled_s, 0) == (0 if still_talks else 1)
