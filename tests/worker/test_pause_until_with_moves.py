"""A pause's end, for a run that a calendar moves. 31 May 2027 is a Monday, and the last weekday of its month."""

import pytest

from scheduler.operations import pauses
from tests.support.calendars import save_calendar
from tests.support.world import at, open_world


@pytest.mark.parametrize("closed_during_the_pause", [False, True])
@pytest.mark.parametrize(
    ("on_excluded", "until", "days"),
    [
        ("previous", "05-28T09:00", ["05-28"]),
        ("previous", "05-29T00:00", []),
        ("next", "05-31T12:00", ["06-01"]),
        ("next", "06-01T12:00", []),
    ],
)
async def test_a_moved_run_happens_if_its_new_time_is_after_the_pause(
    database_url, closed_during_the_pause, on_excluded, until, days
):
    weekends = {"weekly": [{"days": ["sat", "sun"]}]}
    with_holiday = weekends | {"dates": ["2027-05-31"]}
    async with open_world(database_url, "2027-05-26T12:00:00Z") as world:
        await save_calendar(world, "uk", weekends if closed_during_the_pause else with_holiday)
        await world.put(cron="0 9 LW * *", calendars=["uk"], on_excluded=on_excluded)
        await world.do(pauses.pause, "job", None, at(f"2027-{until}:00Z"))
        world.move(60)
        await save_calendar(world, "uk", with_holiday)
        await world.settle()
        for day in ("05-28", "05-31", "06-01", "06-02"):
            await world.go(to=at(f"2027-{day}T09:00:00Z"))
            assert await world.faults() == []
            await world.step("pause_ends")
            await world.settle()
            assert await world.faults() == []

        runs = [(f"{run['scheduled_instant']:%m-%d}", run["state"]) for run in await world.runs()]
        assert runs == [(day, "succeeded") for day in days]
