"""The database's clock, checked against this process's own by the rules of `decisions.installation.clock_steps`."""

import logging
import time
from datetime import datetime, timedelta

from scheduler.decisions.installation import clock_steps
from scheduler.decisions.installation.clock_steps import ClockState, Reading
from scheduler.storage import audit, clock_state
from scheduler.storage.database import Connection, DatabaseClock
from scheduler.storage.installation import audit_entry
from schemas.errors import Conflict
from schemas.vocabulary import SYSTEM_ACTOR

log = logging.getLogger(__name__)

# Both go on while the machine sleeps. Linux's CLOCK_MONOTONIC does not.
_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_SLOWEST_READING_S = 4
_RECORD_EVERY = timedelta(seconds=2)


def _reading(moment: datetime, asked_s: float) -> Reading:
    skew_s = moment.timestamp() - time.time()
    return Reading(moment, asked_s, time.clock_gettime(_MONOTONIC), skew_s)


class GuardedClock(DatabaseClock):
    """The database's time minus any unconfirmed step, so that work already under way is not stamped wrongly."""

    def __init__(self) -> None:
        self._state = ClockState()
        self._last: Reading | None = None
        self._unreported_s = 0.0

    @property
    def step_s(self) -> float:
        """The unconfirmed step, as far as this process knows. 0 means none."""
        return self._state.step_s or self._unreported_s

    async def now(self, conn: Connection) -> datetime:
        # Taken together, since a check may replace them while the query is under way.
        recorded_s, last = self._state.step_s or 0, self._last
        asked_s = time.clock_gettime(_MONOTONIC)
        reading = _reading(await super().now(conn), asked_s)
        step_s = clock_steps.step_between(last, reading) if last else 0
        if step_s and last is self._last:
            self._unreported_s = step_s
        return reading.time - timedelta(seconds=recorded_s + step_s)

    async def check(self, conn: Connection) -> None:
        """Read the clock, and bring the shared record up to date."""
        while not await self._try_check(conn):
            pass

    async def _try_check(self, conn: Connection) -> bool:
        asked_s = time.clock_gettime(_MONOTONIC)
        stored, now = await clock_state.read(conn)
        reading = _reading(now, asked_s)
        if reading.answered_s - asked_s > _SLOWEST_READING_S:
            return False
        earlier = self._last if stored.generation == self._state.generation else None
        state, event = clock_steps.observe(stored, reading, earlier)
        if event:
            if not await _record(conn, stored, state, f"clock.{event}", SYSTEM_ACTOR):
                return False
        elif stored.seen_at is None or stored.step_s or abs(now - stored.seen_at) >= _RECORD_EVERY:
            await clock_state.swap(conn, stored, state)
        if state.step_s and state.step_s != self._state.step_s:
            log.error(clock_steps.alarm(state.step_s), extra={"step_s": state.step_s})
        elif self._state.step_s and not state.step_s:
            log.warning("the database's clock is trusted again")
        self._state, self._last, self._unreported_s = state, reading, 0
        return True


async def confirm(conn: Connection, actor: str) -> float:
    """Accept the database's time as right, and return the step that this accepts."""
    while True:
        stored, now = await clock_state.read(conn)
        if stored.step_s is None:
            raise Conflict("the database's clock has not stepped, so there is nothing to confirm", cause="clock_steady")
        if await _record(conn, stored, clock_steps.accepted(stored, now), "clock.confirm", actor):
            return stored.step_s


async def _record(conn: Connection, old: ClockState, new: ClockState, action: str, actor: str) -> bool:
    assert new.seen_at
    async with conn.transaction():
        if not await clock_state.swap(conn, old, new):
            return False
        if old.step_s and action in ("clock.accept", "clock.confirm"):
            await clock_state.shift_open_runs(conn, old.step_s)
        at = new.seen_at - timedelta(seconds=new.step_s or 0)
        await audit.write(conn, [audit_entry(actor, action, at, detail={"step_s": new.step_s or old.step_s})])
    return True
