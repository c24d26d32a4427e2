"""How much of the outbox each tenant may hold.

A tenant's share is full when it holds as much as is still free, in rows or in bytes. So one tenant can take half of
the limit, a second one half of the rest, and tenants whose events leave always find room. Some events are written
even then, such as a run's failure. What a tenant holds beyond half is therefore not counted against the others.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from schemas.events import OutboxEvent


class Amount(NamedTuple):
    rows: int
    bytes: int


NOTHING = Amount(0, 0)


class OutboxUsage:
    """What each tenant held at the last count, and what this worker has written since."""

    def __init__(self, limit: Amount, counted: Mapping[str, Amount] | None = None) -> None:
        self.limit = limit
        self._held: dict[str, Amount] = {}
        self._free = limit
        for tenant_id, amount in (counted or {}).items():
            self._grow(tenant_id, amount)

    def is_full(self, tenant_id: str) -> bool:
        held = self._held.get(tenant_id, NOTHING)
        return held.rows >= self._free.rows or held.bytes >= self._free.bytes

    def add(self, events: Iterable[OutboxEvent]) -> None:
        sizes: dict[str, list[int]] = {}
        for tenant_id, _destination, body in events:
            sizes.setdefault(tenant_id, []).append(len(body))
        for tenant_id, own in sizes.items():
            self._grow(tenant_id, Amount(len(own), sum(own)))

    def _grow(self, tenant_id: str, more: Amount) -> None:
        held = self._held.get(tenant_id, NOTHING)
        self._held[tenant_id] = Amount(held.rows + more.rows, held.bytes + more.bytes)
        self._free = Amount(
            self._free.rows - _within_half(more.rows, held.rows, self.limit.rows),
            self._free.bytes - _within_half(more.bytes, held.bytes, self.limit.bytes),
        )


def overflowing(limit: Amount, counted: Mapping[str, Amount]) -> list[str]:
    """Returns the tenants that may not save or resume schedules: those that would be full under twice the limit."""
    usage = OutboxUsage(Amount(2 * limit.rows, 2 * limit.bytes), counted)
    return [tenant_id for tenant_id in counted if usage.is_full(tenant_id)]


def _within_half(more: int, held: int, limit: int) -> int:
    """Returns the part of `more` that keeps a tenant within half of the limit."""
    return max(0, min(more, limit // 2 - held))
