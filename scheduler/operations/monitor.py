"""Keeping one process in step with its installation: the recorded settings, the keys and the database's clock."""

import logging
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import timedelta

import psycopg

from scheduler.decisions.installation import clock_steps
from scheduler.decisions.installation.shared_settings import KEYS
from scheduler.key_ring import KeyRing
from scheduler.metrics import CLOCK_STEP
from scheduler.operations import clock, installation
from scheduler.operations.transactions import Resources
from scheduler.settings import Settings
from scheduler.storage import installation as stored
from scheduler.storage.connection import unreachable
from scheduler.storage.database import Connection, Database
from schemas.errors import Misconfigured, Unavailable
from schemas.loop import Loop

log = logging.getLogger(__name__)

_ANNOUNCE_EVERY_S = 4


class Monitor(Loop):
    """Checks the installation each second, on connections of its own so that it never waits behind the roles' work."""

    name = "monitor"
    pass_within_s = 30
    backoff_s = (1, 1)

    def __init__(self, process_id: str, roles: Collection[str], settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.roles = roles
        self.key_problem: str | None = None
        self._process = installation.described(process_id, roles, settings)
        self._database = Database(settings.dsn(), stored.application_of(process_id), size=2)
        self._clock = clock.GuardedClock()
        self._resources: list[Resources] = []
        self._history = timedelta(days=settings.history_days)
        self._announced_at = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Join the installation and complete `settings` from it, or raise if this process may not run."""
        async with self._database:
            try:
                await self._join()
            except psycopg.OperationalError as error:
                raise unreachable(error) from None
            async with self.in_background():
                yield

    def resources(self, database: Database) -> Resources:
        """Return a role's resources, which this monitor keeps current."""
        resources = Resources(database, KeyRing(self.settings.key_ring()), self._history, self._clock, self.obstacle)
        self._resources.append(resources)
        return resources

    def obstacle(self) -> Unavailable | None:
        """Return why this process may neither decide nor change anything now."""
        if step_s := self._clock.step_s:
            return Unavailable(clock_steps.alarm(step_s), cause="clock_step")
        return Unavailable(self.key_problem) if self.key_problem else None

    def warnings(self) -> list[str]:
        """Return what `/readyz` shows even if the process's roles are ready."""
        return [clock_steps.alarm(step_s)] if (step_s := self._clock.step_s) else []

    async def _join(self) -> None:
        async with self._database.connection() as conn:
            await self._clock.check(conn)
            self.settings = installation.completed(self.settings, await stored.settings(conn))
            self._process = installation.described(self._process.process_id, self._process.roles, self.settings)
            await installation.join(conn, self._process, await self._clock.now(conn))
            await self._check(conn)

    async def run_once(self) -> float:
        async with self._database.connection() as conn:
            await self._check(conn)
        return 1

    async def _check(self, conn: Connection) -> None:
        await self._clock.check(conn)
        CLOCK_STEP.set(self._clock.step_s)
        if key_ids := self._process.settings.get(KEYS):
            recorded, now = await stored.settings(conn), await self._clock.now(conn)
            self._history = installation.history_kept(recorded, now, timedelta(days=self.settings.history_days))
            for resources in self._resources:
                resources.history = self._history
            # The keys can have changed while this process was frozen or cut off, and so counted as dead.
            in_use = {*recorded.get(KEYS, ())}
            if self.key_problem or key_ids[0] not in in_use or not in_use <= {*key_ids}:
                await self._join_again(conn)
        if not self.key_problem and time.monotonic() - self._announced_at >= _ANNOUNCE_EVERY_S:
            await stored.announce(conn, self._process)
            self._announced_at = time.monotonic()

    async def _join_again(self, conn: Connection) -> None:
        keys_only = self._process._replace(settings={KEYS: self._process.settings[KEYS]})
        await stored.announce(conn, self._process._replace(refusal=self.key_problem))  # with all its settings
        try:
            await installation.join(conn, keys_only, await self._clock.now(conn))
        except Misconfigured as refusal:
            if not self.key_problem:
                log.error(f"this process has stopped working: {refusal}")
            self.key_problem = str(refusal)
        else:
            self.key_problem = None
