"""People: the sessions that a sign-in opens, and what a session or a provider's token may do."""

import asyncio
import secrets
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from cachetools import TTLCache

from scheduler.api.caller import Caller
from scheduler.api.limiters import TenantLimiter
from scheduler.api.problems import Unauthenticated
from scheduler.key_ring import KeyRing
from scheduler.operations.keys import hash_token
from scheduler.operations.transactions import Resources
from scheduler.sign_in.claims import Person
from scheduler.sign_in.errors import Refused, provider_unavailable
from scheduler.sign_in.rules import rights_of
from scheduler.storage import actor_names, sessions
from scheduler.storage.database import Connection
from scheduler.storage.sessions import Session
from scheduler.storage.tenants import load_policies
from schemas.errors import Forbidden, Unavailable

if TYPE_CHECKING:
    from scheduler.sign_in.provider import Provider, Vouched

SESSION_PREFIX = "dcs_"
_RENEWAL_WITHIN_S = 30
_RENEWAL_POLL_S = 0.1
_SHORTEST_RENEWAL_S = 5
_RENEWAL_RETRY_S = 5


class People:
    """No database connection is held while the provider is asked, so a slow provider cannot hold up keys."""

    def __init__(self, provider: "Provider", resources: Resources) -> None:
        self.provider = provider
        self.sign_ins = TenantLimiter(8)  # anyone can make us call the provider
        self._resources = resources
        self._saved_names: TTLCache[str, str] = TTLCache(10_000, ttl=600)
        # By session, so that the requests behind one that waited for the provider do not each wait again.
        self._failed_renewals: TTLCache[bytes, str] = TTLCache(10_000, ttl=_RENEWAL_RETRY_S)

    async def open_session(self, vouched: "Vouched") -> str:
        """Return the token of a new session, or refuse a person to whom the rules give nothing."""
        token = SESSION_PREFIX + secrets.token_urlsafe(32)
        async with self._resources.database.transaction() as conn:
            now = await self._resources.clock.now(conn)
            session = _session(token, vouched, now, now + timedelta(hours=self.provider.options.session_hours))
            if session.refresh_token is None:
                session = session._replace(expires_at=min(session.expires_at, session.vouched_until))
            await self._caller(conn, session.actor, session.name, session.claims, session.expires_at)
            await sessions.insert(conn, hash_token(token), session)
            await _save_name(conn, vouched.person, now)
        return token

    async def with_bearer(self, token: str) -> Caller:
        """Return the caller who has a token from the provider."""
        person, lifetime_s, _ = await self.provider.check_bearer(token)
        async with self._resources.database.connection() as conn:
            now = await self._resources.clock.now(conn)
            expires_at = now + timedelta(seconds=lifetime_s)
            caller = await self._caller(conn, person.actor, person.name, person.values, expires_at)
            if self._saved_names.get(person.actor) != person.name:
                await _save_name(conn, person, now)
                self._saved_names[person.actor] = person.name
        return caller

    async def with_session(self, token: str) -> Caller:
        """Return the caller who has a session's token, asking the provider first if its word has run out."""
        token_hash, deadline = hash_token(token), asyncio.get_running_loop().time() + _RENEWAL_WITHIN_S
        while asyncio.get_running_loop().time() < deadline:
            async with self._resources.database.connection() as conn:
                session, now = await sessions.find(conn, token_hash), await self._resources.clock.now(conn)
                if session is None or session.expires_at <= now:
                    raise Unauthenticated("the session has ended; sign in again", cause="token_expired")
                if now < session.vouched_until:
                    return await self._caller(conn, session.actor, session.name, session.claims, session.expires_at)
                if why := self._failed_renewals.get(token_hash):
                    raise Unavailable(why, cause="provider_unavailable")
                claimed = await sessions.claim_renewal(conn, token_hash, session, _RENEWAL_WITHIN_S)
            await (self._renew(token, session, now) if claimed else asyncio.sleep(_RENEWAL_POLL_S))
        raise provider_unavailable("is taking too long to renew the session")

    async def _renew(self, token: str, session: Session, now: datetime) -> None:
        assert session.refresh_token is not None  # without one, the session expires with the provider's word
        database = self._resources.database
        try:
            if why := self._failed_renewals.get(hash_token(token)):  # That renewal ended while this one was claimed.
                raise Unavailable(why, cause="provider_unavailable")
            vouched = await self.provider.renew(KeyRing([token]).decrypt(session.actor, session.refresh_token).decode())
            if vouched.person.actor != session.actor:
                raise Refused("the provider named another person")
            session = _session(token, vouched, now, session.expires_at)
        except Refused as refusal:
            async with database.connection() as conn:
                await sessions.delete(conn, hash_token(token))
            raise Unauthenticated(
                f"the session has ended, as {refusal}; sign in again", cause="token_expired"
            ) from None
        except Unavailable as error:
            self._failed_renewals[hash_token(token)] = str(error)
            raise
        finally:
            async with database.connection() as conn:
                await sessions.end_renewal(conn, hash_token(token), session)

    async def _caller(
        self, conn: Connection, actor: str, name: str, claims: dict[str, list[str]], expires_at: datetime
    ) -> Caller:
        """Apply today's rules. Like a key, the caller that results is proof that its tenants exist."""
        is_operator, mapped = rights_of(self.provider.options.rules, claims)
        policies = await load_policies(conn, list(mapped)) if mapped else {}
        usable = {each for each, policy in policies.items() if not policy.deleted and not policy.offboarded}
        tenants = {each: scope for each, scope in mapped.items() if each in usable}
        if not is_operator and not tenants:
            why = "your tenants do not exist or were deleted" if mapped else "no rule gives you a role or a tenant"
            raise Forbidden(f"you are {name}, but {why}. Ask the operator for access", cause="no_access")
        return Caller(actor, tenants, is_operator=is_operator, is_person=True, name=name, expires_at=expires_at)


def _session(token: str, vouched: "Vouched", now: datetime, expires_at: datetime) -> Session:
    person, refresh_token = vouched.person, vouched.refresh_token
    encrypted = KeyRing([token]).encrypt(person.actor, refresh_token.encode()) if refresh_token else None
    vouched_until = min(now + timedelta(seconds=max(vouched.lifetime_s, _SHORTEST_RENEWAL_S)), expires_at)
    return Session(person.actor, person.name, person.values, encrypted, vouched_until, expires_at)


async def _save_name(conn: Connection, person: Person, now: datetime) -> None:
    await actor_names.save_person(conn, person.actor, person.name, now, replace=person.has_name)
