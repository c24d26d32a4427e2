"""The `api` role: it owns the pool behind the routes, and watches whether Postgres takes writes."""

import asyncio
import contextlib

import psycopg
from aiohttp import web

from scheduler.api.app import add_api
from scheduler.api.context import LOCK_WAIT_S, POOL_SIZE
from scheduler.ids import new_id
from scheduler.operations.monitor import Monitor
from scheduler.storage.database import Database, require_writable
from schemas.errors import first_line
from schemas.metrics import LOOP_LAST_SUCCESS

CHECK_EVERY_S = 1
CHECK_WITHIN_S = 6


class ApiRole:
    def __init__(self, monitor: Monitor, app: web.Application) -> None:
        self._monitor, settings = monitor, monitor.settings
        # A name of its own, by which the workers find all its transactions if it freezes.
        database = Database(settings.dsn(), f"api {new_id()}", POOL_SIZE, LOCK_WAIT_S)
        self._resources = monitor.resources(database)
        self._problem: str | None = "starting"
        add_api(app, settings, self._resources)

    async def run(self, stop: asyncio.Event) -> None:
        async with self._resources.database:
            while not stop.is_set():
                await self._check_database()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), CHECK_EVERY_S)

    def problems(self) -> list[str]:
        """A step of the clock is not among them: jobs must still report, and the operator must reach the API."""
        return [problem for problem in (self._problem, self._monitor.key_problem) if problem]

    async def _check_database(self) -> None:
        """Also finds the connections that a restart or a failover has spoilt, usually before a request does."""
        try:
            async with asyncio.timeout(CHECK_WITHIN_S), self._resources.database.connection() as conn:
                await require_writable(conn)
        except (psycopg.Error, TimeoutError) as error:
            self._problem = f"Postgres does not answer or takes no writes: {first_line(error)}"
        else:
            self._problem = None
            LOOP_LAST_SUCCESS.labels("api").set_to_current_time()
