"""A run that has not succeeded by its deadline fails and alerts once, whatever it waits for."""

import pytest

from scheduler.operations import dead_letters, job_reports
from schemas.errors import Conflict, InvalidInput
from tests.support.world import TENANT

NIGHTLY = {"cron": "1 9 * * *", "deadline_s": 600, "labels": {"team": "data"}}
FAILED = "09:01:00 failed deadline_exceeded"
BLOCKS = ["tenant_suspended", "not_entitled", "quota_exceeded"]


async def alerts(world):
    return [
        (data["scheduled_at"][11:19], data["state"], data["cause"], data["dead_letter"])
        for data in await world.data("run.failed")
    ]


async def hold(world, held=True):
    await world.set_tenant(quota_dispatch_per_s=0 if held else None)


async def test_a_waiting_run_fails_at_its_deadline_and_a_redrive_gets_a_deadline_of_its_own(world):
    await world.put(**NIGHTLY)
    await hold(world)
    await world.go(to="09:01:00")
    await world.go(to="09:10:59")
    assert await world.story() == ["09:01:00 pending"]
    await world.go(1)
    await world.new_worker()
    await world.go(hours=1)
    assert await world.story() == [FAILED]
    (alert,) = await world.data("run.failed")
    assert (alert["labels"], alert["dead_letter"], alert["consecutive_failures"]) == ({"team": "data"}, True, 0)
    assert len(await world.data("delivery.exhausted")) == 1
    assert "not delivered within deadline_s (600 s)" in (await world.explain("09:01:00")).summary

    (run,) = await world.runs()
    await world.do(dead_letters.redrive, run["key"])
    await world.go(599)
    assert await world.story() == ["09:01:00 pending"]
    await world.go(1)
    assert len({event["id"] for event in await world.events("schedule.run.failed")}) == 2
    await hold(world, False)
    assert (await world.redrive_all()).runs == 1
    await world.go(hours=1)
    assert await world.story() == ["09:01:00 succeeded"]


async def test_a_run_is_not_started_after_its_deadline(world):
    await world.put(**NIGHTLY | {"deadline_s": 10})
    world.move(to="09:01:30")
    await world.settle(["tick", "dispatch"])
    assert await world.story() == [FAILED] and not await world.data("triggered")


async def test_heartbeats_do_not_put_off_the_deadline_and_a_delivered_run_is_no_dead_letter(world):
    await world.put(**NIGHTLY, completion="reported", work_timeout_s=400)
    await world.go(to="09:01:00")
    (run,) = await world.runs()
    for _ in range(4):
        await world.go(200)
        beat = await job_reports.heartbeat(world.resources, run["key"])
    assert (beat.state, beat.cause) == ("failed", "deadline_exceeded")
    assert await alerts(world) == [("09:01:00", "failed", "deadline_exceeded", False)]
    assert not await world.data("delivery.exhausted") and (await world.redrive_all()).runs == 0
    with pytest.raises(Conflict, match="was delivered"):
        await world.do(dead_letters.redrive, run["key"])
    await job_reports.report_outcome(world.resources, run["key"], "succeeded", None, "operator")
    await world.go(hours=1)
    assert await world.story() == ["09:01:00 succeeded"] and len(await alerts(world)) == 1


async def test_a_late_report_alerts_even_if_no_worker_saw_the_deadline_pass(world):
    await world.put(**NIGHTLY, completion="reported")
    await world.go(to="09:01:00")
    world.move(601)
    await job_reports.report_outcome(world.resources, (await world.runs())[0]["key"], "succeeded", None, "operator")
    assert await world.story() == ["09:01:00 succeeded"]
    assert await alerts(world) == [("09:01:00", "failed", "deadline_exceeded", False)]


@pytest.mark.parametrize(("work_timeout_s", "cause"), [(599, "outcome_unknown"), (601, "deadline_exceeded")])
async def test_a_silent_job_alerts_once_for_whichever_limit_came_first(world, work_timeout_s, cause):
    await world.put(**NIGHTLY, completion="reported", work_timeout_s=work_timeout_s)
    await world.go(to="09:01:00")
    await world.go(hours=1)
    assert [alert[2] for alert in await alerts(world)] == [cause]


async def test_an_attempt_that_gets_through_after_the_deadline_is_no_longer_a_dead_letter(world, receiver):
    await world.add_target(receiver.url)
    await world.put(**NIGHTLY | {"deadline_s": 5}, target="hook")
    await world.go(to="09:01:00", land=False)
    await world.go(5, land=False)
    assert await world.story() == [FAILED]
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]
    assert len(await alerts(world)) == 1 and (await world.redrive_all()).runs == 0


async def test_a_run_in_an_overlap_queue_fails_and_an_overlap_skip_alerts(world):
    await world.put(cron="1-3 9 * * *", deadline_s=600, completion="reported", overlap_policy="buffer_one")
    for _ in range(3):
        await world.go(60)
    await world.go(hours=1)
    assert sorted(await alerts(world)) == [
        ("09:01:00", "failed", "deadline_exceeded", False),
        ("09:02:00", "failed", "deadline_exceeded", True),
        ("09:03:00", "skipped", "overlap", False),
    ]
    assert len(await world.data("run.skipped")) == 1


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("edited", [False, True])
async def test_a_blocked_tenants_instants_fail_at_their_deadlines_and_can_be_redriven(world, block, edited):
    await world.put(**NIGHTLY, disable_after_failures=1, disable_after_s=0)
    await world.block(block)
    await world.go(1)
    await world.go(to="09:10:59")
    if edited:
        await world.put(**NIGHTLY, description="edited")
        await world.settle()
    assert not await world.story()
    assert "unless its deadline passes first, at 2027-01-05T09:11:00Z" in (await world.explain("09:01:00")).summary
    await world.go(1)
    assert await world.story() == [FAILED]
    await world.go(days=1)
    await world.go(to="2027-01-07T09:05:00Z")
    await world.unblock()
    await world.settle()
    assert await world.story() == [FAILED, FAILED, "09:01:00 succeeded"]
    assert await alerts(world) == [("09:01:00", "failed", "deadline_exceeded", True)] * 2
    assert (await world.trigger())["state"] == "live" and not await world.faults()
    assert (await world.redrive_all()).runs == 2


async def test_a_suspended_one_off_becomes_a_dead_letter_and_keeps_its_schedule(world):
    await world.put(at="2027-01-05T09:01:00Z", deadline_s=600, delete_when_done=True)
    await world.block("tenant_suspended")
    await world.go(1)
    await world.go(hours=1)
    await world.unblock()
    await world.go(1)
    assert await world.story() == [FAILED] and (await world.trigger())["state"] == "live"
    await world.redrive_all()
    await world.go(1)
    assert await world.story() == ["09:01:00 succeeded"] and (await world.trigger())["state"] == "deleted"


@pytest.mark.parametrize("deadline_s", [600, None], ids=["keeps the deadline", "removes it"])
async def test_an_edit_between_an_activation_and_its_resume_loses_no_instant(world, deadline_s):
    await world.put(cron="* * * * *", deadline_s=600, missed_policy="all")
    await world.block("tenant_suspended")
    await world.go(1)
    await world.unblock()
    world.move(to="09:01:01")
    await world.step("tick")
    await world.put(cron="*/2 * * * *", deadline_s=deadline_s, missed_policy="all")
    await world.go(to="09:02:01")
    assert await world.story() == ["09:01:00 succeeded", "09:02:00 succeeded"]
    assert await world.faults() == []


async def test_an_outage_alerts_once_for_its_stretch_and_a_catch_up_past_its_deadline_is_a_dead_letter(world):
    await world.put(cron="1 * * * *", deadline_s=600)
    await world.go(to="12:30:00")
    assert await world.story() == ["09:01:00-11:01:00 skipped missed", "12:01:00 failed deadline_exceeded"]
    assert sorted(await alerts(world)) == [
        ("09:01:00", "skipped", "missed", False),
        ("12:01:00", "failed", "deadline_exceeded", True),
    ]
    assert not await world.data("triggered")
    await world.redrive_all()
    await world.backfill("09:00:30", "12:00:00")
    await world.run_now(scheduled_at=world.now.replace(hour=1))
    await world.go(1)
    assert sum("succeeded" in line for line in await world.story()) == 5 and len(await alerts(world)) == 2


async def test_an_outage_under_all_runs_only_the_instants_that_are_within_their_deadline(world):
    await world.put(cron="1 * * * *", deadline_s=600, missed_policy="all")
    await world.go(to="10:05:00")
    assert await world.story() == [FAILED, "10:01:00 succeeded"] and len(await alerts(world)) == 1


async def test_a_catch_up_that_the_owner_asks_for_at_a_resume_runs_and_alerts_nobody(world):
    await world.put(**NIGHTLY)
    await world.pause()
    await world.go(hours=1)
    await world.resume(catch_up=True)
    await world.go(1)
    assert await world.story() == ["09:01:00 succeeded"] and not await alerts(world)


@pytest.mark.parametrize(
    ("deadline_s", "state", "cause"), [(600, "cancelled", "replaced"), (60, "failed", "deadline_exceeded")]
)
async def test_a_stuck_job_alerts_although_its_next_run_replaces_it(world, deadline_s, state, cause):
    await world.put(cron="* * * * *", deadline_s=deadline_s, completion="reported", overlap_policy="replace")
    await world.go(to="09:01:00")
    world.move(60)
    await world.settle(["tick", "dispatch"])
    await world.settle()
    assert await alerts(world) == [("09:01:00", state, cause, False)]


async def test_a_tenant_that_the_platform_deleted_alerts_nobody_until_it_is_back(world):
    await world.put(**NIGHTLY)
    await world.set_status("deleted")
    await world.go(1)
    await world.go(hours=1)
    assert not await world.story() and not await alerts(world)
    await world.unblock()
    await world.go(1)
    assert await world.story() == [FAILED] and len(await alerts(world)) == 1 and not await world.faults()


async def test_a_calendar_and_the_owners_pause_alert_nobody(world):
    await world.add_calendar("closed", {"dates": ["2027-01-05"]})
    await world.put(**NIGHTLY, calendars=["closed"])
    await world.put("paused", **NIGHTLY)
    await hold(world)
    await world.go(to="09:01:00")
    await world.pause("paused")
    await world.go(hours=1)
    assert await world.story() + await world.story("paused") == [
        "09:01:00 skipped calendar",
        "09:01:00 cancelled paused",
    ]
    assert not await alerts(world)


@pytest.mark.parametrize("missed_policy", ["latest", "skip"])
@pytest.mark.parametrize(("closed_days", "alerted"), [(["05", "06", "07"], 0), (["05", "07"], 1)])
async def test_a_missed_stretch_alerts_only_if_a_calendar_leaves_one_of_its_instants(
    world, missed_policy, closed_days, alerted
):
    await world.add_calendar("closed", {"dates": [f"2027-01-{day}" for day in closed_days]})
    await world.put(**NIGHTLY, calendars=["closed"], missed_policy=missed_policy)
    await world.go(to="2027-01-08T09:01:00Z")
    assert await world.story() == ["09:01:00-09:01:00 skipped missed", "09:01:00 succeeded"]
    assert len(await alerts(world)) == alerted


async def test_jobs_that_keep_passing_their_deadline_trip_the_breaker_which_names_the_labels(world):
    await world.put(**NIGHTLY, completion="reported", disable_after_failures=1, disable_after_s=0)
    await world.go(to="09:01:00")
    await world.go(600)
    (disabled,) = await world.data("disabled_auto")
    assert (disabled["cause"], disabled["labels"]) == ("deadline_exceeded", {"team": "data"})


async def test_alerts_stop_filling_an_overflowing_outbox_and_follow_once_it_has_drained(world):
    await world.new_worker(outbox_limit=8)
    await world.put(cron="* * * * *", deadline_s=30, overlap_policy="skip")
    sizes = []
    for _ in range(20):
        await world.go(60)
        sizes.append(len(await world.events("schedule.run.failed")))
    assert sizes[-1] == sizes[-8] > 0 and await world.sql(
        "SELECT true FROM outbox_overflow WHERE tenant_id = %s", TENANT
    )
    await world.sql("DELETE FROM outbox")
    await world.go(1)
    assert {alert[2] for alert in await alerts(world)} >= {"deadline_exceeded", "missed"}
    assert not await world.faults()


async def test_a_deadline_within_the_jitter_is_refused(world):
    with pytest.raises(InvalidInput, match=r"deadline_s.*more than jitter_s"):
        await world.put(**NIGHTLY, jitter_s=600)
