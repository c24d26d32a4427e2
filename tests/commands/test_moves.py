"""Schedules that move runs, put by command. 9 January 2027 is a Saturday."""

from scheduler.operations import calendar_moves
from tests.support.calendars import save_calendar
from tests.support.world import at

MOVING = {"at": "2027-01-09T09:00:00Z", "calendars": ["weekend"], "delete_when_done": True}


async def test_a_timer_moves_through_edits_in_one_batch_and_a_repeated_command_does_not_run_it_again(rig, world):
    await save_calendar(world, "weekend", {"weekly": [{"days": ["sat", "sun"]}]})
    commands = [rig.command("put", **MOVING, on_excluded=roll) for roll in ("next", "previous")]
    await rig.read(*commands)
    assert len(await world.sql("SELECT 1 FROM trigger_placement WHERE replaced_at IS NULL")) == 1
    world.move(to="2027-01-08T09:00:00Z")
    await rig.read()
    await world.settle()
    await rig.read(rig.command("put", **MOVING, on_excluded="previous"))
    await world.go(days=4)
    runs = [(run["scheduled_instant"], run["moved_from"], run["state"]) for run in await world.runs()]
    assert runs == [(at("2027-01-08T09:00:00Z"), at("2027-01-09T09:00:00Z"), "succeeded")]
    assert (await rig.rejected(), await world.faults()) == ([], [])


async def test_a_put_first_lets_its_schedule_follow_an_edit_of_its_calendar(rig, world, monkeypatch):
    await save_calendar(world, "closed", {"dates": ["2027-12-24"]})
    daily = {"cron": "0 10 5 * *", "calendars": ["closed"], "on_excluded": "next"}
    await rig.read(rig.command("put", **daily))
    monkeypatch.setattr(calendar_moves, "BATCH", 0)  # as if many other schedules came first
    await save_calendar(world, "closed", {"dates": ["2027-01-05"]})
    world.move(to="10:00:30")
    await rig.read(rig.command("put", **daily, payload="new"))
    await world.settle()
    await world.go(days=1)
    runs = [(run["scheduled_instant"], run["state"]) for run in await world.runs()]
    assert runs == [(at("2027-01-06T10:00:00Z"), "succeeded")]
    assert (await rig.rejected(), await world.faults()) == ([], [])
