import json

import pytest

from scheduler.decisions.scheduling.overlap import MAX_WAITING
from scheduler.operations import job_reports, runs
from scheduler.run_tokens import read_token
from schemas.errors import Conflict
from tests.support.receiver import HANG
from tests.support.waiting import eventually

REPORTED = {"cron": "* * * * *", "target": "hook", "completion": "reported"}
ONCE = {"at": "2027-01-05T09:01:00Z", "target": "hook", "completion": "reported"}


async def report(world, state="succeeded", cause=None, index=0):
    await job_reports.report_outcome(world.resources, (await world.runs())[index]["key"], state, cause, "run-token")


async def heartbeat(world, index=0):
    return await job_reports.heartbeat(world.resources, (await world.runs())[index]["key"])


async def test_a_reported_run_stays_open_until_its_first_report(world, hook):
    await world.put(**ONCE)
    await world.go(60)
    assert await world.story() == ["09:01:00 running"]
    token = hook.requests[0].data["report"]["token"]
    (attempt,) = await world.sql("SELECT token_jti, fire_key FROM attempt")
    assert read_token(world.resources.key_ring, token) == ("acme", attempt["fire_key"], attempt["token_jti"])

    await report(world)
    await report(world)
    with pytest.raises(Conflict, match="different"):
        await report(world, "failed")
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]
    assert [event["type"] for event in world.best_effort] == ["schedule.run.started", "schedule.run.succeeded"]
    assert token not in json.dumps(await world.events())


async def test_a_reported_failure_is_final_and_no_dead_letter(world, hook):
    await world.put(**ONCE)
    await world.go(60)
    await report(world, "failed", "disk full")
    await world.go(600)
    assert [(data["cause"], data["error"]) for data in await world.data("run.failed")] == [("reported", "disk full")]
    assert await world.data("delivery.exhausted") == []
    assert len(hook.requests) == 1


async def test_a_run_that_ends_on_delivery_takes_no_report(world, hook):
    await world.put(**ONCE | {"completion": "delivery"})
    await world.go(60)
    with pytest.raises(Conflict, match="completion=delivery"):
        await report(world)


async def test_silence_makes_a_run_unknown_and_a_late_report_settles_it(world, hook):
    await world.put(work_timeout_s=100, **ONCE)
    await world.go(60)
    await world.go(99)
    await heartbeat(world)
    await world.go(99)
    assert await world.story() == ["09:01:00 running"]
    await world.go(1)
    assert await world.story() == ["09:01:00 unknown outcome_unknown"]
    assert await world.sql("SELECT * FROM work_outcome") == []

    await report(world)
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]
    assert (len(await world.data("run.failed")), len(await world.data("run.succeeded"))) == (1, 1)


@pytest.mark.parametrize(("say", "state"), [(report, "succeeded"), (heartbeat, "running")])
async def test_word_from_the_job_stops_retries_before_the_2xx_is_recorded(world, hook, say, state):
    hook.script = [HANG]
    await world.put(**ONCE)
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging)
    await say(world)
    await world.new_worker()
    await world.go(600)
    assert await world.story() == [f"09:01:00 {state}"]
    assert len(hook.requests) == 1


@pytest.mark.parametrize(("after_s", "successes"), [(59, 0), (61, 1)])
async def test_after_a_hand_over_a_success_is_sent_only_if_its_start_is_a_minute_old(world, hook, after_s, successes):
    await world.put(**ONCE)
    await world.go(60)
    await world.new_worker()
    world.move(after_s)
    await report(world)
    await world.settle()
    assert len(await world.data("run.succeeded")) == successes


async def test_an_event_run_can_be_reported_too_and_carries_no_token(world):
    await world.put(at="2027-01-05T09:01:00Z", completion="reported")
    await world.go(60)
    assert "report" not in (await world.data("triggered"))[0]
    assert await world.story() == ["09:01:00 running"]
    await report(world)
    assert await world.story() == ["09:01:00 succeeded"]


@pytest.mark.parametrize(
    ("policy", "during", "after"),
    [
        ("allow", ["running", "running", "running"], ["succeeded", "running", "running"]),
        ("skip", ["running", "skipped", "skipped"], ["succeeded", "skipped", "skipped"]),
        ("buffer_one", ["running", "pending", "skipped"], ["succeeded", "running", "skipped"]),
        ("buffer_all", ["running", "pending", "pending"], ["succeeded", "running", "pending"]),
        ("replace", ["cancelled", "cancelled", "running"], ["cancelled", "cancelled", "running"]),
    ],
)
async def test_each_overlap_policy(world, hook, policy, during, after):
    await world.put(overlap_policy=policy, **REPORTED)
    for _ in range(3):
        await world.go(60)
    assert [run["state"] for run in await world.runs()] == during
    await report(world)
    await world.settle()
    assert [run["state"] for run in await world.runs()] == after


async def test_a_heartbeat_tells_a_job_that_it_was_replaced(world, hook):
    await world.put(overlap_policy="replace", **REPORTED)
    await world.go(60)
    assert not (await heartbeat(world)).cancelled
    await world.go(60)
    assert (await heartbeat(world))[:3] == ("cancelled", "replaced", True)


async def test_a_dead_run_does_not_hold_the_lock_for_months(world, hook):
    await world.put(overlap_policy="skip", work_timeout_s=90, **REPORTED)
    for seconds in (60, 60, 30, 30):
        await world.go(seconds)
    assert await world.story() == ["09:01:00 unknown outcome_unknown", "09:02:00 skipped overlap", "09:03:00 running"]


async def test_the_lock_is_not_forgotten_in_a_crash(world, hook):
    await world.put(overlap_policy="skip", **REPORTED)
    await world.go(60)
    await world.new_worker()
    await world.go(60)
    first, second = await world.runs()
    assert (second["cause"], second["blocked_by"]) == ("overlap", first["id"])
    assert first["id"] in (await world.explain("09:02:00")).summary


async def test_the_queue_behind_a_hung_run_is_bounded(world, hook):
    await world.put(every="PT1S", target="hook", completion="reported", overlap_policy="buffer_all", late_after_s=2000)
    await world.go(1)
    world.move(MAX_WAITING + 1)
    await world.finish("tick")
    assert (await world.story())[-2:] == ["09:16:41 pending", "09:16:42 skipped backlog_full"]


@pytest.mark.parametrize("policy", ["skip", "replace"])
async def test_a_manual_run_waits_its_turn(world, hook, policy):
    await world.put(overlap_policy=policy, **REPORTED)
    await world.go(60)
    await world.run_now()
    await world.settle()
    assert await world.story() == ["09:01:00 running", "09:01:00 manual pending"]
    await world.do(runs.cancel, (await world.runs())[0]["key"])
    await world.settle()
    assert await world.story() == ["09:01:00 cancelled requested", "09:01:00 manual running"]


async def test_a_turn_whose_release_was_missed_is_found_by_the_sweep(world, hook):
    await world.put(overlap_policy="buffer_one", **REPORTED)
    await world.go(60)
    await world.go(60)
    await world.sql("DELETE FROM open_run WHERE phase = 'working'")
    await world.settle()
    assert len(hook.requests) == 2


async def test_a_late_report_within_a_minute_is_announced_by_the_worker_that_started_the_run(world, hook):
    await world.put(work_timeout_s=2, **ONCE)
    await world.go(60)
    await world.go(3)
    await report(world)
    await world.settle()
    assert len(await world.data("run.succeeded")) == 1
