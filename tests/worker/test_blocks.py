"""An instant belongs to the block in which it came due, or to none, whenever the workers see the blocks."""

import random
from datetime import timedelta

import pytest

from scheduler.storage import blocks
from tests.support.api import running_api
from tests.support.calendars import save_calendar
from tests.support.processes import SECRET_KEYS, TOKEN
from tests.support.world import at

CAUSES = ["tenant_suspended", "not_entitled", "quota_exceeded"]  # by precedence
EVERY_10_S = "*/10 * * * * *"


async def lift(world, cause):
    if cause == "tenant_suspended":
        await world.set_status("active")
    else:
        await world.set_entitlement(**{"enabled": True} if cause == "not_entitled" else {"verdict": "ok"})


async def fates(world, name="job"):
    """Return the cause, or else the state, of each instant of a schedule that is due every 10 s."""
    found = {}
    for run in await world.runs(name):
        first = run["scheduled_instant"]
        for offset_s in range(0, int(((run["missed_through"] or first) - first).total_seconds()) + 1, 10):
            found[first + timedelta(seconds=offset_s)] = run["cause"] or run["state"]
    return found


async def block_twice_around_the_second_instant(world, first, second):
    await world.block(first)
    await world.go(15)
    world.move(to="09:00:19.900")
    await lift(world, first)
    world.move(0.25)
    await world.block(second)


@pytest.mark.parametrize("first", CAUSES)
@pytest.mark.parametrize("second", CAUSES)
async def test_an_instant_between_two_blocks_runs_after_the_second_however_long_that_is(world, first, second):
    await world.put(cron=EVERY_10_S, missed_policy="skip")
    await block_twice_around_the_second_instant(world, first, second)
    await world.go(to="09:10:05")
    assert "it came due while the tenant was not blocked, so it runs" in (await world.explain("09:00:20")).summary
    assert "it counts as missed" in (await world.explain("09:00:30")).summary
    assert await world.data("triggered") == []

    await world.unblock()
    await world.go(5)
    assert list((await fates(world)).values()) == [first, "succeeded", *[second] * 58, "succeeded"]
    assert await world.faults() == []


async def test_an_instant_between_two_blocks_is_missed_beyond_its_horizon(world):
    await world.put(cron=EVERY_10_S, missed_policy="skip", catchup_horizon_s=300)
    await block_twice_around_the_second_instant(world, "quota_exceeded", "not_entitled")
    await world.go(to="09:10:05")
    assert list((await fates(world)).values()) == ["quota_exceeded", "missed", *["not_entitled"] * 58]


async def test_an_instant_between_two_blocks_fails_at_its_deadline_and_explain_names_the_block(world):
    await world.put(cron=EVERY_10_S, missed_policy="skip", deadline_s=60)
    await block_twice_around_the_second_instant(world, "quota_exceeded", "tenant_suspended")
    await world.go(1)
    await world.go(60)
    assert (await fates(world))[at("09:00:20")] == "deadline_exceeded"
    summary = (await world.explain("09:00:20")).summary
    assert "it waited for a block of the tenant (tenant_suspended)" in summary


async def test_a_block_in_an_outage_has_its_own_instants_and_does_not_excuse_those_that_were_late_before(world):
    await world.put(cron=EVERY_10_S, missed_policy="skip", late_after_s=30)
    world.move(55)
    await world.block("not_entitled")
    world.move(100)
    await world.unblock()
    await world.go(10)
    expected = [*["missed"] * 3, *["succeeded"] * 2, *["not_entitled"] * 10, "succeeded"]
    assert list((await fates(world)).values()) == expected
    assert "waited for a block" not in (await world.explain("09:00:10")).summary
    assert await world.faults() == []


async def test_an_instant_before_a_block_runs_though_the_end_is_read_late_and_later_ones_follow_their_policy(world):
    await world.put(cron=EVERY_10_S, missed_policy="skip", late_after_s=15)
    world.move(to="09:00:10.100")
    await world.block("tenant_suspended")
    await world.go(to="09:01:41")
    await world.set_status("active", occurred_at=at("09:00:45"))
    await world.settle()
    expected = ["succeeded", *["tenant_suspended"] * 3, *["missed"] * 4, *["succeeded"] * 2]
    assert list((await fates(world)).values()) == expected
    assert "it waited for a block of the tenant (tenant_suspended)" in (await world.explain("09:01:00")).summary


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("deadline_s", [None, 600])
@pytest.mark.parametrize("policy", ["skip", "latest"])
async def test_nothing_is_skipped_for_a_block_whose_end_is_still_unread(world, cause, deadline_s, policy):
    await world.put(cron=EVERY_10_S, missed_policy=policy, deadline_s=deadline_s)
    await world.block(cause)
    await world.sql("INSERT INTO projection_progress (consumer_group, current_at) VALUES ('g', %s)", at("09:00:12"))
    for _ in range(9):
        await world.go(5)
    if cause == "tenant_suspended":
        await world.set_status("active", occurred_at=at("09:00:15"))
    else:
        await world.set_entitlement(enabled=True, verdict="ok", occurred_at=at("09:00:15"))
    await world.sql("UPDATE projection_progress SET current_at = %s", world.now)
    await world.go(1)
    assert list((await fates(world)).values()) == [cause, *["succeeded"] * 3]
    assert await world.faults() == []


async def test_each_skip_is_recorded_once_the_projections_have_passed_it(world):
    await world.put(cron="* * * * * *", missed_policy="skip")
    await world.block("quota_exceeded")
    await world.sql("INSERT INTO projection_progress (consumer_group) VALUES ('g')")
    await world.go(3)
    assert await world.story() == []
    await world.sql("UPDATE projection_progress SET current_at = %s", at("09:00:02.500"))
    await world.go(2)
    assert await world.story() == [f"09:00:0{second} skipped quota_exceeded" for second in (1, 2)]


@pytest.mark.parametrize("limit", ["late_after_s", "deadline_s"])
async def test_a_skip_waits_for_the_projections_only_while_its_instant_could_still_run(world, limit):
    await world.put(cron="1 9 * * *", missed_policy="skip", **{limit: 30})
    await world.block("not_entitled")
    await world.sql("INSERT INTO projection_progress (consumer_group) VALUES ('g')")
    await world.go(to="09:01:29")
    assert await world.story() == []
    await world.go(to="09:01:30.001")
    assert await world.story() == ["09:01:00 skipped not_entitled"]


async def test_a_block_that_came_and_went_unread_does_not_keep_earlier_instants_from_being_late(world):
    await world.put(cron=EVERY_10_S, missed_policy="skip", late_after_s=15)
    world.move(to="09:00:51")
    await world.set_status("suspended", occurred_at=at("09:00:11"))
    await world.set_status("active", occurred_at=at("09:00:45"))
    await world.settle()
    assert list((await fates(world)).values()) == ["missed", *["tenant_suspended"] * 3, "succeeded"]


async def test_a_block_whose_end_is_dated_before_its_start_ends_when_that_is_stored(world):
    await world.put(cron=EVERY_10_S, missed_policy="skip")
    await world.block("tenant_suspended")
    await world.go(25)
    await world.set_status("active", occurred_at=at("08:00:00"))
    await world.go(5)
    assert list((await fates(world)).values()) == [*["tenant_suspended"] * 2, "succeeded"]


async def test_a_one_off_that_is_saved_after_a_block_runs_though_its_time_was_in_it(world):
    await world.block("quota_exceeded")
    await world.go(20)
    await world.unblock()
    await world.put(at="2027-01-05T09:00:15Z", missed_policy="skip")
    await world.go(1)
    assert await world.story() == ["09:00:15 succeeded"]


async def test_a_one_off_that_is_saved_in_a_block_with_a_time_in_it_is_part_of_it(world):
    await world.put(at="2027-01-05T12:00:00Z", missed_policy="skip")
    await world.block("tenant_suspended")
    await world.go(70)
    await world.put(at="2027-01-05T09:01:05Z", missed_policy="skip")
    world.move(10)
    await world.unblock()
    await world.go(1)
    assert await world.story() == ["09:01:05 skipped tenant_suspended"]


async def skip_waits_for_the_projections(world, **fields):
    await world.put(cron="1 9 * * *", missed_policy="skip", **fields)
    await world.block("quota_exceeded")
    await world.sql("INSERT INTO projection_progress (consumer_group) VALUES ('g')")
    await world.go(60)
    assert await world.story() == []


async def test_a_skip_that_waits_is_still_recorded_after_an_edit(world):
    await skip_waits_for_the_projections(world)
    await world.put(cron="1 9 * * *", missed_policy="skip", payload="new")
    await world.sql("UPDATE projection_progress SET current_at = %s", world.now)
    await world.go(2)
    assert await world.story() == ["09:01:00 skipped quota_exceeded"]


async def test_a_skip_that_waits_does_not_delay_the_alerts_of_a_later_version(world):
    await skip_waits_for_the_projections(world, late_after_s=600)
    await world.put(cron=EVERY_10_S, missed_policy="skip", late_after_s=600, deadline_s=10)
    await world.go(to="09:01:20.001")
    assert await world.story() == ["09:01:00 skipped quota_exceeded", "09:01:10 skipped quota_exceeded"]


async def test_a_skip_that_waits_is_cancelled_by_a_pause_and_so_can_be_caught_up(world):
    await skip_waits_for_the_projections(world)
    await world.pause()
    await world.go(1)
    assert await world.story() == ["09:01:00 cancelled paused"]
    await world.set_entitlement(verdict="ok", occurred_at=at("09:00:30"))
    await world.resume(catch_up=True)
    await world.go(1)
    assert await world.story() == ["09:01:00 succeeded"]


async def test_the_next_run_of_a_schedule_whose_skip_waits_is_an_instant(world):
    await skip_waits_for_the_projections(world)
    async with running_api(world.database_url, world.clock, token=TOKEN, secret_keys=SECRET_KEYS) as api:
        assert (await api.get("/v1/tenants/acme/schedules/job"))["next_run_at"] == "2027-01-06T09:01:00Z"


async def test_blocked_instants_that_no_worker_saw_form_one_stretch_with_one_alert(world):
    await world.put(cron="* * * * * *", missed_policy="skip", deadline_s=600)
    await world.block("not_entitled")
    await world.go(50)
    assert [run["missed_through"] for run in await world.runs()] == [at("09:00:50")]
    assert len(await world.data("run.failed")) == 1


async def test_an_excluded_instant_between_two_blocks_does_not_wait(world):
    await save_calendar(world, "closed", {"ranges": [{"from": "2027-01-05T09:00:20Z", "to": "2027-01-05T09:00:21Z"}]})
    await world.put(cron=EVERY_10_S, missed_policy="skip", calendars=["closed"])
    await block_twice_around_the_second_instant(world, "not_entitled", "quota_exceeded")
    await world.go(10)
    assert list((await fates(world)).values()) == ["not_entitled", "calendar", "quota_exceeded"]


@pytest.mark.parametrize("seed", range(4))
async def test_each_instant_has_the_cause_of_its_own_time_whichever_loop_comes_first(world, seed):
    dice, start = random.Random(seed), at("09:00:00")
    common = {"cron": EVERY_10_S, "late_after_s": 3600}
    await world.put("skip", missed_policy="skip", **common)
    await world.put("deadline", missed_policy="skip", deadline_s=3600, **common)
    await world.put("latest", missed_policy="latest", **common)
    in_force, expected = set(), {}
    for second in range(5, 500, 5):
        world.move(to=start + timedelta(seconds=second))
        if second % 10 == 0:
            expected[world.now] = next((cause for cause in CAUSES if cause in in_force), "succeeded")
        for _ in range(dice.randint(0, 2)):
            if (
                act := dice.choice([*CAUSES, *sorted(in_force) * 2, "tick", "tick", "suspension", "deferrals"])
            ) in in_force:
                in_force.remove(act)
                await lift(world, act)
            elif act in CAUSES:
                in_force.add(act)
                await world.block(act)
            else:
                await world.step(act)
    assert set(expected.values()) == {*CAUSES, "succeeded"}
    await world.unblock()
    await world.settle()

    assert await fates(world, "skip") == await fates(world, "deadline") == expected
    latest = await fates(world, "latest")
    assert all(latest[instant] in (fate, "succeeded") for instant, fate in expected.items())
    assert await world.faults() == []


async def test_instants_before_the_blocks_that_are_read_at_once_are_missed_as_in_an_outage(world, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ENDED_BLOCKS", 2)
    await world.put(cron=EVERY_10_S, missed_policy="skip", late_after_s=5)
    for _ in range(3):
        await world.block("quota_exceeded")
        world.move(10)
        await world.unblock()
        world.move(10)
    await world.settle()
    assert list((await fates(world)).values()) == [
        *["missed"] * 2,
        "quota_exceeded",
        "missed",
        "quota_exceeded",
        "succeeded",
    ]


async def test_an_old_block_is_kept_only_while_a_deferred_schedule_needs_it(world):
    await world.put(cron="0 12 * * *", missed_policy="skip")
    await world.block("tenant_suspended")
    await world.block("quota_exceeded")
    await world.go(1)
    await lift(world, "quota_exceeded")
    world.move(days=401)
    await world.finish("retention")
    assert len(await world.sql("SELECT id FROM tenant_block")) == 2

    await world.unblock()
    await world.go(1)
    await world.finish("retention")
    assert await world.sql("SELECT cause FROM tenant_block") == [{"cause": "tenant_suspended"}]
