"""Slowdowns from the moment that an attempt asks for one until it is stored with its target."""

import time
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.delivery.target_limits import Slowdown, slowdown_after
from scheduler.storage import targets
from scheduler.storage.database import Connection
from schemas.vocabulary import SlowdownCause


class AskedSlowdown(NamedTuple):
    until: float  # on the monotonic clock, because the database's is not at hand when an answer comes
    cause: SlowdownCause

    def at(self, now: datetime) -> Slowdown:
        return slowdown_after(now, max(0, self.until - time.monotonic()), self.cause)


class UnstoredSlowdowns:
    def __init__(self) -> None:
        self.by_target: dict[str, AskedSlowdown] = {}

    def note(self, target_id: str, wait_s: float, cause: SlowdownCause) -> None:
        asked = AskedSlowdown(time.monotonic() + wait_s, cause)
        self.by_target[target_id] = max(asked, self.by_target.get(target_id, asked))

    async def store(self, conn: Connection, now: datetime) -> dict[str, AskedSlowdown]:
        """Store them, and return those to `forget` after the commit. One whose target is locked stays for next time."""
        if not (asked := dict(self.by_target)):
            return {}
        left = await targets.store_slowdowns(conn, {key: each.at(now) for key, each in asked.items()}, now)
        return {key: each for key, each in asked.items() if key not in left or each.until < time.monotonic()}

    def forget(self, stored: dict[str, AskedSlowdown]) -> None:
        for target_id, asked in stored.items():
            if self.by_target[target_id] == asked:
                del self.by_target[target_id]
