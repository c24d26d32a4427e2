"""A tenant's API keys. Only a key's hash is stored, and an unsalted one is enough for 256 random bits."""

import base64
import hashlib
import secrets
from datetime import datetime

from scheduler.key_ring import KeyRing
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import keys
from scheduler.storage.keys import ApiKey
from schemas.errors import Conflict, InvalidInput, NotFound
from schemas.times import format_time
from schemas.vocabulary import Scope

KEY_PREFIX = "dck_"
MAX_KEYS = 1000


def hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def token_for(key_ring: KeyRing, key_id: str, retry_secret: str | None) -> str:
    """Return a new key's token: a random one, or with `retry_secret` one that a repeated request can get again."""
    bits = secrets.token_bytes(32) if retry_secret is None else key_ring.digest(f"{key_id} {retry_secret}".encode())
    return KEY_PREFIX + base64.urlsafe_b64encode(bits).decode().rstrip("=")


async def create(
    tx: TenantTransaction, key_id: str, token: str, scope: Scope, description: str | None, expires_at: datetime | None
) -> ApiKey:
    """Create a key for a bearer token, which cannot be read from it again."""
    key = ApiKey(key_id, tx.tenant_id, scope, description, await tx.now(), expires_at)
    if key.has_expired(key.created_at):
        raise InvalidInput("expires_at", "must be in the future")
    if await keys.count_live(tx.conn, tx.tenant_id, key.created_at) >= MAX_KEYS:
        raise Conflict(f"a tenant has at most {MAX_KEYS:,} keys; revoke one first", cause="too_many_keys")
    await keys.insert(tx.conn, key, hash_token(token))
    tx.audit("key.create", key.created_at, key.key_id, detail=_audited(key))
    return key


async def revoke(tx: TenantTransaction, key_id: str) -> None:
    now = await tx.resources.clock.now(tx.conn)  # `tx.now` would refuse during a step of the clock
    key = await keys.delete(tx.conn, tx.tenant_id, key_id, now)
    if key is None:
        raise NotFound(f"there is no key {key_id}")
    tx.audit("key.revoke", now, key_id, prior_value=_audited(key))


def _audited(key: ApiKey) -> dict[str, str | None]:
    expires_at = format_time(key.expires_at) if key.expires_at else None
    return {"scope": key.scope, "description": key.description, "expires_at": expires_at}
