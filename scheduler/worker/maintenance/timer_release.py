"""Bounding how long timers wait for the reader of commands. See `scheduler.storage.timer_holds`."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from scheduler.metrics import TIMER_HOLD
from scheduler.storage import timer_holds
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

log = logging.getLogger(__name__)

_GAP = timedelta(minutes=1)


class TimerRelease(Loop):
    """Counts only the time for which it has been running, so that after downtime the reader has as long as ever."""

    name = "timer_release"

    def __init__(self, context: WorkerContext, on_progress: Callable[[], None]) -> None:
        """`on_progress` is called when held timers may have become free."""
        super().__init__()
        self._context = context
        self._running: tuple[datetime, datetime] | None = None  # from when to when
        self._on_progress = on_progress
        self._held_since: datetime | None = None  # at the last pass, if timers were held then
        self._stuck = False

    async def run_once(self) -> float:
        resources = self._context.resources
        async with resources.database.connection() as conn:
            now = await resources.clock.now(conn)
            since = self._running[0] if self._running and abs(now - self._running[1]) <= _GAP else now
            self._running = since, now
            held_since = await timer_holds.held_since(conn)
            held_for = now - held_since if held_since else timedelta()
            if self._held_since not in (None, held_since):
                self._on_progress()
            self._held_since = held_since if held_for > timer_holds.GRACE else None
            TIMER_HOLD.set(held_for.total_seconds() if self._held_since else 0)
            waited = min(held_for, now - since)
            if waited >= timer_holds.READER_AWAITED:
                if await timer_holds.release_silent(conn, now - timer_holds.READER_AWAITED):
                    log.warning("no process reads the topic of commands, so timers no longer wait for it")
                stuck = waited >= timer_holds.PROGRESS_AWAITED and bool(
                    await timer_holds.release_stuck(conn, now - timer_holds.PROGRESS_AWAITED)
                )
                if stuck and not self._stuck:
                    log.warning("the reader of commands does not advance, so timers run although commands are unread")
                self._stuck = stuck
        return 1 if held_since else 5
