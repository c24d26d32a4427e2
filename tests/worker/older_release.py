"""Steps a worker in a process of its own, so that it can be given another release of tzdata."""

import asyncio
import json
import sys

from scheduler.recurrence import TZDATA_VERSION
from tests.support.world import open_world


async def main(database_url, start, schedules, times):
    async with open_world(database_url, start) as world:
        for name, fields in json.loads(schedules).items():
            await world.put(name, **fields)
        for time in json.loads(times):
            world.move(to=time)
            await world.finish("retime")
            await world.settle()
    print(TZDATA_VERSION)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
