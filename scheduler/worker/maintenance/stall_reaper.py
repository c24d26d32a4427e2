"""Ending the transactions of a frozen process, so that its locks are freed."""

import time

from scheduler.metrics import DISPATCH_HELD
from scheduler.storage import service_switches, stalled_sessions
from scheduler.storage.database import Connection
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

_STALLED_S = 10  # under the sessions' own time-out, which would take the evidence away
_REPLY_S = 2  # enough for a process that has begun no statement for `_STALLED_S`


class StallReaper(Loop):
    """Ends the transactions of stalled processes. It also keeps the metric of the operator's hold current.

    It has no `idle_ratio`: on a busy worker a pass takes long, and takeovers would wait for a multiple of that.
    """

    name = "watch"

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._no_stall_before = 0.0

    async def run_once(self) -> float:
        async with self._context.resources.database.connection() as conn:
            DISPATCH_HELD.set(await service_switches.held_by_operator(conn))
            if time.monotonic() >= self._no_stall_before:
                await self._end_stalls(conn)
        return 1

    async def _end_stalls(self, conn: Connection) -> None:
        asked_at = time.monotonic()
        longest_s = await stalled_sessions.longest_silence_s(conn)
        if longest_s >= _STALLED_S:
            await stalled_sessions.end(conn, _STALLED_S, _REPLY_S)
        self._no_stall_before = asked_at + _STALLED_S - longest_s
