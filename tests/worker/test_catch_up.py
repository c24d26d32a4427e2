"""Late is better than never: horizons, turns, calendars and long catch-ups."""

import pytest

from scheduler.decisions.scheduling.overlap import MAX_WAITING
from scheduler.decisions.scheduling.planner import CATCH_UP_WAITING


async def test_by_default_a_monthly_run_that_is_weeks_late_still_runs(world):
    await world.put(cron="0 10 5 * *")
    await world.put("all", cron="0 10 5 * *", missed_policy="all")
    await world.go(days=29)
    assert await world.story() == ["10:00:00 succeeded"]
    assert await world.story("all") == ["10:00:00-10:00:00 skipped missed"]
    assert "missed by 28 days, which is beyond catchup_horizon_s (1 day)" in (await world.explain("10:00:00", "all"))[1]


@pytest.mark.parametrize("late_after_s", [1, 60, 600])
@pytest.mark.parametrize("overlap_policy", ["skip", "buffer_one", "buffer_all", "replace"])
async def test_the_runs_of_a_catch_up_take_turns(world, hook, overlap_policy, late_after_s):
    fields = {"missed_policy": "all", "overlap_policy": overlap_policy, "late_after_s": late_after_s}
    await world.put(cron="* * * * *", target="hook", **fields)
    world.move(to="09:07:00.5")
    await world.finish("tick")
    assert await world.sql("SELECT count(*) FROM open_run WHERE phase <> 'blocked'") == [{"count": 1}]
    await world.settle()
    assert await world.story() == [f"09:0{minute}:00 succeeded" for minute in range(1, 8)]
    assert [request.data["scheduled_at"][15] for request in hook.requests] == list("1234567")


async def test_under_all_an_on_time_instant_is_still_skipped_for_an_on_time_run(world):
    await world.put(cron="* * * * *", missed_policy="all", overlap_policy="skip", completion="reported")
    await world.go(60)
    await world.go(60)
    assert await world.story() == ["09:01:00 running", "09:02:00 skipped overlap"]


@pytest.mark.parametrize("now", ["2027-01-10T12:00:00Z", "2027-01-10T10:00:10Z"])
async def test_an_excluded_instant_does_not_displace_the_latest_real_one(world, now):
    await world.add_calendar("weekend", {"weekly": [{"days": ["sat", "sun"]}]})
    await world.put(cron="0 10 * * *", calendars=["weekend"])
    await world.put("seconds", every="PT1S", calendars=["weekend"])
    await world.go(to=now)
    ran = {data["schedule_name"]: data["scheduled_at"] for data in await world.data("triggered")}
    assert ran == {"job": "2027-01-08T10:00:00Z", "seconds": "2027-01-08T23:59:59Z"}
    assert await world.faults() == []


async def test_a_long_catch_up_under_a_rate_lets_new_instants_run_on_time_and_ends(world):
    await world.set_tenant(quota_dispatch_per_s=100, catchup_rate_pct=1)
    await world.put(every="PT1S", missed_policy="all", late_after_s=2)
    await world.go(CATCH_UP_WAITING + 20)
    for _ in range(3):
        await world.go(1)
        assert (await world.story())[-1] == f"{world.now:%H:%M:%S} succeeded"
    assert await world.faults() == []

    await world.put(every="PT1S", missed_policy="all", late_after_s=2, payload="edited meanwhile")
    await world.set_tenant(catchup_rate_pct=100)
    for _ in range(7):
        await world.go(1)
    assert [run["state"] for run in await world.runs()] == ["succeeded"] * (CATCH_UP_WAITING + 30)
    assert await world.sql("SELECT catch_up_through, ahead_through FROM due_index_row") == [
        {"catch_up_through": None, "ahead_through": None}
    ]
    assert await world.faults() == []


async def test_instants_that_come_due_behind_a_long_catch_up_of_turns_are_not_paced(world, monkeypatch):
    monkeypatch.setattr("scheduler.decisions.scheduling.planner.CATCH_UP_WAITING", 3)
    await world.set_tenant(quota_dispatch_per_s=50, catchup_rate_pct=1)  # one every two seconds
    await world.put(every="PT1S", missed_policy="all", overlap_policy="buffer_all", late_after_s=1)
    await world.go(6)
    for _ in range(14):
        await world.go(1)
    assert await world.story() == [f"09:00:{second:02} succeeded" for second in range(1, 21)]


async def test_under_all_a_full_backlog_drops_no_instant(world):
    await world.set_tenant(quota_dispatch_per_s=0)
    await world.put(every="PT1S", missed_policy="all", late_after_s=MAX_WAITING + 10)
    await world.go(MAX_WAITING + 5)
    await world.go(MAX_WAITING + 5)
    assert [run["state"] for run in await world.runs()] == ["pending"] * MAX_WAITING

    await world.set_tenant(quota_dispatch_per_s=None)
    await world.go(1)
    assert [run["state"] for run in await world.runs()] == ["succeeded"] * (2 * MAX_WAITING + 11)
    assert await world.faults() == []


async def test_a_short_block_loses_nothing_even_with_no_share_for_catch_up(world):
    await world.set_tenant(catchup_rate_pct=0, quota_dispatch_per_s=10)
    await world.put(cron="5 0 9 5 * *")
    await world.block("quota_exceeded")
    await world.go(7)
    await world.unblock()
    await world.go(1)
    assert await world.story() == ["09:00:05 succeeded"]
