"""`verify` judges runs and calendar skips by the revision that was in force. 22 May 2027 is a Saturday."""

import pytest

from tests.support.calendars import save_calendar
from tests.support.world import at, open_world

WEEKENDS = {"weekly": [{"days": ["sat", "sun"]}]}
AS_RUN = "state = 'succeeded', non_dispatch_cause = NULL"
AS_SKIPPED = "state = 'skipped', non_dispatch_cause = 'calendar'"


@pytest.fixture
async def world(database_url):
    async with open_world(database_url, "2027-05-20T12:00:00Z") as world:
        await save_calendar(world, "uk", WEEKENDS)
        yield world


async def live_through(world, *days):
    for day in days:
        await world.go(to=at(f"2027-05-{day}T09:00:00Z"))


async def rewrite(world, day, columns):
    await world.sql(f"UPDATE fire SET {columns} WHERE scheduled_instant = %s", at(f"2027-05-{day}T09:00:00Z"))


async def faults(world):
    return [(each.kind, each.first.day, each.detail) for each in await world.faults()]


@pytest.mark.parametrize(("fields", "ran"), [({}, 21), ({"offset_days": 1}, 24)])
async def test_a_run_on_an_excluded_day_and_a_skip_on_a_working_day_are_found(world, fields, ran):
    await world.put(cron="0 9 * * *", calendars=["uk"], **fields)
    await live_through(world, 21, 22, 23, 24)
    await save_calendar(world, "uk", {"dates": [f"2027-05-{ran}"]})
    assert await faults(world) == []

    await rewrite(world, 22, AS_RUN)
    await rewrite(world, ran, AS_SKIPPED)
    assert set(await faults(world)) == {
        ("wrong_calendar", 22, "it ran, although the calendar uk excluded it"),
        ("wrong_calendar", ran, "it was skipped, although no calendar excluded it"),
    }


async def test_a_backfilled_run_is_judged_too(world):
    await world.put(cron="0 9 * * *", calendars=["uk"])
    await world.pause()
    await live_through(world, 23)
    await world.backfill(at("2027-05-18T00:00:00Z"), world.now)
    await world.go(60)
    assert await faults(world) == []
    await world.sql("UPDATE calendar SET content = jsonb_set(content, '{dates}', '[\"2027-05-21\"]')")
    assert await faults(world) == [("wrong_calendar", 21, "it ran, although the calendar uk excluded it")]


@pytest.mark.parametrize("edit", [{}, {"dates": ["2027-05-21", "2027-05-22"]}])
async def test_an_instant_that_was_decided_while_an_edit_was_uncommitted_is_no_fault(world, edit):
    await world.put(cron="0 9 * * *", calendars=["uk"])
    await live_through(world, 21, *([] if edit else [22]))
    world.move(-2)
    await save_calendar(world, "uk", edit)
    world.move(60)
    assert await faults(world) == []


async def test_instants_before_the_first_known_revision_are_not_judged(world):
    """An earlier release kept no revisions."""
    await world.put(cron="0 9 * * *", calendars=["uk"])
    await live_through(world, 21, 22)
    world.move(hours=1)
    await save_calendar(world, "uk", {"dates": ["2027-05-21", "2027-05-23"]})
    await world.sql("DELETE FROM calendar_revision")
    await live_through(world, 23)
    assert await faults(world) == []
    await rewrite(world, 23, AS_RUN)
    assert [day for _, day, _ in await faults(world)] == [23]
