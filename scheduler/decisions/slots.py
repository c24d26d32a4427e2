"""Sharing a worker's capacity for attempts in flight, so that slow targets cannot crowd out the rest."""

from collections import Counter

from scheduler.decisions.versions import Version

SLOTS = 1024
PER_TENANT = 384
PER_TARGET = 192

_BYTES_PER_SLOT = 32 * 1024
_SLOTS_PER_COMMAND = 12


def weight_of(version: Version) -> int:
    """Large payloads and processes take several slots, which bounds memory too."""
    if version.rules.action == "exec":
        return _SLOTS_PER_COMMAND
    return 1 + version.payload_bytes // _BYTES_PER_SLOT


class Slots:
    def __init__(self) -> None:
        self._free = SLOTS
        self._by_tenant: Counter[str] = Counter()
        self._by_target: Counter[str] = Counter()

    def room(self, tenant_id: str, target_id: str) -> int:
        """Nobody may come to hold more than is left for the others, so the shares shrink as the worker fills."""
        tenant, target = self._by_tenant[tenant_id], self._by_target[target_id]
        tenant_room = min(PER_TENANT - tenant, (self._free - tenant + 1) // 2)
        left_for_tenant = min(PER_TENANT - tenant, self._free - tenant)
        target_room = min(PER_TARGET - target, (left_for_tenant - target + 1) // 2)
        return max(0, min(tenant_room, target_room))

    def take(self, tenant_id: str, target_id: str, weight: int) -> None:
        self._free -= weight
        self._count(tenant_id, target_id, weight)

    def answered(self, tenant_id: str, target_id: str, weight: int) -> None:
        """The target may have another request. The worker's own slots stay taken until the result is stored."""
        self._count(tenant_id, target_id, -weight)

    def stored(self, weight: int) -> None:
        self._free += weight

    def _count(self, tenant_id: str, target_id: str, weight: int) -> None:
        for held, holder in ((self._by_tenant, tenant_id), (self._by_target, target_id)):
            held[holder] += weight
            if not held[holder]:
                del held[holder]

    def give_back(self, tenant_id: str, target_id: str, weight: int) -> None:
        """For an attempt that was not made."""
        self.take(tenant_id, target_id, -weight)
