"""A cache of versions and their decrypted payloads. A version never changes, so an entry is never stale."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from cachetools import LRUCache

from scheduler.decisions.spec import Version
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.installation import require_all_keys
from scheduler.storage import versions
from scheduler.storage.database import Connection

CAPACITY_BYTES = 52 * 1024 * 1024
SMALL_PAYLOAD_BYTES = 4096  # a larger one is read each time it is needed
_LARGE_BYTES_PER_BATCH = 2 * 1024 * 1024
_LARGE_PER_READ = 32
_ENTRY_BYTES = 810
_SPEC_BYTES = 1400  # counted once, however many versions share it


def _own_bytes(version: Version) -> int:
    payload_bytes = version.payload_bytes if version.payload_bytes <= SMALL_PAYLOAD_BYTES else 0
    texts = len(version.labels) + len(version.description or "") + len(version.spec.recurrence.text)
    return _ENTRY_BYTES + payload_bytes + texts


class _Entry(NamedTuple):
    version: Version
    payload: bytes | None  # None if it is large or damaged


class VersionCache:
    def __init__(self, key_ring: KeyRing) -> None:
        self._key_ring = key_ring
        self._entries = LRUCache[str, _Entry](CAPACITY_BYTES, lambda entry: _own_bytes(entry.version))
        self._spec_users = Counter[int]()  # by the identity of the spec, which the entries keep alive

    def weight_of(self, version: Version) -> int:
        """Return the bytes that the version takes, including its share of its spec."""
        return _own_bytes(version) + _SPEC_BYTES // self._spec_users.get(id(version.spec), 1)

    async def get(self, conn: Connection, version_ids: Collection[str], *, large: bool = True) -> dict[str, Version]:
        """Return the versions by id. `large=False` leaves out the large ones that are not in the cache."""
        found = {}
        missing = set()
        for version_id in version_ids:
            if entry := self._entries.get(version_id):
                found[version_id] = entry.version
            else:
                missing.add(version_id)
        if missing:
            for version, encrypted in await versions.load_with_payloads(
                conn, missing, SMALL_PAYLOAD_BYTES, large=large
            ):
                found[version.version_id] = version
                small = version.payload_bytes <= SMALL_PAYLOAD_BYTES
                self._add(version, self._decrypt(version, encrypted) if small else None)
        return found

    async def get_some(self, conn: Connection, version_ids: Collection[str]) -> tuple[dict[str, Version], set[str]]:
        """Return the versions, and the ids of the large ones left unread. Tenants share the limit on those equally."""
        found = await self.get(conn, version_ids, large=False)
        others = [version_id for version_id in version_ids if version_id not in found]
        unread, room = await versions.interleave_by_tenant(conn, others) if others else [], _LARGE_BYTES_PER_BATCH
        while unread and room > 0:
            read, unread = await self.get(conn, unread[:_LARGE_PER_READ]), unread[_LARGE_PER_READ:]
            room -= sum(map(_own_bytes, read.values()))
            found |= read
        return found, set(unread)

    async def payloads(self, conn: Connection, wanted: Collection[Version]) -> dict[str, bytes]:
        """Return payloads as JSON, by version id. Leave out a damaged one, and raise if a key is missing."""
        found = {}
        missing = {}
        for version in wanted:
            entry = self._entries.get(version.version_id)
            if entry and entry.payload is not None:
                found[version.version_id] = entry.payload
            else:
                missing[version.version_id] = version
        if missing:
            encrypted = await versions.load_payloads(conn, missing)
            for version_id, version in missing.items():
                if (payload := self._decrypt(version, encrypted.pop(version_id, None))) is not None:
                    found[version_id] = payload
            if not missing.keys() <= found.keys():
                await require_all_keys(conn, self._key_ring)
        return found

    def _decrypt(self, version: Version, encrypted: bytes | None) -> bytes | None:
        try:
            return b"null" if encrypted is None else self._key_ring.decrypt(version.tenant_id, encrypted)
        except Undecryptable:
            return None

    def _add(self, version: Version, payload: bytes | None) -> None:
        if version.version_id in self._entries:
            return
        self._spec_users[id(version.spec)] += 1
        # The cache would evict by itself, but it cannot count the specs that its entries share.
        room = CAPACITY_BYTES - _own_bytes(version)
        while self._entries.currsize + len(self._spec_users) * _SPEC_BYTES > room:
            self._release_spec(self._entries.popitem()[1].version)
        self._entries[version.version_id] = _Entry(version, payload)

    def _release_spec(self, version: Version) -> None:
        self._spec_users[spec := id(version.spec)] -= 1
        if not self._spec_users[spec]:
            del self._spec_users[spec]

    def forget(self, version_id: str) -> None:
        """Drop a damaged version, because an operator may repair it in place."""
        if entry := self._entries.pop(version_id, None):
            self._release_spec(entry.version)

    def clear(self) -> None:
        """Drop every version. The repair after a step of the clock changes when some took effect."""
        self._entries.clear()
        self._spec_users.clear()
