"""PGQueuer on asyncpg and uvloop: `… DATABASE_URL COUNT` prints each job's lateness.

The jobs are deferred to one instant, and have the same payloads as ours. Each only notes when it began, so nothing is
delivered, and no next instant is computed.
"""

import asyncio
import json
import sys
import time
from datetime import timedelta

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from tests.benchmarks.population import payload

BATCH_SIZE = 500  # Its default of 10 is several times slower.


async def lateness_of_burst(url, count):
    conn = await asyncpg.connect(url)
    queries = Queries(AsyncpgDriver(conn))
    await queries.install()
    manager, lateness = QueueManager(queries), []

    @manager.entrypoint("job")
    async def job(job):
        lateness.append(time.time() - job.execute_after.timestamp())
        if len(lateness) == count:
            manager.shutdown.set()

    # One statement enqueues them all, so that they are due at the same time.
    notice = timedelta(seconds=2 + count / 10_000)
    await queries.enqueue(["job"] * count, [payload() for _ in range(count)], [0] * count, [notice] * count)
    await conn.execute("ANALYZE")
    ahead = await conn.fetchval("SELECT min(execute_after) - clock_timestamp() FROM pgqueuer")
    assert ahead > timedelta(seconds=0.5), "the jobs were stored too late"
    await asyncio.wait_for(manager.run(batch_size=BATCH_SIZE), 60 + count / 100)
    await conn.close()
    return lateness


if __name__ == "__main__":
    print(json.dumps(uvloop.run(lateness_of_burst(sys.argv[1], int(sys.argv[2])))))
