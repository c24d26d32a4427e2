"""Authentication and authorisation."""

import hmac
import itertools
import time
from collections.abc import Mapping
from enum import Enum

from cachetools import LRUCache

from scheduler.api.caller import Caller
from scheduler.api.limiters import RateLimit, TenantLimiter
from scheduler.api.people import SESSION_PREFIX, People
from scheduler.api.problems import Unauthenticated
from scheduler.ids import parse_run_id
from scheduler.operations.keys import KEY_PREFIX, hash_token
from scheduler.operations.transactions import Resources
from scheduler.run_tokens import read_token
from scheduler.settings import Settings
from scheduler.sign_in.errors import Refused
from scheduler.storage import keys
from schemas.errors import Forbidden, NotFound
from schemas.times import format_time


class Access(Enum):
    """The least permission that a route needs. The operator's token passes all."""

    PUBLIC = "no token"
    READ = "any key"
    WRITE = "a write key"
    REPORT = "a write key, or the token of one of the run's attempts"
    OPERATOR = "the operator's token"


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("send a token in the header `Authorization: Bearer …`", cause="token_missing")
    return token.strip()


class Authenticator:
    def __init__(self, settings: Settings, resources: Resources) -> None:
        self._operator_hash = hash_token(settings.operator_token())
        self._resources = resources
        self._rate_limit = RateLimit(settings.api_rate_limit)
        self._lookups = TenantLimiter(2)  # for each token, so that one caller's burst does not queue on the pool
        self._ticks = itertools.count()
        self._last_found: LRUCache[bytes, tuple[int, Caller]] = LRUCache(1024)  # with the tick of that look-up's start
        self.anonymous_queries = TenantLimiter(1)
        self.people: People | None = None
        if options := settings.sign_in():
            from scheduler.sign_in.provider import Provider  # its libraries are loaded only where they are needed

            self.people = People(Provider(options), resources)

    async def identify(self, authorization: str) -> Caller:
        """Return the caller. A key is looked up after each request arrives, so a revocation takes effect at once."""
        token = bearer_token(authorization)
        digest = hash_token(token)
        if hmac.compare_digest(digest, self._operator_hash):
            return Caller("operator", is_operator=True)
        self._rate_limit.admit(digest, time.monotonic())
        caller = await self._look_up_in_turn(token, digest)
        if caller is None:
            raise Unauthenticated("the token is not known, or has been revoked")
        if caller.is_person:  # who can get any number of tokens
            self._rate_limit.admit(caller.actor.encode(), time.monotonic())
        return caller

    async def _look_up_in_turn(self, token: str, digest: bytes) -> Caller | None:
        """Wait for the token's turn. A look-up that began during the wait answers for this request too."""
        arrived = next(self._ticks)
        async with self._lookups.take(digest.hex()):
            if (found := self._last_found.get(digest)) and found[0] > arrived:
                return found[1]
            began = next(self._ticks)
            if caller := await self._look_up(token, digest):
                self._last_found[digest] = began, caller
            return caller

    async def _look_up(self, token: str, digest: bytes) -> Caller | None:
        if token.startswith(KEY_PREFIX):
            return await self._caller_with_key(digest)
        if self.people and token.startswith(SESSION_PREFIX):
            return await self.people.with_session(token)
        if self.people and self.people.provider.is_named_in(token):
            try:
                return await self.people.with_bearer(token)
            except Refused as refusal:
                raise Unauthenticated(str(refusal), cause=refusal.cause) from None
        return await self._caller_with_run_token(token)

    async def _caller_with_key(self, digest: bytes) -> Caller | None:
        async with self._resources.database.connection() as conn:
            if (found := await keys.find(conn, digest)) is None:
                return None
            key = found.key
            if key.expires_at and key.has_expired(await self._resources.clock.now(conn)):
                raise Unauthenticated(f"the key expired at {format_time(key.expires_at)}", cause="token_expired")
            if found.offboarded:
                raise Unauthenticated("the platform has deleted this key's tenant", cause="token_disabled")
        return Caller(f"key:{key.key_id}", {key.tenant_id: key.scope}, name=key.description, expires_at=key.expires_at)

    async def _caller_with_run_token(self, token: str) -> Caller | None:
        claims = read_token(self._resources.key_ring, token) if token.isascii() else None
        if claims is None:
            return None
        async with self._resources.database.connection() as conn:
            issued = await keys.attempt_has_token(conn, parse_run_id(claims.tenant_id, claims.run_id), claims.jti)
        return Caller("run-token", {claims.tenant_id: "write"}, run_id=claims.run_id) if issued else None


def authorize(caller: Caller, access: Access, path: Mapping[str, str]) -> Caller:
    """Return the caller as it is in the path's tenant, or refuse it.

    This reads nothing, so a refusal cannot reveal what exists.
    """
    if caller.is_operator:
        return caller
    if caller.run_id is not None:
        if access is not Access.REPORT or (path["tenant"], path["id"]) != (caller.tenant_id, caller.run_id):
            raise Forbidden(
                "a run token is good only for its own run's outcome and heartbeat", cause="run_token_misused"
            )
        return caller
    if access is Access.OPERATOR:
        needed = "role" if caller.is_person else "token"
        raise Forbidden(f"this route needs the operator's {needed}", cause="operator_only")
    if "tenant" in path:
        if not caller.may_see(path["tenant"]):
            own = f"this key sees only the tenant {caller.tenant_id}"
            raise NotFound("that is none of your tenants; /v1/whoami lists them" if caller.is_person else own)
        caller = caller.within(path["tenant"])
    if access is not Access.READ and caller.scope != "write":
        own = "this key may only read; the route needs a write key"
        raise Forbidden("you may only read in this tenant" if caller.is_person else own, cause="read_only_key")
    return caller
