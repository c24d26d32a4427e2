"""Authentication and authorisation."""

import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum

from scheduler.api.limiters import RateLimit, TenantLimiter
from scheduler.api.problems import Unauthenticated
from scheduler.ids import parse_run_id
from scheduler.operations.keys import KEY_PREFIX, hash_token
from scheduler.operations.transactions import Resources
from scheduler.run_tokens import read_token
from scheduler.settings import Settings
from scheduler.storage import keys
from schemas.errors import Forbidden, NotFound
from schemas.times import format_time
from schemas.vocabulary import Scope


class Access(Enum):
    """The least permission that a route needs. The operator's token passes all."""

    READ = "any key"
    WRITE = "a write key"
    REPORT = "a write key, or the token of one of the run's attempts"
    OPERATOR = "the operator's token"


@dataclass(frozen=True)
class Caller:
    actor: str
    tenants: Mapping[str, Scope] = field(default_factory=dict)  # empty for an operator, who may write in all
    is_operator: bool = False
    is_person: bool = False
    name: str | None = None  # a person's name, or a key's description
    expires_at: datetime | None = None
    run_id: str | None = None  # for a run token

    @property
    def tenant_id(self) -> str | None:
        """The caller's one tenant. None for an operator, and for a person with several."""
        return next(iter(self.tenants)) if len(self.tenants) == 1 else None

    @property
    def scope(self) -> Scope:
        """What the caller may do in all of its tenants."""
        return "read" if "read" in self.tenants.values() else "write"

    def may_see(self, tenant_id: str) -> bool:
        return self.is_operator or tenant_id in self.tenants

    def within(self, tenant_id: str) -> "Caller":
        """Return the caller as it is in one tenant that it may see."""
        return replace(self, tenants={tenant_id: self.tenants[tenant_id]}) if len(self.tenants) > 1 else self


class Authenticator:
    def __init__(self, settings: Settings, resources: Resources) -> None:
        self._operator_hash = hash_token(settings.operator_token())
        self._resources = resources
        self._rate_limit = RateLimit(settings.api_rate_limit)
        self._lookups = TenantLimiter(2)  # for each token, so that one caller's burst does not queue on the pool

    async def identify(self, authorization: str) -> Caller:
        """Return the caller. A key is looked up on every request, so that a revocation takes effect at once."""
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            raise Unauthenticated("send a token in the header `Authorization: Bearer …`", cause="token_missing")
        digest = hash_token(token)
        if hmac.compare_digest(digest, self._operator_hash):
            return Caller("operator", is_operator=True)
        self._rate_limit.admit(digest, time.monotonic())
        async with self._lookups.take(digest.hex()):
            caller = await (
                self._caller_with_key(digest) if token.startswith(KEY_PREFIX) else self._caller_with_run_token(token)
            )
        if caller is None:
            raise Unauthenticated("the token is not known, or has been revoked")
        return caller

    async def _caller_with_key(self, digest: bytes) -> Caller | None:
        async with self._resources.database.connection() as conn:
            key = await keys.find(conn, digest)
            if key is None:
                return None
            if key.expires_at and key.has_expired(await self._resources.clock.now(conn)):
                raise Unauthenticated(f"the key expired at {format_time(key.expires_at)}", cause="token_expired")
        return Caller(f"key:{key.key_id}", {key.tenant_id: key.scope}, name=key.description, expires_at=key.expires_at)

    async def _caller_with_run_token(self, token: str) -> Caller | None:
        claims = read_token(self._resources.key_ring, token) if token.isascii() else None
        if claims is None:
            return None
        async with self._resources.database.connection() as conn:
            issued = await keys.attempt_has_token(conn, parse_run_id(claims.tenant_id, claims.run_id), claims.jti)
        return Caller("run-token", {claims.tenant_id: "write"}, run_id=claims.run_id) if issued else None


def authorize(caller: Caller, access: Access, path: Mapping[str, str]) -> None:
    """Refuse a caller that may not use the route. This reads nothing, so a refusal cannot reveal what exists."""
    if caller.is_operator:
        return
    if caller.run_id is not None:
        if access is not Access.REPORT or (path["tenant"], path["id"]) != (caller.tenant_id, caller.run_id):
            raise Forbidden(
                "a run token is good only for its own run's outcome and heartbeat", cause="run_token_misused"
            )
    elif access is Access.OPERATOR:
        raise Forbidden("this route needs the operator's token", cause="operator_only")
    elif path.get("tenant", caller.tenant_id) != caller.tenant_id:
        raise NotFound(f"this key sees only the tenant {caller.tenant_id}")
    elif access is not Access.READ and caller.scope != "write":
        raise Forbidden("this key may only read; the route needs a write key", cause="read_only_key")
