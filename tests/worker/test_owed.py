"""A stop that the owner did not ask for defers work, and an owner's pause can be taken back."""

import pytest

from scheduler.operations.restores import prepare_restored_database
from tests.support.receiver import HANG
from tests.support.waiting import eventually
from tests.support.world import at

BARS = ["tenant_suspended", "not_entitled", "quota_exceeded"]


@pytest.fixture(params=BARS)
def blocked_reason(request):
    return request.param


async def test_runs_in_retry_go_on_after_the_breaker_trips(world, hook):
    hook.status = 503
    fields = {"attempt_budget": 3, "backoff_s": 100, "disable_after_failures": 1, "disable_after_s": 0}
    await world.put(cron="* * * * *", target="hook", **fields)
    while (await world.trigger())["state"] == "live":
        await world.go(60)
    at_the_trip = await world.runs()
    in_retry = sum(run["state"] == "pending" for run in at_the_trip)
    assert in_retry >= 4

    hook.status = 200
    await world.go(600)
    assert [run["state"] for run in await world.runs()] == [
        "failed" if run["state"] == "failed" else "succeeded" for run in at_the_trip
    ]
    assert (await world.redrive_all()).runs == len(at_the_trip) - in_retry
    await world.settle()
    assert {run["state"] for run in await world.runs()} == {"succeeded"}
    assert await world.faults() == []


async def test_the_breaker_lets_an_attempt_in_flight_be_retried_and_an_overdue_instant_run(world, hook):
    hook.script = [HANG, 400]
    await world.put(cron="* * * * *", target="hook", disable_after_failures=1, disable_after_s=0)
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging)
    await world.new_worker()
    world.move(60)
    await world.settle(["tick", "dispatch"])
    world.move(60)
    await world.step("breaker")
    await world.settle()
    assert (await world.trigger())["pause_reason"] == "breaker"
    assert await world.story() == ["09:01:00 succeeded", "09:02:00 failed rejected", "09:03:00 succeeded"]


async def test_open_runs_wait_while_the_tenant_is_blocked(world, hook, blocked_reason):
    hook.script = [503]
    await world.put(cron="1 9 * * *", target="hook")
    await world.go(60)
    await world.run_now()
    await world.block(blocked_reason)
    await world.go(3600)
    assert await world.story() == ["09:01:00 pending", "09:01:00 manual pending"]
    assert f"({blocked_reason})" in (await world.explain("09:01:00")).summary
    assert len(hook.requests) == 1

    await world.unblock()
    await world.go(1)
    assert await world.story() == ["09:01:00 succeeded", "09:01:00 manual succeeded"]


async def test_a_one_off_and_a_monthly_run_survive_a_short_block(world, blocked_reason):
    await world.put("once", at="2027-01-05T09:00:05Z", delete_when_done=True)
    await world.put("monthly", cron="5 0 9 5 * *")
    await world.block(blocked_reason)
    await world.go(1)
    await world.go(7)
    for name in ("once", "monthly"):
        assert await world.story(name) == []
        assert (await world.trigger(name))["state"] != "deleted"
        explanation = await world.explain("09:00:05", name)
        assert explanation.verdict == ("paused" if blocked_reason == "tenant_suspended" else "deferred")
        assert blocked_reason in explanation.summary
    assert await world.faults() == []

    await world.new_worker()
    await world.unblock()
    await world.go(1)
    assert await world.story("once") == await world.story("monthly") == ["09:00:05 succeeded"]
    assert (await world.trigger("once"))["state"] == "deleted"
    assert await world.faults() == []


@pytest.mark.parametrize(("policy", "ran"), [("skip", []), ("latest", [30]), ("all", [10, 20, 30])])
async def test_the_instants_of_a_block_count_as_missed_however_recent(world, blocked_reason, policy, ran):
    await world.put(cron="*/10 * * * * *", missed_policy=policy)
    await world.block(blocked_reason)
    for seconds in (1, 10, 10, 10):
        await world.go(seconds)
    await world.unblock()
    await world.go(1)
    await world.go(10)

    runs = await world.runs()
    assert [run["scheduled_instant"].second for run in runs if run["state"] == "succeeded"] == [*ran, 40]
    assert {run["cause"] for run in runs if run["state"] != "succeeded"} == (
        set() if policy == "all" else {blocked_reason}
    )
    assert await world.faults() == []


async def test_an_instant_just_after_a_block_is_on_time_though_no_worker_has_seen_the_block_end(world, blocked_reason):
    await world.put(cron="*/10 * * * * *", missed_policy="skip")
    await world.block(blocked_reason)
    await world.go(1)
    await world.go(10)
    await world.unblock()
    await world.go(20)
    assert await world.story() == [f"09:00:10 skipped {blocked_reason}", "09:00:20 succeeded", "09:00:30 succeeded"]
    assert await world.faults() == []


@pytest.mark.parametrize("policy", ["skip", "buffer_one", "replace"])
async def test_instants_that_waited_for_an_activation_to_be_read_take_turns_under_all(world, policy):
    await world.put(cron="*/10 * * * * *", missed_policy="all", overlap_policy=policy, completion="reported")
    await world.go(10)
    await world.block("tenant_suspended")
    await world.go(15)
    activated_at = world.now
    await world.go(30)
    await world.set_status("active", occurred_at=activated_at)
    await world.go(1)
    assert await world.story() == ["09:00:10 running", *(f"09:00:{second} pending" for second in (20, 30, 40, 50))]


@pytest.mark.parametrize(
    "loops", [("deferrals", "tick"), ("suspension", "tick"), ("tick",)], ids=lambda loops: f"{loops[0]} first"
)
async def test_instants_after_a_block_are_no_part_of_it_however_late_its_end_is_noticed(world, blocked_reason, loops):
    await world.put(cron="*/10 * * * * *", deadline_s=45)
    await world.block(blocked_reason)
    await world.go(15)
    await world.unblock()
    world.move(42 if loops == ("tick",) else 22)  # Only at the first instant's deadline does the tick come by itself.
    await world.unblock()  # Later events do not move the end.
    explanation = await world.explain("09:00:30")
    assert explanation.verdict == "overdue" and "the tenant was not blocked then" in explanation.summary
    period = f"({blocked_reason}) until 2027-01-05T09:00:15Z; it will follow"
    assert period in (await world.explain("09:00:10")).summary
    await world.step(*loops)
    await world.settle()
    story = await world.story()
    assert story[:3] == [f"09:00:10 skipped {blocked_reason}", "09:00:20 succeeded", "09:00:30 succeeded"]
    assert await world.faults() == []


async def test_an_owners_resume_just_after_an_activation_does_not_prolong_the_suspension(world):
    await world.put(cron="*/10 * * * * *", missed_policy="skip")
    await world.block("tenant_suspended")
    await world.go(1)
    await world.go(14)
    await world.unblock()
    world.move(22)
    await world.resume()
    await world.settle()
    assert await world.story() == ["09:00:10 skipped tenant_suspended", "09:00:20 succeeded", "09:00:30 succeeded"]


async def test_a_verdict_records_each_skip_as_soon_as_it_is_certain(world):
    await world.put(cron="* * * * *")
    await world.block("quota_exceeded")
    for _ in range(3):
        await world.go(60)
    assert await world.story() == ["09:01:00 skipped quota_exceeded", "09:02:00 skipped quota_exceeded"]
    assert [data["cause"] for data in await world.data("run.skipped")] == ["quota_exceeded"] * 2


async def test_a_long_block_follows_the_horizon(world, blocked_reason):
    await world.put(cron="0 * * * *", missed_policy="all", catchup_horizon_s=7200)
    await world.put("once", at="2027-01-05T10:00:00Z", catchup_horizon_s=7200)
    await world.block(blocked_reason)
    await world.go(1)
    await world.go(to="10:00:01")
    await world.go(to="13:30:00")
    await world.unblock()
    await world.go(1)
    assert (await world.story())[-2:] == ["12:00:00 succeeded", "13:00:00 succeeded"]
    assert "beyond catchup_horizon_s (2 hours)" in (await world.explain("11:00:00")).summary
    assert await world.story("once") == ["10:00:00 failed missed"]
    assert await world.faults() == []


async def test_an_edit_during_a_block_is_caught_up_under_the_version_of_the_time(world, blocked_reason):
    await world.put(cron="1 9 * * *", payload="old", missed_policy="all")
    await world.block(blocked_reason)
    await world.go(1)
    await world.go(120)
    await world.put(cron="3 9 * * *", payload="new", missed_policy="all")
    await world.go(120)
    await world.unblock()
    await world.go(1)
    assert [data["payload"] for data in await world.data("triggered")] == ["old", "new"]
    assert await world.faults() == []


@pytest.mark.parametrize(("stop", "cause"), [("pause", "paused"), ("delete", "deleted")])
async def test_a_deferred_instant_has_its_record_when_the_owner_stops_the_schedule(world, blocked_reason, stop, cause):
    await world.put(cron="1 9 * * *")
    await world.block(blocked_reason)
    await world.go(1)
    await world.go(60)
    await getattr(world, stop)()
    await world.go(1)
    assert await world.story() == [f"09:01:00 cancelled {cause}"]
    assert await world.faults() == []


async def test_a_backfill_waits_out_a_block(world, blocked_reason):
    await world.put(cron="0 * * * *")
    await world.backfill("07:00:00", "08:00:00")
    await world.block(blocked_reason)
    await world.go(1)
    assert await world.story() == []
    await world.unblock()
    await world.go(1)
    assert await world.story() == ["07:00:00 backfill succeeded", "08:00:00 backfill succeeded"]


async def test_an_undecidable_schedule_resumes_and_catches_up_once_it_can_be_read(world):
    await world.put(cron="* * * * *", missed_policy="all")
    await world.put("sound", cron="* * * * *")
    await world.put("sound-too", cron="* * * * *")
    await world.sql("UPDATE trigger_version SET zone = 'Mars/Olympus' WHERE name = 'job'")
    for _ in range(3):
        await world.go(60)
    assert (await world.trigger())["pause_reason"] == "undecidable"
    assert len(await world.data("paused")) == 1

    await world.sql("UPDATE trigger_version SET zone = 'UTC'")
    await world.go(1)
    assert await world.story() == [f"09:0{minute}:00 succeeded" for minute in (1, 2, 3)]
    assert [(data["actor"], data["catch_up"]) for data in await world.data("resumed")] == [("system", True)]
    assert await world.faults() == []


async def test_a_pause_and_a_resume_say_how_many_runs_they_touch(world, hook):
    hook.script = [HANG, 503, 503]
    await world.put(cron="*/10 * * * * *", target="hook", backoff_s=3600)
    for waiting in range(3):
        await world.go(10, land=False)
        await eventually(lambda waiting=waiting: _recorded(world, waiting))
    assert await world.pause() == (2, 1)
    assert await world.pause() == (0, 0)
    world.move(30)
    assert (await world.resume())[:5] == (False, 3, False, 0, 2)

    assert await world.redrive_all() == (0, False, [])
    assert await world.redrive_all(include_paused=True) == (2, False, [])
    hook.let_go()
    await world.settle()
    assert [run["state"] for run in await world.runs()] == ["succeeded"] * 3


async def _recorded(world, count):
    await world.step("record")
    return (await world.sql("SELECT count(transport_result) FROM attempt"))[0]["count"] == count


@pytest.mark.parametrize(
    ("policy", "caught_up"),
    [
        ("skip", ["09:02:00-09:03:00 skipped missed"]),
        ("latest", ["09:02:00-09:02:00 skipped missed", "09:03:00 succeeded"]),
        ("all", ["09:02:00 succeeded", "09:03:00 succeeded"]),
    ],
)
async def test_a_resume_with_catch_up_treats_the_pause_as_an_outage(world, hook, policy, caught_up):
    hook.script = [503]
    await world.put(cron="* * * * *", target="hook", missed_policy=policy)
    await world.go(60)
    await world.pause()
    await world.go(130)
    assert (await world.resume(catch_up=True))[:5] == (True, 2, False, 1, 0)
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded", *caught_up]
    assert await world.faults() == []


async def test_catch_up_does_not_repeat_what_a_backfill_ran_during_the_pause(world):
    await world.put(cron="* * * * *", missed_policy="all")
    await world.pause()
    await world.go(190)
    await world.backfill("09:02:00", "09:02:00")
    await world.settle()
    await world.resume(catch_up=True)
    await world.settle()
    assert sorted(data["scheduled_at"][11:16] for data in await world.data("triggered")) == ["09:01", "09:02", "09:03"]
    assert await world.faults() == []


async def test_catch_up_reaches_back_over_a_breakers_pause_that_the_owner_took_over(world, hook):
    hook.script = [400]
    await world.put(cron="* * * * *", target="hook", missed_policy="all", disable_after_failures=1, disable_after_s=0)
    await world.go(60)
    await world.go(60)
    await world.pause()
    await world.go(60)
    await world.resume(catch_up=True)
    await world.settle()
    assert await world.story() == ["09:01:00 failed rejected", "09:02:00 succeeded", "09:03:00 succeeded"]
    assert await world.faults() == []


async def test_bulk_redrive_leaves_a_paused_run_that_a_backfill_has_run(world):
    await world.put(cron="1 9 * * *", jitter_s=86_000)
    await world.go(60)
    await world.pause()
    await world.backfill("09:01:00", "09:01:00")
    await world.settle()
    assert await world.redrive_all(include_paused=True) == (0, False, [])
    assert await world.story() == ["09:01:00 cancelled paused", "09:01:00 backfill succeeded"]


async def test_after_a_restore_the_forgotten_instants_run_under_their_ids_and_later_ones_are_missed(world):
    await world.put(cron="0 * * * *", missed_policy="skip")
    world.move(to="13:30:00")
    assert await prepare_restored_database(world.resources, at("11:30:00")) == (at("11:30:00"), 1)
    await world.settle()
    assert await world.story() == ["10:00:00 pending", "11:00:00 pending", "12:00:00-13:00:00 skipped missed"]

    await world.sql("DELETE FROM service_switch")
    await world.backfill("09:30:00", "13:00:00")
    await world.settle()
    sent = sorted((data["scheduled_at"][11:13], data["sequence"]) for data in await world.data("triggered"))
    assert sent == [("10", 0), ("11", 0), ("12", 1), ("13", 1)]
    assert await world.faults() == []
