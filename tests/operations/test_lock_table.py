"""Ninety days of history on a server with Postgres's default table of locks."""

import asyncio
from contextlib import contextmanager
from datetime import timedelta

import psycopg
import pytest

from scheduler.storage.schema import migrate
from tests.support.api import T, running_api
from tests.support.processes import SECRET_KEYS
from tests.support.servers import own_postgres
from tests.support.world import open_world

DAYS = 90
DEFAULTS = {"max_connections": "100", "max_locks_per_transaction": "64"}


@contextmanager
def room_for_only(database_url, count):
    """Fill the table of locks, as other sessions would, but for `count` places."""
    with psycopg.connect(database_url, autocommit=True) as others:
        with pytest.raises(psycopg.errors.OutOfMemory):
            others.execute("SELECT pg_advisory_lock(n) FROM generate_series(1, 1000000) n")
        others.execute("SELECT pg_advisory_unlock(n) FROM generate_series(1, %s) n", [count])
        yield
        others.execute("SELECT pg_advisory_unlock_all()")


async def read_everything(api):
    runs = await api.items(f"{T}/runs", limit=100)
    assert len(runs) == DAYS
    assert [run["scheduled_at"] for run in runs] == sorted((run["scheduled_at"] for run in runs), reverse=True)
    assert await api.items(f"{T}/schedules/job/runs", limit=7) == runs
    assert await api.items(f"{T}/dead-letters") == []
    (schedule,) = await api.items(f"{T}/schedules", recent=50)
    assert [run["id"] for run in schedule["recent"]] == [run["id"] for run in runs[:50]]
    assert (await api.get(f"{T}/schedules/job/explain", at=runs[40]["scheduled_at"]))["verdict"] == "succeeded"
    assert (await api.get(f"{T}/schedules/job/explain", at="2027-02-01T13:00:00Z"))["verdict"] == "not_due"


async def test_reads_verify_retention_and_purges_need_few_locks_however_long_history_is():
    with own_postgres(settings=DEFAULTS | {"fsync": "off"}) as server:
        migrate(url := server.create_database("duecourse"))
        async with open_world(url) as world, running_api(url, world.clock, secret_keys=SECRET_KEYS) as api:
            for tenant in ("acme", "first", "second"):
                await world.put(cron="0 12 * * *", max_runs=1000, tenant=tenant)
            await world.put("gone", cron="0 0 1 1 *")
            await world.delete("gone")
            world.move(to="12:00:00")
            for day in range(DAYS):
                world.move(days=bool(day))
                await world.step("tick")

            async def verify():
                assert await world.faults() == await world.faults(since=world.now - timedelta(days=2)) == []

            async def purge(tenant):
                assert (await api.delete(f"/v1/tenants/{tenant}")).status < 300
                await world.finish("removal")
                assert not await world.sql("SELECT FROM tenant WHERE tenant_id = %s AND purged_at IS NULL", tenant)

            readers = [read_everything(api) for _ in range(8)]
            await asyncio.gather(*readers, verify(), purge("first"), world.finish("retention"))

            # One statement over all of `fire` would need 370.
            with room_for_only(url, 100):
                await read_everything(api)
                await verify()
                assert (await api.post(f"{T}/redrive", {})).status < 300
                await purge("second")
                world.move(days=2)
                await world.finish("retention")
            assert await world.sql("SELECT DISTINCT tenant_id FROM fire") == [{"tenant_id": "acme"}]
            assert await world.sql("SELECT name FROM trigger") == [{"name": "job"}]
            assert len(await world.runs()) == DAYS - 1
