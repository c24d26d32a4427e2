import pytest

from scheduler.decisions.scheduling.planner import CATCH_UP_WAITING
from tests.support.world import at


@pytest.mark.parametrize(
    ("policy", "story"),
    [
        ("skip", ["10:00:00-13:00:00 skipped missed"]),
        ("latest", ["10:00:00-12:00:00 skipped missed", "13:00:00 succeeded"]),
        ("all", [f"{hour}:00:00 succeeded" for hour in (10, 11, 12, 13)]),
    ],
)
async def test_the_policy_says_which_missed_instants_still_run(world, policy, story):
    await world.put(cron="0 * * * *", missed_policy=policy)
    await world.go(to="13:30:00")
    assert await world.story() == story
    assert await world.faults() == []


async def test_the_latest_does_not_run_when_an_on_time_instant_follows_it(world):
    await world.put(cron="0 * * * *")
    await world.go(to="13:00:30")
    assert await world.story() == ["10:00:00-12:00:00 skipped missed", "13:00:00 succeeded"]


@pytest.mark.parametrize(
    ("now", "story"), [("10:00:05", "10:00:00 succeeded"), ("10:00:05.001", "10:00:00-10:00:00 skipped missed")]
)
async def test_an_instant_is_missed_only_after_late_after_s(world, now, story):
    await world.put(cron="0 * * * *", missed_policy="skip", late_after_s=5)
    await world.go(to=now)
    assert await world.story() == [story]


@pytest.mark.parametrize(
    ("policy", "horizon_s", "story"),
    [
        ("all", 5400, ["10:00:00-11:00:00 skipped missed", "12:00:00 succeeded", "13:00:00 succeeded"]),
        ("latest", 1799, ["10:00:00-13:00:00 skipped missed"]),
    ],
)
async def test_nothing_older_than_the_horizon_runs(world, policy, horizon_s, story):
    await world.put(cron="0 * * * *", missed_policy=policy, catchup_horizon_s=horizon_s)
    await world.go(to="13:30:00")
    assert await world.story() == story


async def test_a_week_of_seconds_is_one_record_made_in_one_pass(world):
    await world.put(every="PT1S", late_after_s=2)
    world.move(days=7)
    await world.step("tick")

    assert await world.story() == ["09:00:01-08:59:58 skipped missed", "08:59:59 succeeded", "09:00:00 succeeded"]
    (skipped,) = await world.data("run.skipped")
    assert (skipped["missed_from"], skipped["missed_through"]) == ("2027-01-05T09:00:01Z", "2027-01-12T08:59:58Z")
    assert await world.faults() == []


async def test_catch_up_is_paced_and_leaves_the_rate_to_on_time_runs(world):
    await world.set_tenant(quota_dispatch_per_s=8)
    await world.put("late", cron="*/10 * * * * *", missed_policy="all")
    for number in range(6):
        await world.put(f"prompt-{number}", cron="30 0 11 * * *")

    await world.go(to="11:00:30")

    started = [data["schedule_name"] for data in await world.data("triggered")]
    assert sorted(started) == ["late"] * 2 + [f"prompt-{number}" for number in range(6)]
    on_time = 6  # those of the last minute, which are decided ahead of the catch-up
    assert len(await world.runs("late")) == CATCH_UP_WAITING + 2 + on_time
    await world.go(1)
    assert len(await world.data("triggered")) == 10 + on_time
    assert "backlog_full" not in {run["cause"] for run in await world.runs("late")}


async def test_a_tenant_with_no_share_for_catch_up_skips_what_it_missed(world):
    await world.set_tenant(catchup_rate_pct=0)
    await world.put(cron="0 * * * *", missed_policy="all")
    await world.go(to="12:00:10")
    assert await world.story() == ["10:00:00-11:00:00 skipped missed", "12:00:00 succeeded"]


async def restart_with_stale_projections(world):
    await world.put(cron="0 * * * *")
    await world.put("prompt", cron="30 * * * *", starts_at="2027-01-05T10:00:00Z")
    await world.sql("INSERT INTO projection_progress (consumer_group, current_at) VALUES ('status', %s)", world.now)
    world.move(to="10:30:00")
    await world.new_worker()
    await world.settle()
    assert await world.story() == []
    assert await world.story("prompt") == ["10:30:00 succeeded"]


async def test_after_downtime_catch_up_waits_for_a_suspension_that_is_still_on_the_topic(world):
    await restart_with_stale_projections(world)
    await world.set_status("suspended")
    await world.sql("UPDATE projection_progress SET current_at = %s", at("10:30:01"))
    await world.go(2)
    assert await world.story() == []
    await world.set_status("active")
    await world.go(2)
    assert await world.story() == ["10:00:00 succeeded"]


async def test_catch_up_waits_no_more_than_a_minute_for_the_projections(world):
    await restart_with_stale_projections(world)
    await world.go(60)
    assert await world.story() == ["10:00:00 succeeded"]


async def take_over(world):
    """The worker has been up for a while, and gains the partitions anew."""
    await world.sql("UPDATE worker SET started_at = now() - interval '1 minute'")
    await world.sql("UPDATE partition_lease SET expires_at = 'epoch'")
    await world.step("leases")


async def test_takeovers_do_not_prolong_the_wait_for_the_projections(world):
    await restart_with_stale_projections(world)
    await world.go(40)
    await take_over(world)
    await world.go(19)
    assert await world.story() == []
    await take_over(world)
    await world.go(1)
    assert await world.story() == ["10:00:00 succeeded"]


async def test_a_restart_of_every_worker_waits_anew_for_the_projections(world):
    await restart_with_stale_projections(world)
    world.move(70)
    await world.new_worker()
    await world.go(59)
    assert await world.story() == []
    await world.go(1)
    assert await world.story() == ["10:00:00 succeeded"]


async def test_a_schedules_own_on_time_instants_go_ahead_of_its_catch_up(world):
    await world.set_tenant(quota_dispatch_per_s=2)
    await world.put(every="PT1S", missed_policy="all", late_after_s=1)
    await world.go(40)
    for _ in range(6):
        await world.go(1)
        assert (await world.story())[-1] == f"{world.now:%H:%M:%S} succeeded"


async def test_schedules_that_cannot_catch_up_do_not_hide_their_tenants_others(world, monkeypatch):
    monkeypatch.setattr("scheduler.worker.scheduling.tick.BATCH", 8)
    await world.put_many(10, recurrence={"cron": "0 10 * * *"})
    world.move(1)
    await world.put(cron="0 10 * * *", missed_policy="skip")
    await world.sql("INSERT INTO projection_progress (consumer_group) VALUES ('behind')")
    world.move(to="11:00:00")
    await world.new_worker()
    await world.step(*["tick"] * 4)
    assert await world.sql("SELECT non_dispatch_cause FROM fire") == [{"non_dispatch_cause": "missed"}]
