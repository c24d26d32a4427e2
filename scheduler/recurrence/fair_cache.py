"""A cache that tenants share, bounded in bytes, which one tenant cannot flush for the others."""

import time
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

from cachetools import LRUCache

V = TypeVar("V")

IDLE_S = 900
_TRIM_TO = 0.95  # Freeing more than is needed spares the next entries a pass over all tenants.


class FairCache(Generic[V]):
    """Each tenant has its own entries, and may fill whatever room the others leave.

    A full cache first drops the tenants that have not used it for `IDLE_S`. Then it drops the least recently used
    entries of the largest tenants, and never those of a tenant that has less than an even share.
    Threads may share it.
    """

    def __init__(self, capacity: int, size_of: Callable[[V], int]) -> None:
        self._capacity = capacity
        self._size_of = size_of
        self._entries: dict[str, LRUCache[Hashable, V]] = {}
        self._used_at: dict[str, float] = {}
        self._lock = Lock()
        self.size = 0.0

    def get(self, tenant_id: str, key: Hashable) -> V | None:
        with self._lock:
            if (own := self._entries.get(tenant_id)) is None:
                return None
            self._used_at[tenant_id] = time.monotonic()
            return own.get(key)

    def put(self, tenant_id: str, key: Hashable, value: V) -> None:
        with self._lock:
            if (own := self._entries.get(tenant_id)) is None:
                own = self._entries[tenant_id] = LRUCache(self._capacity, self._size_of)
            self._used_at[tenant_id] = time.monotonic()
            before = own.currsize
            own[key] = value
            self.size += own.currsize - before
            if self.size > self._capacity:
                self._trim()

    def _trim(self) -> None:
        idle_before, goal = time.monotonic() - IDLE_S, _TRIM_TO * self._capacity
        for tenant_id in [each for each, used_at in self._used_at.items() if used_at < idle_before]:
            self._shrink(tenant_id, 0, 0)
        even_share = goal / len(self._entries)
        for tenant_id in sorted(self._entries, key=lambda each: -self._entries[each].currsize):
            self._shrink(tenant_id, even_share, goal)

    def _shrink(self, tenant_id: str, share: float, goal: float) -> None:
        """Drop the tenant's oldest entries until it is within `share`, or the whole cache is within `goal`."""
        own = self._entries[tenant_id]
        while own.currsize > share and self.size > goal:
            self.size -= self._size_of(own.popitem()[1])
        if not own:
            del self._entries[tenant_id], self._used_at[tenant_id]
