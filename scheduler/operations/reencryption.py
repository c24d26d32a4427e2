"""Moving everything that is encrypted to the ring's first key, so that the others can be retired."""

from dataclasses import dataclass, field

from scheduler.ids import FIRST_ID
from scheduler.key_ring import Undecryptable
from scheduler.operations.transactions import Resources
from scheduler.operations.url_encryption import encrypt_urls
from scheduler.storage import encrypted_columns

_BATCH = 200


@dataclass
class ReencryptionCounts:
    resealed: int = 0
    unreadable: list[str] = field(default_factory=list)


async def reencrypt_all(resources: Resources) -> ReencryptionCounts:
    ring, tally = resources.key_ring, ReencryptionCounts(resealed=await encrypt_urls(resources))
    for column in encrypted_columns.COLUMNS:
        last_id = FIRST_ID
        while True:
            async with resources.database.transaction() as conn:
                values = await encrypted_columns.lock_under_other_keys(conn, column, ring.current_id, last_id, _BATCH)
                resealed = []
                for value in values:
                    try:
                        clear = ring.decrypt(value.tenant_id, value.sealed)
                    except Undecryptable:
                        tally.unreadable.append(f"{column.table}.{column.name} of {value.row_id} ({value.tenant_id})")
                    else:
                        resealed.append(value._replace(sealed=ring.encrypt(value.tenant_id, clear)))
                await encrypted_columns.replace(conn, column, resealed)
            if not values:
                break
            tally.resealed += len(resealed)
            last_id = values[-1].row_id
    return tally
