"""A tenant's API keys. Only a key's hash is stored, and a plain one is enough for 256 random bits."""

import hashlib
import secrets
from datetime import datetime
from typing import NamedTuple

from scheduler.ids import new_id
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import keys
from schemas.api.tenants import Scope
from schemas.errors import Conflict, NotFound

KEY_PREFIX = "dck_"
MAX_KEYS = 1000


class NewKey(NamedTuple):
    key_id: str
    key: str
    created_at: datetime


def hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


async def create(tx: TenantTransaction, scope: Scope, description: str | None) -> NewKey:
    if await keys.count(tx.conn, tx.tenant_id) >= MAX_KEYS:
        raise Conflict(f"a tenant has at most {MAX_KEYS:,} keys; revoke one first", cause="too_many_keys")
    new = NewKey(new_id(), KEY_PREFIX + secrets.token_urlsafe(32), await tx.now())
    key_hash = hash_token(new.key)
    await keys.insert(tx.conn, tx.tenant_id, new.key_id, key_hash, scope, description, new.created_at)
    tx.audit("key.create", new.created_at, new.key_id, detail={"scope": scope})
    return new


async def revoke(tx: TenantTransaction, key_id: str) -> None:
    if not await keys.delete(tx.conn, tx.tenant_id, key_id):
        raise NotFound(f"there is no key {key_id}")
    now = await tx.resources.clock.now(tx.conn)  # `change.now` would refuse during a step of the clock
    tx.audit("key.revoke", now, key_id)
