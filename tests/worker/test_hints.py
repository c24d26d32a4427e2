"""Between two polls a worker finds new work only by the wake-up hints."""

import asyncio
from contextlib import aclosing

import pytest

from scheduler.storage import wakeups
from schemas.postgres import WRITE_PROBE
from tests.support.waiting import eventually


@pytest.fixture
async def world(world):
    """A world whose tick and dispatcher have just polled, and will not again."""
    world.worker.tick.poll._every_s = world.worker.dispatch.poll._every_s = 3600
    world.skip_s = 0
    await world.step("tick", "dispatch")
    return world


async def test_a_hint_from_another_process_tells_the_tick_of_a_new_schedule(world):
    async with aclosing(wakeups.listen(world.resources.database.conninfo)) as hints:
        first = asyncio.ensure_future(anext(hints))
        listening = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query = %s"
        await eventually(lambda: world.sql(listening, WRITE_PROBE))
        await world.put(cron="* * * * *")
        hint = await asyncio.wait_for(first, 30)
    world.move(60)
    await world.step("tick")
    assert await world.story() == []

    world.worker.route_wakeups(hint)
    await world.step("tick")
    assert await world.story() == ["09:01:00 succeeded"]


async def test_the_ticks_hint_tells_the_dispatcher_of_a_waiting_run(world, hook):
    await world.put(cron="* * * * *", target="hook")
    world.move(60)
    world.worker.tick.poll.hurry()
    await world.step("tick")
    assert await world.story() == ["09:01:00 pending"]
    await world.settle(["dispatch"])
    assert await world.story() == ["09:01:00 succeeded"]
