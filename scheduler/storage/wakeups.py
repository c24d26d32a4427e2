"""Hints that tell a worker or a relay where new work is. A lost hint costs only time, because both also poll."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import orjson
import psycopg

from scheduler.storage.database import Connection, require_writable
from schemas.placement import OUTBOX_CHANNEL, WORK_CHANNEL

_CHECK_SERVER_EVERY_S = 3

LoopName = Literal["announcements", "backfill", "breaker", "bulk", "calendar_moves", "leases"]


class Lane(NamedTuple):
    """The runs that wait in one queue: a tenant's, for one target, on time or paced."""

    partition_id: int
    tenant_id: str
    target_id: str
    paced: bool


@dataclass
class Wakeups:
    due: dict[int, datetime] = field(default_factory=dict)  # by partition, the earliest new instant
    lanes: dict[Lane, datetime] = field(default_factory=dict)
    freed: set[str] = field(default_factory=set)  # tenants that have fewer runs in flight
    loops: set[LoopName] = field(default_factory=set)
    relay: bool = False  # the outbox has new rows

    def instant_due(self, partition_id: int, instant: datetime) -> None:
        self.due[partition_id] = min(instant, self.due.get(partition_id, instant))

    def run_ready(self, lane: Lane, ready_at: datetime) -> None:
        self.lanes[lane] = min(ready_at, self.lanes.get(lane, ready_at))

    def add(self, other: "Wakeups") -> None:
        for partition_id, instant in other.due.items():
            self.instant_due(partition_id, instant)
        for lane, ready_at in other.lanes.items():
            self.run_ready(lane, ready_at)
        self.freed |= other.freed
        self.loops |= other.loops
        self.relay |= other.relay


async def notify(conn: Connection, wakeups: Wakeups) -> None:
    hints = [
        *(["due", partition_id, int(instant.timestamp())] for partition_id, instant in wakeups.due.items()),
        *(["lane", *lane, int(ready_at.timestamp())] for lane, ready_at in wakeups.lanes.items()),
        *(["freed", tenant_id] for tenant_id in wakeups.freed),
        *(["loop", name] for name in wakeups.loops),
    ]
    if wakeups.relay:
        await conn.execute(f"NOTIFY {OUTBOX_CHANNEL}")
    if hints:
        texts = [orjson.dumps(hint).decode() for hint in hints]
        await conn.execute("SELECT pg_notify(%s, hint) FROM unnest(%s::text[]) hint", [WORK_CHANNEL, texts])


async def listen(conninfo: str) -> AsyncIterator[Wakeups]:
    """Yield hints until the connection is lost or its server becomes read-only."""
    async with await psycopg.AsyncConnection.connect(conninfo, autocommit=True) as conn:
        await conn.execute(f"LISTEN {WORK_CHANNEL}")
        while True:
            await require_writable(conn)
            async for notification in conn.notifies(timeout=_CHECK_SERVER_EVERY_S):
                yield _parse_hint(notification.payload)


def _parse_hint(payload: str) -> Wakeups:
    wakeups = Wakeups()
    match orjson.loads(payload):
        case ["due", partition_id, seconds]:
            wakeups.instant_due(partition_id, datetime.fromtimestamp(seconds, UTC))
        case ["lane", *lane, seconds]:
            wakeups.run_ready(Lane(*lane), datetime.fromtimestamp(seconds, UTC))
        case ["freed", tenant_id]:
            wakeups.freed.add(tenant_id)
        case ["loop", name]:
            wakeups.loops.add(name)
    return wakeups
