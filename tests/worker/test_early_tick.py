"""A burst that is decided before its instant ends as if the tick had decided it at the instant."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from unittest import mock

import pytest

from scheduler.operations import calendars
from scheduler.storage import service_switches
from scheduler.worker.scheduling import early_tick
from schemas.api.calendars import CalendarBody
from tests.support.world import at

SIZE = 6
HOURLY = {"recurrence": {"cron": "1 * * * *"}}


@pytest.fixture(autouse=True)
def small_bursts(monkeypatch):
    monkeypatch.setattr(early_tick, "MIN_ROWS", 2)
    monkeypatch.setattr(early_tick, "_ROWS_PER_BATCH", 128)  # two rows of each partition
    monkeypatch.setattr(early_tick, "_COMPRESSED_FROM", 6)  # so the events of two batches are, and the third's are not


@asynccontextmanager
async def decided_early(world, until="09:01:00.004"):
    """The block runs just before 09:01, with that instant decided. Then the time comes, and no other loop runs."""
    await world.go(to="09:00:59.900")
    await world.sql("SELECT ensure_history_day(%s)", world.now.date())  # as retention does, or any new run would wait
    decided, decide_batches = asyncio.Event(), early_tick._EarlyTransaction._decide_batches

    async def decide_then_signal(*arguments):
        try:
            return await decide_batches(*arguments)
        finally:
            decided.set()

    with mock.patch.object(early_tick._EarlyTransaction, "_decide_batches", decide_then_signal):
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            tasks.create_task(world.run_once("early_tick"))
            await decided.wait()
            yield
            world.move(to=until)
    await world.worker.context.best_effort.drain()


async def states(world):
    return Counter(row["state"] for row in await world.sql("SELECT state FROM fire"))


async def test_nothing_shows_before_the_instant_and_everything_at_it(world):
    await world.set_tenant(quota_dispatch_per_s=100, quota_inflight=100, quota_triggers=100)
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world):
        assert not await states(world)
        assert not await world.data("triggered") + await world.data("run.started")
        assert await world.sql("SELECT DISTINCT next_instant FROM due_index_row") == [{"next_instant": at("09:01:00")}]

    assert await states(world) == {"succeeded": SIZE}
    assert [len(await world.data(kind)) for kind in ("triggered", "run.started", "run.succeeded")] == [SIZE] * 3
    assert (await world.runs("job-0"))[0]["started_at"] == at("09:01:00")
    await world.settle()
    assert await states(world) == {"succeeded": SIZE}
    assert await world.faults() == []


async def test_webhooks_are_queued_early_and_sent_at_the_instant(world, hook):
    await world.put_many(SIZE, target="hook", **HOURLY)
    async with decided_early(world):
        await world.step("dispatch")
        assert hook.requests == []
    assert await states(world) == {"pending": SIZE}
    await world.settle()
    assert len(hook.requests) == SIZE


@pytest.mark.parametrize(
    ("change", "story"),
    [
        (lambda world: world.pause("job-0"), []),
        (lambda world: world.delete("job-0"), []),
        (lambda world: world.put("job-0", cron="2 * * * *"), []),
        (lambda world: world.run_now("job-0"), ["09:00:59 manual succeeded", "09:01:00 succeeded"]),
    ],
    ids=["pause", "delete", "edit", "manual run"],
)
async def test_a_change_of_a_schedule_wins_and_does_not_wait_for_the_instant(world, change, story):
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world):
        await change(world)
    await world.settle()
    assert await world.story("job-0") == story
    assert await world.story("job-1") == ["09:01:00 succeeded"]
    assert len(await world.data("run.started")) == SIZE - 1 + len(story)
    assert await world.faults() == []


async def hold_dispatch(world):
    async with world.resources.database.connection() as conn:
        await service_switches.set_dispatch_held(conn, True)


async def exclude_today(world):
    async with world.change() as tx:
        stored = await calendars.get(tx.conn, "acme", "off")
        await calendars.save(tx, "off", CalendarBody.model_validate({"dates": ["2027-01-05"]}), stored)


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda world: world.block("tenant_suspended"), {}),
        (lambda world: world.block("not_entitled"), {}),
        (lambda world: world.set_tenant(quota_dispatch_per_s=2), {"succeeded": 2, "pending": SIZE - 2}),
        (hold_dispatch, {"pending": SIZE}),
        (exclude_today, {"skipped": SIZE}),
    ],
    ids=["suspension", "entitlement", "quota", "hold", "calendar"],
)
async def test_a_change_that_takes_no_lock_wins_too(world, change, outcome):
    await world.add_calendar("off", {"dates": ["2027-12-25"]})
    await world.put_many(SIZE, calendars=["off"], **HOURLY)
    async with decided_early(world):
        await change(world)
    assert not await states(world)
    await world.settle(["tick", "dispatch"])
    assert await states(world) == outcome


async def test_it_commits_nothing_without_its_lease(world):
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world):
        await world.sql("UPDATE partition_lease SET owner_id = 'another'")
    assert not await states(world)


@pytest.mark.parametrize("until", ["09:01:05", "08:00:00"], ids=["it froze", "the clock stepped back"])
async def test_it_commits_nothing_at_another_time_than_the_instant(world, until):
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world, until):
        pass
    assert not await states(world)


async def test_the_rate_holds_over_its_batches(world):
    await world.set_tenant(quota_dispatch_per_s=3)
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world):
        pass
    await world.settle()
    assert await states(world) == {"succeeded": 3, "pending": SIZE - 3}


async def test_its_runs_keep_their_room_in_the_rate_from_runs_that_come_meanwhile(world):
    await world.set_tenant(quota_dispatch_per_s=SIZE + 1)
    await world.put_many(SIZE, **HOURLY)
    await world.put("by-hand", cron="0 0 1 1 *")
    async with decided_early(world):
        for _ in range(3):
            await world.run_now("by-hand")
        await world.step("dispatch")
    assert await states(world) == {"succeeded": SIZE + 1, "pending": 2}
    await world.settle()
    assert await states(world) == {"succeeded": SIZE + 1, "pending": 2}


async def test_a_rollback_gives_the_room_in_the_rate_back(world):
    await world.set_tenant(quota_dispatch_per_s=SIZE)
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world):
        await world.pause("job-0")
    await world.settle(["tick"])
    assert await states(world) == {"succeeded": SIZE - 1}


async def test_a_late_commit_uses_the_rate_of_its_own_second(world):
    await world.set_tenant(quota_dispatch_per_s=3)
    await world.put_many(SIZE, **HOURLY)
    async with decided_early(world, "09:01:01.500"):
        pass
    await world.settle()
    assert await states(world) == {"succeeded": 3, "pending": SIZE - 3}


async def test_a_tenants_first_command_leaves_its_timers_to_the_tick(world):
    await world.put_many(SIZE, recurrence={"at": "2027-01-05T09:01:00Z"})
    async with decided_early(world):
        await world.sql("INSERT INTO command_source (tenant_id, partition) VALUES ('acme', 0)")
    assert not await states(world)


async def test_a_schedule_is_left_to_the_tick_while_its_last_run_may_still_end(world):
    await world.put_many(SIZE, **HOURLY)
    await world.put("long", cron="1 * * * *", completion="reported", overlap_policy="skip")
    await world.run_now("long")
    async with decided_early(world):
        pass
    assert await world.story("long") == ["09:00:00 manual running"]
    assert (await states(world))["succeeded"] == SIZE


async def test_the_timers_of_a_tenant_that_sends_commands_are_left_to_the_tick(world):
    for tenant in ("acme", "commanding"):
        await world.put_many(SIZE, tenant, recurrence={"at": "2027-01-05T09:01:00Z"})
    await world.sql("INSERT INTO command_source (tenant_id, partition) VALUES ('commanding', 0)")
    async with decided_early(world):
        pass
    assert await world.sql("SELECT tenant_id, count(*) FROM fire GROUP BY 1") == [{"tenant_id": "acme", "count": SIZE}]


async def test_a_batch_that_begins_after_its_instant_is_left_to_the_tick_and_earlier_ones_commit(world, monkeypatch):
    take = early_tick._EarlyTransaction._take
    await world.put_many(2, **HOURLY)
    await world.add_calendar("off", {"dates": ["2027-12-25"]}, "other")
    await world.put(tenant="other", cron="1 * * * *", calendars=["off"])

    async def take_one_tenant_in_time(transaction, tx, starts):
        due_rows, _ = await take(transaction, tx, starts)
        if not transaction.rows:
            return [row for row in due_rows if row.tenant_id == "acme"], starts
        world.move(to="09:01:00.300")
        return due_rows, {}

    monkeypatch.setattr(early_tick, "_ROWS_PER_BATCH", 500)
    monkeypatch.setattr(early_tick._EarlyTransaction, "_take", take_one_tenant_in_time)
    async with decided_early(world, until="09:01:00.300"):
        pass
    assert await states(world) == {"succeeded": 2}
    await world.settle()
    started = await world.sql("SELECT started_at FROM fire WHERE tenant_id = %s", "other")
    assert started == [{"started_at": at("09:01:00.300")}]
