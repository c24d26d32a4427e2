"""A tenant's API keys. Only a key's hash is stored, and an unsalted one is enough for 256 random bits."""

import hashlib
import secrets

from scheduler.ids import new_id
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import keys
from scheduler.storage.keys import ApiKey
from schemas.errors import Conflict, NotFound
from schemas.vocabulary import Scope

KEY_PREFIX = "dck_"
MAX_KEYS = 1000


def hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


async def create(tx: TenantTransaction, scope: Scope, description: str | None) -> tuple[ApiKey, str]:
    """Create a key, and return it with its bearer token, which cannot be read again."""
    if await keys.count(tx.conn, tx.tenant_id) >= MAX_KEYS:
        raise Conflict(f"a tenant has at most {MAX_KEYS:,} keys; revoke one first", cause="too_many_keys")
    key = ApiKey(new_id(), tx.tenant_id, scope, description, await tx.now())
    token = KEY_PREFIX + secrets.token_urlsafe(32)
    await keys.insert(tx.conn, key, hash_token(token))
    tx.audit("key.create", key.created_at, key.key_id, detail={"scope": scope})
    return key, token


async def revoke(tx: TenantTransaction, key_id: str) -> None:
    if not await keys.delete(tx.conn, tx.tenant_id, key_id):
        raise NotFound(f"there is no key {key_id}")
    now = await tx.resources.clock.now(tx.conn)  # `tx.now` would refuse during a step of the clock
    tx.audit("key.revoke", now, key_id)
