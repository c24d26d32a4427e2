"""Encrypting the URLs that a migration leaves in the clear, because `duecourse migrate` runs without the keys."""

from dataclasses import replace

from scheduler.ids import FIRST_ID
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.target_secrets import decrypt_secret
from scheduler.operations.transactions import Resources
from scheduler.storage import targets
from scheduler.storage.targets import Target
from scheduler.targets.http import origin_of

_BATCH = 200


async def encrypt_urls(resources: Resources) -> int:
    """Encrypt every URL that is stored in the clear, and return the number of targets that had one."""
    done, last_id = 0, FIRST_ID
    while True:
        async with resources.database.transaction() as conn:
            found = await targets.lock_with_clear_urls(conn, last_id, _BATCH)
            for target in found:
                if _is_readable(resources.key_ring, target):
                    await targets.save(conn, _encrypted(resources.key_ring, target))
                    done += 1
        if len(found) < _BATCH:
            return done
        last_id = found[-1].target_id


def _is_readable(key_ring: KeyRing, target: Target) -> bool:
    """Return whether the target's secret decrypts. A mistyped key must not encrypt the only copy of a URL."""
    try:
        decrypt_secret(key_ring, target)
    except Undecryptable:
        return False
    return True


def _encrypted(key_ring: KeyRing, target: Target) -> Target:
    if target.url is None:
        url = key_ring.encrypt(target.tenant_id, target.endpoint.encode())
        target = replace(target, endpoint=origin_of(target.endpoint), url=url)
    if target.pending_endpoint and target.pending_url is None:
        url = key_ring.encrypt(target.tenant_id, target.pending_endpoint.encode())
        target = replace(target, pending_endpoint=origin_of(target.pending_endpoint), pending_url=url)
    return target
