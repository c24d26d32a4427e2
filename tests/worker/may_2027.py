"""The calendar and helpers of the tests of moved runs. 31 May 2027 is a Monday and a holiday."""

from contextlib import asynccontextmanager
from datetime import timedelta

from scheduler.operations import calendars
from tests.support.calendars import save_calendar
from tests.support.world import at, open_world

MAY_31 = {"2027-05-31": "the Spring bank holiday"}
PAYROLL = {"cron": "0 9 LW * *", "calendars": ["uk"], "on_excluded": "previous"}


@asynccontextmanager
async def world_in_may(database_url):
    async with open_world(database_url, "2027-05-20T12:00:00Z") as world:
        await closed(world)
        yield world
        assert await world.faults() == []


async def closed(world, *dates, operation=calendars.save):
    content = {"weekly": [{"days": ["sat", "sun"]}], "dates": [f"2027-{day}" for day in dates], "names": MAY_31}
    return await save_calendar(world, "uk", content, operation=operation)


async def live_until(world, when):
    """Let the worker meet every 09:00 up to then on time."""
    end = at(f"2027-{when}:00Z")
    morning = world.now.replace(hour=9, minute=0, second=0, microsecond=0)
    while morning <= end:
        if morning > world.now:
            await world.go(to=morning)
        morning += timedelta(days=1)
    await world.go(to=end)


async def story(world, name="job"):
    """Each run in a line, such as "05-28 succeeded from 05-31"."""
    return [
        f"{run['scheduled_instant']:%m-%d} {run['cause'] or run['state']}"
        + (f" from {run['moved_from']:%m-%d}" if run["moved_from"] else "")
        for run in await world.runs(name)
    ]


async def summary(world, day, name="job"):
    return (await world.explain(f"2027-{day}T09:00:00Z", name)).summary
