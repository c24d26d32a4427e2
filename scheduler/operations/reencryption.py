"""Bringing stored secrets up to date: under the first key, and with no URL left unencrypted by an upgrade."""

from dataclasses import dataclass, field, replace

from scheduler.ids import FIRST_ID
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.target_secrets import decrypt_secret
from scheduler.operations.transactions import Resources
from scheduler.storage import encrypted_columns, targets
from scheduler.storage.targets import Target
from scheduler.targets.http import origin_of

_BATCH = 200


@dataclass
class ReencryptionCounts:
    reencrypted: int = 0
    unreadable: list[str] = field(default_factory=list)


async def reencrypt_all(resources: Resources) -> ReencryptionCounts:
    """Encrypt every stored value with the first key, so that the other keys can be retired."""
    key_ring, counts = resources.key_ring, ReencryptionCounts(reencrypted=await encrypt_urls(resources))
    async with resources.database.connection() as conn:
        answers = await encrypted_columns.of_history(conn)
    for column in (*encrypted_columns.COLUMNS, *answers):
        last_id = FIRST_ID
        while True:
            async with resources.database.transaction() as conn:
                values = await encrypted_columns.lock_under_other_keys(
                    conn, column, key_ring.current_id, last_id, _BATCH
                )
                reencrypted = []
                for value in values:
                    try:
                        clear = key_ring.decrypt(value.tenant_id, value.ciphertext)
                    except Undecryptable:
                        if column not in answers:  # which nobody can write again, and which expire by themselves
                            place = f"{column.table}.{column.name} of {value.row_id} ({value.tenant_id})"
                            counts.unreadable.append(place)
                    else:
                        reencrypted.append(value._replace(ciphertext=key_ring.encrypt(value.tenant_id, clear)))
                await encrypted_columns.replace(conn, column, reencrypted)
            if not values:
                break
            counts.reencrypted += len(reencrypted)
            last_id = values[-1].row_id
    return counts


async def encrypt_urls(resources: Resources) -> int:
    """Encrypt every URL that is stored unencrypted, and return the number of targets that had one.

    A migration cannot do this, because `duecourse migrate` runs without the keys.
    """
    done, last_id = 0, FIRST_ID
    while True:
        async with resources.database.transaction() as conn:
            found = await targets.lock_with_clear_urls(conn, last_id, _BATCH)
            for target in found:
                if _is_readable(resources.key_ring, target):
                    await targets.save(conn, _with_encrypted_urls(resources.key_ring, target))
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


def _with_encrypted_urls(key_ring: KeyRing, target: Target) -> Target:
    if target.url is None:
        url = key_ring.encrypt(target.tenant_id, target.endpoint.encode())
        target = replace(target, endpoint=origin_of(target.endpoint), url=url)
    if target.pending_endpoint and target.pending_url is None:
        url = key_ring.encrypt(target.tenant_id, target.pending_endpoint.encode())
        target = replace(target, pending_endpoint=origin_of(target.pending_endpoint), pending_url=url)
    return target
