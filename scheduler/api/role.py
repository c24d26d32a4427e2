"""The `api` role: it owns the pool behind the routes, and checks that Postgres accepts writes."""

import asyncio

from aiohttp import web

from scheduler.api.app import add_api
from scheduler.api.context import LOCK_WAIT_S, POOL_SIZE
from scheduler.ids import new_id
from scheduler.operations.monitor import Monitor
from scheduler.storage.database import Database, require_writable
from schemas.loop import Loop


class ApiRole:
    def __init__(self, monitor: Monitor, app: web.Application) -> None:
        self._monitor, settings = monitor, monitor.settings
        # The connections have a unique name, by which the workers find all its transactions if it freezes.
        # A pool grows by one connection at a time, and in a sudden rush all tenants would wait for that.
        self._database = Database(settings.dsn(), f"api {new_id()}", POOL_SIZE, LOCK_WAIT_S, min_size=POOL_SIZE // 2)
        self._check = _DatabaseCheck(self._database)
        add_api(app, settings, monitor.resources(self._database), has_other_roles=len(monitor.roles) > 1)

    async def run(self, stop: asyncio.Event) -> None:
        async with self._database, self._check.in_background():
            await stop.wait()

    def problems(self) -> list[str]:
        """Return why the API is not ready. A clock step is no reason: jobs and the operator must still reach it."""
        return [problem for problem in (self._check.problem, self._monitor.key_problem) if problem]


class _DatabaseCheck(Loop):
    """Tries a write each second. This also finds the connections that a failover broke, usually before a request."""

    name = "api"
    pass_within_s = 6
    backoff_s = (1, 1)

    def __init__(self, database: Database) -> None:
        super().__init__()
        self.problem = "starting"
        self._database = database

    async def run_once(self) -> float:
        async with self._database.connection() as conn:
            await require_writable(conn)
        return 1

    def on_failure(self, error: Exception) -> None:
        super().on_failure(error)
        self.problem = f"Postgres does not answer or takes no writes: {self.problem}"
