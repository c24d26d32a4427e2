"""Sharing a worker's capacity for attempts in flight, so that slow targets cannot crowd out the others."""

from scheduler.decisions.spec import Version
from scheduler.targets.registry import KINDS

SLOTS = 1024
PER_TENANT = 384
PER_TARGET = 192


def weight_of(version: Version) -> int:
    """Return how many slots an attempt of this version takes."""
    return KINDS[version.spec.action].slots(version.message_bytes)


class Slots:
    def __init__(self) -> None:
        self._free = SLOTS
        self._by_tenant: dict[str, int] = {}
        self._by_target: dict[str, int] = {}

    def room(self, tenant_id: str, target_id: str) -> int:
        """Return the slots that this target may take.

        No tenant or target may come to have more than is left for the others, so shares shrink as the worker fills.
        """
        tenant, target = self._by_tenant.get(tenant_id, 0), self._by_target.get(target_id, 0)
        tenant_room = min(PER_TENANT - tenant, (self._free - tenant + 1) // 2)
        left_for_tenant = min(PER_TENANT - tenant, self._free - tenant)
        target_room = min(PER_TARGET - target, (left_for_tenant - target + 1) // 2)
        return max(0, min(tenant_room, target_room))

    def take(self, tenant_id: str, target_id: str, weight: int) -> None:
        self._free -= weight
        _count(self._by_tenant, tenant_id, weight)
        _count(self._by_target, target_id, weight)

    def answered(self, target_id: str, weight: int) -> None:
        """Free the target's slots. Its tenant keeps them until the result is stored."""
        _count(self._by_target, target_id, -weight)

    def stored(self, tenant_id: str, weight: int) -> None:
        self._free += weight
        _count(self._by_tenant, tenant_id, -weight)

    def give_back(self, tenant_id: str, target_id: str, weight: int) -> None:
        """Free the slots of an attempt that was not made."""
        self.take(tenant_id, target_id, -weight)


def _count(taken: dict[str, int], owner: str, weight: int) -> None:
    if total := taken.get(owner, 0) + weight:
        taken[owner] = total
    else:
        del taken[owner]
