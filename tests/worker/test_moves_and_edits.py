"""Moved runs through edits of their calendars and schedules."""

import pytest

from scheduler.operations import calendar_moves, calendars, lifecycle
from scheduler.storage import calendars as stored_calendars
from schemas.errors import Conflict, InvalidInput
from schemas.vocabulary import SYSTEM_ACTOR
from tests.support.calendars import save_calendar
from tests.support.world import TENANT, at
from tests.worker.may_2027 import PAYROLL, closed, live_until, story, summary, world_in_may


@pytest.fixture
async def world(database_url):
    async with world_in_may(database_url) as world:
        yield world


async def test_a_new_holiday_that_would_move_a_run_into_the_past_leaves_it_at_its_time(world):
    await world.put(**PAYROLL, missed_policy="skip")
    await live_until(world, "05-28T12:00")
    ((_, change),) = (await closed(world, "05-31", operation=calendars.dry_run)).runs
    assert (change.before, change.after, change.kept) == (at("2027-05-31T09:00:00Z"),) * 2 + (True,)
    await closed(world, "05-31")
    await world.put(**PAYROLL, payload="edited")
    await live_until(world, "06-01T12:00")
    assert await story(world) == ["05-31 succeeded"]
    assert "an edit would have moved it into the past" in await summary(world, "05-31")


@pytest.mark.parametrize(
    "edit", [None, {"payload": 2}, {"on_excluded": "skip"}, {"on_excluded": "next"}, {"offset_days": 2}]
)
async def test_no_edit_repeats_a_run_that_went_early(world, edit):
    await closed(world, "05-31")
    await world.put(**PAYROLL)
    await live_until(world, "05-28T12:00")
    if edit:
        await world.put(**PAYROLL | edit)
    for dates in [(), ("05-31",), ()]:
        await closed(world, *dates)
        await world.go(60)
    await live_until(world, "06-04T12:00")
    assert await story(world) == ["05-28 succeeded from 05-31"]


@pytest.mark.parametrize(
    ("edit", "day"),
    [
        (None, "06-01"),
        ({"payload": 2}, "06-01"),
        ({"on_excluded": "skip"}, "06-01"),
        ({"on_excluded": "previous"}, "06-01"),
        ({"offset_days": 2}, "06-02"),
    ],
)
async def test_no_edit_loses_a_run_whose_original_has_passed(world, edit, day):
    await closed(world, "05-31")
    await world.put(**(terms := PAYROLL | {"on_excluded": "next"}))
    await live_until(world, "05-31T12:00")
    if edit:
        await world.put(**terms | edit)
    await closed(world)
    await live_until(world, "06-04T12:00")
    assert await story(world) == [f"{day} succeeded from 05-31"]
    assert (await world.runs())[0]["version"] == (2 if edit else 1)


async def test_another_worker_finishes_the_batches_of_an_edit(world, monkeypatch):
    monkeypatch.setattr(calendar_moves, "BATCH", 2)
    await world.put_many(7, recurrence={"cron": "0 9 LW * *"}, calendars=["uk"], on_excluded="previous")

    async def moved():
        return len(await world.sql("SELECT 1 FROM due_index_row WHERE next_instant = '2027-05-28T09:00Z'"))

    await closed(world, "05-31")
    assert await moved() == 2
    await world.step("calendar_moves")
    assert await moved() == 4
    await world.new_worker()
    await world.finish("calendar_moves")
    assert await moved() == 7


async def test_the_tick_moves_a_schedule_that_it_meets_before_its_batch(world, monkeypatch):
    monkeypatch.setattr(calendar_moves, "BATCH", 0)
    await world.put(**PAYROLL | {"on_excluded": "next"})
    await closed(world, "05-31")
    await closed(world, "05-31", "06-01")
    await live_until(world, "06-03T12:00")
    assert await story(world) == ["06-02 succeeded from 05-31"]


async def test_a_run_whose_new_time_passes_while_it_waits_for_its_batch_is_not_missed(world, monkeypatch):
    await world.put(**PAYROLL, missed_policy="skip")
    await world.go(to="2027-05-28T08:59:00Z")
    with monkeypatch.context() as patch:
        patch.setattr(calendar_moves, "BATCH", 0)
        await closed(world, "05-31")
    world.move(minutes=5)
    await world.finish("calendar_moves")
    await world.settle()
    assert await story(world) == ["05-28 succeeded from 05-31"]


@pytest.mark.parametrize("edits", [1, 10])
async def test_a_late_catch_up_and_a_backfill_use_the_revision_that_was_then_in_force(world, edits):
    await closed(world, "05-25")
    terms = {"cron": "0 9 25,26 5 *", "calendars": ["uk"], "missed_policy": "all", "catchup_horizon_s": 10**6}
    for name, changes in {"job": {}, "moving": {"on_excluded": "previous"}}.items():
        await world.put(name, **terms | changes)
        await world.put(f"paused-{name}", **terms | changes)
        await world.pause(f"paused-{name}")
    world.move(to="2027-05-27T12:00:00Z")
    for number in range(edits):
        await closed(world, "05-26", f"07-{number + 1:02}")
    for name in ("paused-job", "paused-moving"):
        await world.backfill("2027-05-21T00:00:00Z", "2027-05-27T00:00:00Z", name)
    await world.settle()
    assert await story(world) == ["05-25 calendar", "05-26 succeeded"]
    assert await story(world, "paused-job") == ["05-26 succeeded"]
    for name in ("moving", "paused-moving"):
        assert await story(world, name) == ["05-24 succeeded from 05-25", "05-26 succeeded"]


async def test_a_calendar_that_is_deleted_and_made_again_keeps_its_history(world):
    await closed(world, "05-31")
    await world.put(**PAYROLL)
    await world.put("skipping", cron="0 9 LW * *", calendars=["uk"])
    await live_until(world, "06-01T12:00")
    for name in ("job", "skipping"):
        await world.put(name, cron="0 9 LW * *")
    async with world.change() as tx:
        await calendars.delete(tx, await stored_calendars.find(tx.conn, TENANT, "uk"))
    await save_calendar(world, "uk", {"dates": ["2027-05-28"]})
    for name in ("job", "skipping"):
        assert "31 May is the Spring bank holiday in `uk`" in await summary(world, "05-31", name)


async def test_a_calendar_that_leaves_no_day_is_refused_by_name_in_a_schedule_and_in_an_edit(world):
    nights = {"weekly": [{"days": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "from": "22:00", "to": "06:00"}]}
    await save_calendar(world, "nights", nights)
    await world.put(**PAYROLL | {"calendars": ["uk", "nights"]})
    with pytest.raises(InvalidInput, match="calendar nights leaves no day to move to"):
        await world.put("hourly", cron="0 * * * *", calendars=["nights"], on_excluded="next")
    for content in (
        {"weekly": [{"days": nights["weekly"][0]["days"]}]},
        {"ranges": [{"from": "2029-01-01", "to": "2040-01-01"}]},
    ):
        with pytest.raises(InvalidInput, match=r"calendar uk leaves no day to move to .* \(schedule job\)"):
            await save_calendar(world, "uk", content)


async def test_old_revisions_leave_with_history_and_make_room_for_edits(world, monkeypatch):
    await world.put(**PAYROLL)
    await closed(world, "05-31")
    monkeypatch.setattr(calendars, "MAX_HISTORY_BYTES", 1)
    with pytest.raises(Conflict, match="earlier revisions"):
        await closed(world)
    for _ in range(4):
        await world.go(days=25)
        await world.finish("retention")
    assert len(await world.sql("SELECT 1 FROM trigger_placement")) == 1
    await closed(world)


async def test_a_run_that_was_overdue_at_the_system_s_pause_is_not_lost_by_the_batch(world, monkeypatch):
    await world.put(cron="0 9 21 * *", calendars=["uk"], on_excluded="next")
    with monkeypatch.context() as patch:
        patch.setattr(calendar_moves, "BATCH", 0)
        await closed(world, "12-24")
    world.move(to=at("2027-05-21T09:00:05Z"))
    async with world.change() as tx:
        await lifecycle.pause_all(tx, [await lifecycle.lock_named(tx, "job")], SYSTEM_ACTOR, "breaker")
    await world.finish("calendar_moves")
    await world.go(1)
    assert await story(world) == ["05-21 succeeded"]


@pytest.mark.parametrize(
    ("on_excluded", "before", "during", "expected"),
    [
        ("previous", (), ("05-31",), "05-28 succeeded from 05-31"),
        ("previous", ("05-31",), (), "05-31 succeeded"),
        ("next", (), ("05-31",), "06-01 succeeded from 05-31"),
    ],
)
async def test_a_pause_that_is_caught_up_runs_once_what_an_edit_moved_during_it(
    world, on_excluded, before, during, expected
):
    await closed(world, *before)
    await world.put(**PAYROLL | {"on_excluded": on_excluded}, missed_policy="all", catchup_horizon_s=30 * 86_400)
    await world.pause()
    await world.go(days=2)
    await closed(world, *during)
    await world.go(to=at("2027-06-02T12:00:00Z"))
    await closed(world, *before)
    await world.resume(catch_up=True)
    await world.go(60)
    await world.backfill(at("2027-05-20T12:00:00Z"), world.now)
    await live_until(world, "06-04T12:00")
    assert await story(world) == [expected]
