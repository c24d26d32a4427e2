"""The wait for the projections on a new server. `tests/operations/test_failover.py` has a real failover."""

import pytest

ANOTHER_SERVER = "UPDATE service_switch SET since = since - interval '1 day' WHERE name = 'server_started'"


@pytest.fixture
async def failed_over(world):
    await world.put(cron="* * * * *")
    await world.step("failover")
    await world.sql(ANOTHER_SERVER)
    return world


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param("UPDATE projection_progress SET current_at = clock_timestamp()", id="until they are current"),
        pytest.param(
            "UPDATE service_switch SET since = since - interval '61 s' WHERE name = 'server_noticed'",
            id="for a minute at most",
        ),
    ],
)
async def test_runs_are_decided_but_wait_for_the_projections(failed_over, ending):
    world = failed_over
    await world.sql("INSERT INTO projection_progress (consumer_group, current_at) VALUES ('g', now() - interval '1 h')")
    await world.go(60)
    await world.step("failover")
    await world.settle()
    assert await world.story() == ["09:01:00 pending"]

    await world.sql(ending)
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]


async def test_nothing_waits_where_the_streams_role_has_never_run(failed_over):
    await failed_over.go(60)
    assert await failed_over.story() == ["09:01:00 succeeded"]
