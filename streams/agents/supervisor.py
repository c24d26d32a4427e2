"""Keeping one group's App running.

Faust fails in silence: a crash only sets a flag, and `start` and `stop` can wait for ever. So the App is checked
twice a second, and one that has failed, hung, stalled or got ahead of the database is stopped and replaced.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from schemas.errors import Unavailable
from schemas.loop import Loop
from streams.agents.app import ProjectionApp
from streams.freshness_reporter import FreshnessReporter
from streams.health import Health
from streams.offsets import Topic
from streams.projector import DatabaseBehind

log = logging.getLogger(__name__)

CHECK_INTERVAL_S = 0.5
RESTART_PAUSE_S = 1
JOIN_TIMEOUT_S = 40
STALL_TIMEOUT_S = 30
STOP_TIMEOUT_S = 3.5


class Supervisor(Loop):
    pass_within_s = None
    backoff_s = (RESTART_PAUSE_S, RESTART_PAUSE_S)
    exact_sleep = True

    def __init__(
        self, group: str, build: Callable[[Topic], ProjectionApp], reporter: FreshnessReporter, health: Health
    ) -> None:
        super().__init__()
        self.name = group
        self._build = build
        self._reporter = reporter
        self._health = health

    async def run_once(self) -> float:
        """Run one App for as long as it works."""
        self._health.waiting(self.name, "not consuming yet")
        if (topic := self._reporter.topic) is None:
            return CHECK_INTERVAL_S
        await self._run_app(topic)
        return RESTART_PAUSE_S

    def on_success(self) -> None:
        """Do nothing: a pass ends when its App has stopped, which is no sign of health."""

    def on_failure(self, error: Exception) -> None:
        self._health.failed(self.name, error)

    async def _run_app(self, topic: Topic) -> None:
        app = self._build(topic)
        starting = asyncio.create_task(app.start())
        try:
            await self._watch(app, starting, topic)
            self._health.waiting(self.name, "not consuming")
        except Exception as error:
            self._health.failed(self.name, error)
        finally:
            await self._stop(app, starting)

    async def _watch(self, app: ProjectionApp, starting: asyncio.Task[None], topic: Topic) -> None:
        """Raise if the App fails, and return if the topic changes or a server goes away."""
        settled_at = unsettled_at = time.monotonic()
        while self._reporter.topic == topic:
            now = time.monotonic()
            if failure := _failure(app, starting):
                raise failure
            if starting.done() and not app.rebalancing:
                settled_at = now
                if self._database_fell_behind(app, unsettled_at):
                    raise DatabaseBehind("the database has lost events that were applied; reading them again")
                if min(self._reporter.stalled_s[self.name], now - unsettled_at) > STALL_TIMEOUT_S:
                    raise Unavailable(f"records have waited for {STALL_TIMEOUT_S} s and none was applied")
                self._health.working(self.name)
            else:
                unsettled_at = now
                if now - settled_at > JOIN_TIMEOUT_S:
                    raise Unavailable(
                        f"could not join the group within {JOIN_TIMEOUT_S} s; this principal needs Read on it"
                    )
            await asyncio.sleep(CHECK_INTERVAL_S)

    def _database_fell_behind(self, app: ProjectionApp, since: float) -> bool:
        """Return whether the database lost commits in this App's partitions. Other owners may still be resuming."""
        found_at = self._reporter.database_behind_at
        return any(found_at.get((self.name, tp.partition), since) > since for tp in app.consumer.assignment())

    async def _stop(self, app: ProjectionApp, starting: asyncio.Task[None]) -> None:
        starting.cancel()
        stopping = asyncio.gather(starting, app.stop(), return_exceptions=True)
        await asyncio.wait([stopping], timeout=STOP_TIMEOUT_S)
        if not stopping.done():
            log.warning("%s: the consumer is slow to stop", self.name)


def _failure(app: ProjectionApp, starting: asyncio.Task[None]) -> Exception | None:
    reason = app.crash_reason or app.failure
    if reason is None and starting.done() and not starting.cancelled():
        reason = starting.exception()
    if isinstance(reason, Exception):
        return reason
    if app.crashed or app.should_stop or starting.cancelled():
        return Unavailable("the consumer stopped by itself")
    return None
