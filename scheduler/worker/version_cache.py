"""Versions with their payloads decrypted. A version never changes, so an entry is never stale."""

from collections import OrderedDict
from collections.abc import Collection

from scheduler.decisions.spec import Version
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.installation import require_all_keys
from scheduler.storage import versions
from scheduler.storage.database import Connection

CAPACITY_BYTES = 52 * 1024 * 1024
SMALL_PAYLOAD_BYTES = 4096  # a larger one is read each time it is needed
_LARGE_BYTES_A_BATCH = 2 * 1024 * 1024
_LARGE_A_READ = 32
_ENTRY_BYTES = 720
_RULES_BYTES = 1400  # counted once, however many versions share them


def _own_bytes(version: Version) -> int:
    payload_bytes = version.payload_bytes if version.payload_bytes <= SMALL_PAYLOAD_BYTES else 0
    texts = len(version.labels) + len(version.description or "") + len(version.spec.recurrence.text)
    return _ENTRY_BYTES + payload_bytes + texts


class VersionCache:
    def __init__(self, key_ring: KeyRing) -> None:
        self._key_ring = key_ring
        self._entries: OrderedDict[str, tuple[Version, bytes | None]] = OrderedDict()
        self._sharers: dict[int, int] = {}  # by the identity of the rules, which the entries keep alive
        self._room = CAPACITY_BYTES

    def weight_of(self, version: Version) -> int:
        """With its share of its rules."""
        return _own_bytes(version) + _RULES_BYTES // self._sharers.get(id(version.spec), 1)

    async def get(self, conn: Connection, version_ids: Collection[str], *, large: bool = True) -> dict[str, Version]:
        """`large=False` leaves out the large versions that are not in the cache."""
        found = {}
        missing = set()
        for version_id in version_ids:
            if entry := self._entries.get(version_id):
                found[version_id] = entry[0]
                self._entries.move_to_end(version_id)
            else:
                missing.add(version_id)
        if missing:
            for version, sealed in await versions.load_with_payloads(conn, missing, SMALL_PAYLOAD_BYTES, large=large):
                found[version.version_id] = version
                small = version.payload_bytes <= SMALL_PAYLOAD_BYTES
                self._keep(version, self._open(version, sealed) if small else None)
        return found

    async def get_some(self, conn: Connection, version_ids: Collection[str]) -> tuple[dict[str, Version], set[str]]:
        """Read large versions only up to a limit, for each tenant in turn. Also return the ids left unread."""
        found = await self.get(conn, version_ids, large=False)
        others = [version_id for version_id in version_ids if version_id not in found]
        unread, room = await versions.in_turns(conn, others) if others else [], _LARGE_BYTES_A_BATCH
        while unread and room > 0:
            read, unread = await self.get(conn, unread[:_LARGE_A_READ]), unread[_LARGE_A_READ:]
            room -= sum(map(_own_bytes, read.values()))
            found |= read
        return found, set(unread)

    async def payloads(self, conn: Connection, wanted: Collection[Version]) -> dict[str, bytes]:
        """As JSON, by version id. A damaged one is left out, and the lack of a key raises."""
        found = {}
        missing = {}
        for version in wanted:
            entry = self._entries.get(version.version_id)
            if entry and entry[1] is not None:
                found[version.version_id] = entry[1]
            else:
                missing[version.version_id] = version
        if missing:
            sealed = await versions.load_payloads(conn, missing)
            for version_id, version in missing.items():
                if (payload := self._open(version, sealed.pop(version_id, None))) is not None:
                    found[version_id] = payload
            if not missing.keys() <= found.keys():
                await require_all_keys(conn, self._key_ring)
        return found

    def _open(self, version: Version, sealed: bytes | None) -> bytes | None:
        try:
            return b"null" if sealed is None else self._key_ring.decrypt(version.tenant_id, sealed)
        except Undecryptable:
            return None

    def _keep(self, version: Version, payload: bytes | None) -> None:
        if version.version_id not in self._entries:
            self._entries[version.version_id] = (version, payload)
            sharers = self._sharers.get(spec := id(version.spec), 0)
            self._sharers[spec] = sharers + 1
            self._room -= _own_bytes(version) + (0 if sharers else _RULES_BYTES)
        while self._room < 0:
            self._let_go(self._entries.popitem(last=False)[1][0])

    def _let_go(self, version: Version) -> None:
        if sharers := self._sharers.pop(spec := id(version.spec)) - 1:
            self._sharers[spec] = sharers
        self._room += _own_bytes(version) + (0 if sharers else _RULES_BYTES)

    def forget(self, version_id: str) -> None:
        """For a damaged version, which an operator may repair in place."""
        if entry := self._entries.pop(version_id, None):
            self._let_go(entry[0])

    def clear(self) -> None:
        """Forget every version. The repair after a step of the clock changes when some took effect."""
        for version_id in list(self._entries):
            self.forget(version_id)
