"""Sends a process's hints after their transactions have committed.

Postgres commits the transactions that notify one at a time, and each keeps its turn while it waits for the disk and
for a synchronous standby. One that only notifies writes nothing, so it waits for neither.
"""

import asyncio
import contextvars
from contextlib import suppress

import psycopg

from scheduler.storage.database import Database
from scheduler.storage.wakeups import Wakeups, notify

_AT_MOST_EVERY_S = 0.02
_CLOSE_WITHIN_S = 1


class Notifier:
    """A lone hint is sent at once. Those that follow it closely are merged, and sent together."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._pending = Wakeups()
        self._sending: asyncio.Task[None] | None = None

    def send_soon(self, wakeups: Wakeups) -> None:
        self._pending.add(wakeups)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_pending(), context=contextvars.Context())

    async def close(self) -> None:
        """Send what is pending. Call it before the database is closed."""
        if self._sending:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sending, _CLOSE_WITHIN_S)

    async def _send_pending(self) -> None:
        while self._pending != Wakeups():
            wakeups, self._pending = self._pending, Wakeups()
            with suppress(psycopg.Error):  # The listeners also poll, and requests report the outage.
                async with self._database.connection() as conn:
                    await notify(conn, wakeups)
            await asyncio.sleep(_AT_MOST_EVERY_S)
