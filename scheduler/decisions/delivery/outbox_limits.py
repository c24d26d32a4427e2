"""How much of the outbox each tenant may use.

A tenant's share is full when it uses as much as is still free, in rows or in bytes. So one tenant can take half of
the limit, and a second one half of what is left. Each tenant has a small reserve whatever the others use, so one
whose events leave always finds room. Some events are written even to a full share, such as a run's failure. What a
tenant uses beyond half is therefore not counted against the others.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from schemas.events import OutboxEvent

_RESERVES_IN_LIMIT = 2000


class Amount(NamedTuple):
    rows: int
    bytes: int


class _Budget:
    """One of the two limits, and what each tenant uses of it."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._reserve = limit // _RESERVES_IN_LIMIT
        self._free = limit
        self._used: dict[str, int] = {}

    def is_spent_by(self, tenant_id: str) -> bool:
        return self._used.get(tenant_id, 0) >= max(self._free, self._reserve)

    def take(self, tenant_id: str, more: int) -> None:
        used = self._used.get(tenant_id, 0)
        self._used[tenant_id] = used + more
        if used < self._half:
            self._free -= more if used + more <= self._half else self._half - used


class OutboxUsage:
    """What each tenant used at the last count, and what this worker has written since."""

    def __init__(self, limit: Amount, counted: Mapping[str, Amount] | None = None) -> None:
        self.limit = limit
        self._rows, self._bytes = _Budget(limit.rows), _Budget(limit.bytes)
        for tenant_id, amount in (counted or {}).items():
            self._rows.take(tenant_id, amount.rows)
            self._bytes.take(tenant_id, amount.bytes)

    def is_full(self, tenant_id: str) -> bool:
        return self._rows.is_spent_by(tenant_id) or self._bytes.is_spent_by(tenant_id)

    def add(self, events: Iterable[OutboxEvent]) -> None:
        for tenant_id, _destination, body in events:
            self._rows.take(tenant_id, 1)
            self._bytes.take(tenant_id, len(body))


def overflowing(limit: Amount, counted: Mapping[str, Amount]) -> list[str]:
    """Return the tenants that may not save or resume schedules: those that would be full under twice the limit."""
    usage = OutboxUsage(Amount(2 * limit.rows, 2 * limit.bytes), counted)
    return [tenant_id for tenant_id in counted if usage.is_full(tenant_id)]
