"""The API when Postgres is away, busy or deadlocked."""

import asyncio

import psycopg

from scheduler.api.context import POOL_SIZE
from tests.support.api import T
from tests.support.waiting import eventually

DAILY = {"recurrence": {"cron": "0 9 * * *"}}


async def waiting_for_locks(api):
    sql = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return await api.sql(sql)


async def test_a_lost_database_connection_is_a_503_and_then_heals(api, database_url):
    with psycopg.connect(database_url, autocommit=True) as conn:
        conn.execute(
            """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                WHERE datname = current_database() AND starts_with(application_name, 'duecourse api')"""
        )
    refusal = await api.get(T)
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert (await api.get(T)).status == 200


async def test_one_tenants_stuck_writes_take_one_connection(api, database_url):
    with psycopg.connect(database_url) as blocker:
        blocker.execute("SELECT FROM tenant FOR UPDATE")
        stuck = asyncio.gather(*(api.put(f"{T}/schedules/s{n}", DAILY) for n in range(2 * POOL_SIZE)))
        await eventually(lambda: waiting_for_locks(api))
        assert (await api.put("/v1/tenants/other", {})).status == 201
        assert (await api.get(f"{T}/schedules")).status == 200
        assert len(await waiting_for_locks(api)) == 1
    assert {reply.status for reply in await stuck} == {201}


async def test_a_write_that_loses_a_deadlock_is_tried_again(api, database_url):
    await api.put(f"{T}/schedules/job", DAILY)
    async with await psycopg.AsyncConnection.connect(database_url) as rival:
        await rival.execute("SELECT FROM due_index_row FOR UPDATE")
        pausing = asyncio.create_task(api.post(f"{T}/schedules/job/pause"))
        await eventually(lambda: waiting_for_locks(api))
        await rival.execute("SELECT FROM tenant FOR UPDATE")  # the API has waited longer, so it is the one to lose
    assert (await pausing)["state"] == "paused"


async def test_a_write_that_waits_long_for_a_lock_lets_go_of_its_own_and_still_succeeds(api, database_url):
    await api.put(f"{T}/schedules/job", DAILY)
    connect = psycopg.AsyncConnection.connect
    async with await connect(database_url) as blocker, await connect(database_url, autocommit=True) as other:
        await blocker.execute("SELECT FROM due_index_row FOR UPDATE")
        pausing = asyncio.create_task(api.post(f"{T}/schedules/job/pause"))
        await eventually(lambda: waiting_for_locks(api))
        await other.execute("SELECT FROM tenant FOR UPDATE")  # the request holds this while it waits
        assert not pausing.done()
    assert (await pausing)["state"] == "paused"
