"""A one-off always ends in a run that can be seen, and never runs twice."""

import pytest

from scheduler.operations import dead_letters, runs, schedules
from schemas.api.definition import NamedDefinition
from schemas.errors import Conflict

AT = "2027-01-05T09:01:00Z"


async def state(world):
    return (await world.trigger())["state"]


async def apply(world, *items, **options):
    return await world.do(schedules.apply, [NamedDefinition.model_validate(item) for item in items], None, **options)


@pytest.mark.parametrize("worker_runs_meanwhile", [True, False])
async def test_one_that_fell_in_its_owners_pause_has_a_cancelled_run_that_can_be_redriven(world, worker_runs_meanwhile):
    await world.put(at=AT, delete_when_done=True)
    await world.pause()
    world.move(3600)
    if worker_runs_meanwhile:
        await world.settle()
    await world.resume()
    await world.settle()
    assert await world.story() == ["09:01:00 cancelled paused"]
    assert await state(world) == "live"
    assert await world.faults() == []

    await world.do(dead_letters.redrive, (await world.runs())[0]["key"])
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]
    assert await state(world) == "deleted"


async def test_one_that_is_set_during_a_pause_has_a_cancelled_run_too(world):
    await world.put(cron="0 0 1 1 *")
    await world.pause()
    world.move(1)
    await world.put(at=AT)
    await world.go(60)
    assert await world.story() == ["09:01:00 cancelled paused"]
    assert await world.faults() == []


async def test_a_pause_that_ends_before_it_changes_nothing(world):
    await world.put(at=AT)
    await world.pause()
    await world.go(10)
    await world.resume()
    await world.go(50)
    assert await world.story() == ["09:01:00 succeeded"]


@pytest.mark.parametrize("worker_runs_meanwhile", [True, False])
async def test_a_resume_with_catch_up_runs_it_once(world, worker_runs_meanwhile):
    await world.put(at=AT)
    await world.pause()
    world.move(3600)
    if worker_runs_meanwhile:
        await world.settle()
    await world.resume(catch_up=True)
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]
    assert await world.faults() == []


async def test_one_beyond_its_horizon_is_a_dead_letter_and_its_schedule_stays(world):
    await world.put(at=AT, payload="owed", delete_when_done=True)
    await world.go(days=31)
    assert await world.story() == ["09:01:00 failed missed"]
    assert await state(world) == "live"
    (failed,), (dead,) = await world.data("run.failed"), await world.data("delivery.exhausted")
    assert failed["dead_letter"]
    assert dead["error"] == "it was missed by 30 days, which is beyond catchup_horizon_s (30 days)"
    assert await world.faults() == []

    assert await world.redrive_all() == (1, False, [])
    await world.settle()
    assert [data["payload"] for data in await world.data("triggered")] == ["owed"]
    assert await state(world) == "deleted"


async def test_one_that_its_policy_skipped_keeps_its_schedule_until_it_is_run(world):
    await world.put(at=AT, missed_policy="skip", delete_when_done=True)
    await world.go(3600)
    await world.put(at=AT, missed_policy="skip", delete_when_done=True, description="an edit does not delete it either")
    await world.go(1)
    assert await world.story() == ["09:01:00-09:01:00 skipped missed"]
    assert await state(world) == "live"

    await world.backfill(AT, AT)
    await world.settle()
    assert (await world.story())[-1] == "09:01:00 backfill succeeded"
    assert await state(world) == "deleted"


@pytest.mark.parametrize("act", ["dismiss", "run by hand"])
async def test_its_schedule_goes_once_the_owner_has_dealt_with_the_dead_letter(world, hook, act):
    hook.script = [400]
    await world.put(at=AT, target="hook", delete_when_done=True)
    await world.go(60)
    assert await state(world) == "live"
    key = (await world.runs())[0]["key"]
    await (world.do(dead_letters.dismiss, key, None) if act == "dismiss" else world.do(runs.run_now, "job", None))
    await world.settle()
    assert await state(world) == "deleted"


@pytest.mark.parametrize("later_s", [5, 7200])
@pytest.mark.parametrize("between", ["deleted itself", "deleted", "edited"])
async def test_saving_a_spent_one_again_runs_nothing(world, between, later_s):
    fields = {"at": AT, "delete_when_done": between == "deleted itself"}
    await world.put(**fields)
    await world.go(60)
    if between == "deleted":
        await world.delete()
    elif between == "edited":
        await world.put(at="2028-01-01T00:00:00Z")
    world.move(later_s)
    saved = await world.put(**fields)
    await world.settle()
    assert "has run under this name already" in saved.warnings[0]
    assert len(await world.data("triggered")) == 1
    assert await world.faults() == []


async def test_one_that_was_deleted_before_its_time_runs_when_it_is_saved_again_just_after(world):
    await world.put(at=AT)
    await world.delete()
    world.move(70)
    await world.put(at=AT)
    await world.settle()
    assert len(await world.data("triggered")) == 1


async def test_apply_reports_what_is_past_and_runs_none_of_it(world):
    old = {"at": "2026-12-01T00:00:00Z"}
    items = [
        {"name": "old", "recurrence": old},
        {"name": "gone", "recurrence": old, "delete_when_done": True},
        {"name": "ended", "recurrence": {"cron": "* * * * *"}, "ends_at": "2026-12-01T00:00:00Z"},
        {"name": "spent", "recurrence": {"at": "2027-01-05T09:00:01Z"}, "delete_when_done": True},
        {"name": "coming", "recurrence": {"at": AT}},
    ]
    await apply(world, items[3])
    await world.go(2)

    applied = await apply(world, *items)
    assert (applied.created, applied.past) == (["old", "ended", "coming"], ["old", "gone", "ended", "spent"])
    assert (await apply(world, *items)).created == []
    await world.go(60)
    assert [data["schedule_name"] for data in await world.data("triggered")] == ["spent", "coming"]
    assert await world.faults() == []


async def test_apply_creates_a_paused_schedule_that_never_runs(world):
    just_passed = {"name": "once", "recurrence": {"at": "2027-01-05T08:59:59Z"}, "paused": True}
    beat = {"name": "job", "recurrence": {"every": "PT1S"}, "paused": True}
    assert (await apply(world, just_passed, beat, dry_run=True)).paused == ["once", "job"]
    assert await world.events() == []
    assert (await apply(world, just_passed, beat)).paused == ["once", "job"]
    await world.go(5)
    assert (await world.story("once"), await world.story()) == (["08:59:59 cancelled paused"], [])

    assert (await apply(world, beat)).paused == []
    assert (await apply(world, beat | {"paused": None})).resumed == []
    applied = await apply(world, beat | {"paused": False, "payload": 1})
    assert (applied.updated, applied.resumed) == (["job"], ["job"])
    await world.go(1)
    assert await world.story() == ["09:00:06 succeeded"]
    assert await world.faults() == []


async def test_apply_does_not_undo_the_breakers_pause(world, hook):
    hook.status = 400
    item = {"name": "job", "recurrence": {"cron": "* * * * *"}, "target": "hook", "paused": False}
    item |= {"disable_after_failures": 1, "disable_after_s": 0}
    await apply(world, item)
    await world.go(60)
    assert (await apply(world, item)).resumed == []
    assert await state(world) == "paused"


async def test_one_that_waited_longer_than_history_is_kept_stays_a_dead_letter_for_two_weeks(world):
    for name in ("job", "forgotten"):
        await world.put(name, at=AT)
    await world.block("tenant_suspended")
    await world.go(1)
    await world.go(days=100)
    await world.unblock()
    await world.go(1)
    world.move(days=13)
    await world.finish("retention")
    assert await world.redrive_all(schedule="job") == (1, False, [])
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]

    world.move(days=2)
    with pytest.raises(Conflict, match="beyond the retention"):
        await world.do(dead_letters.redrive, (await world.runs("forgotten"))[0]["key"])
    await world.finish("retention")
    assert await world.runs("forgotten") == []
