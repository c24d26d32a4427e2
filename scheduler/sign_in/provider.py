"""The client of an OpenID Connect provider: the code flow with PKCE, renewal, and bearer tokens."""

import asyncio
import secrets
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import httpx2
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import AsyncOAuth2Client

from scheduler.sign_in import tokens
from scheduler.sign_in.claims import Claims, Person, read_person
from scheduler.sign_in.discovery import ANSWER_WITHIN_S, Discovery, Metadata, trouble
from scheduler.sign_in.errors import Refused, provider_unavailable
from scheduler.sign_in.options import Flow, SignInOptions
from schemas.errors import Misconfigured

_ClientAuth = Literal["none", "client_secret_basic", "client_secret_post"]
_WITH_SECRET: tuple[_ClientAuth, ...] = ("client_secret_basic", "client_secret_post")
_DEFAULT_LIFETIME_S = 300
_PASSING_ERRORS = ("server_error", "temporarily_unavailable", "too_many_requests", "slow_down")


class Vouched(NamedTuple):
    """A person, and for how long the provider vouches for them."""

    person: Person
    lifetime_s: float
    refresh_token: str | None = None


class Provider:
    def __init__(self, options: SignInOptions, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.options = options
        try:
            self._tls = ssl.create_default_context(cafile=options.ca_file)
        except OSError:
            raise Misconfigured("DUECOURSE_OIDC_CA_FILE holds no certificate that can be read") from None
        self._discovery = Discovery(options.issuer, self._tls, monotonic)

    def close(self) -> None:
        self._discovery.close()

    def is_named_in(self, token: str) -> bool:
        return tokens.claims_to_be_from(self.options.issuer, token)

    async def check_bearer(self, token: str) -> Vouched:
        claims = await tokens.verify(self._discovery, token, self.options.audiences)
        return Vouched(self._person([claims]), claims["exp"] - time.time())

    async def start(self, redirect_uri: str, *, ask_again: bool) -> tuple[str, Flow]:
        """Return the URL to send a browser to. With `ask_again` the provider ignores a sign-in that it remembers."""
        metadata = (await self._discovery.current()).metadata
        flow = Flow(redirect_uri, secrets.token_urlsafe(32), secrets.token_urlsafe(32), secrets.token_urlsafe(48))
        async with self._client("none") as client:
            url, _ = client.create_authorization_url(
                metadata.authorization_endpoint,
                **flow._asdict(),
                scope=self.options.scopes,
                prompt="login" if ask_again else None,
            )
        return url, flow

    async def finish(self, flow: Flow, callback: Mapping[str, str]) -> Vouched:
        """Exchange the code in `callback`, the query with which the provider sent the browser back."""
        if not secrets.compare_digest(callback.get("state", "").encode(), flow.state.encode()):
            raise Refused("the provider's answer belongs to another sign-in")
        metadata = (await self._discovery.current()).metadata
        if callback.get("iss", metadata.issuer) != metadata.issuer:
            raise Refused("the answer comes from another provider")
        if "code" not in callback:
            raise _refusal(callback.get("error"), callback.get("error_description"))
        answer = await self._grant(
            metadata,
            grant_type="authorization_code",
            code=callback["code"],
            redirect_uri=flow.redirect_uri,
            code_verifier=flow.code_verifier,
        )
        identity = await self._identity(answer)
        if identity.get("nonce") != flow.nonce:
            raise Refused("the ID token belongs to another sign-in")
        return await self._vouched(metadata, answer, identity)

    async def renew(self, refresh_token: str) -> Vouched:
        """Ask the provider what it says of a person now."""
        metadata = (await self._discovery.current()).metadata
        answer = await self._grant(metadata, grant_type="refresh_token", refresh_token=refresh_token)
        identity = await self._identity(answer) if answer.get("id_token") else None
        vouched = await self._vouched(metadata, answer, identity)
        return vouched._replace(refresh_token=vouched.refresh_token or refresh_token)

    def _person(self, sources: list[Claims]) -> Person:
        return read_person(self.options.issuer, sources, self.options.rules)

    def _client(self, way: _ClientAuth) -> AsyncOAuth2Client:
        client_id, secret = self.options.client_id, self.options.client_secret
        return AsyncOAuth2Client(client_id, secret, way, code_challenge_method="S256", verify=self._tls)

    async def _grant(self, metadata: Metadata, **parameters: Any) -> Mapping[str, Any]:
        """Call the token endpoint. Discovery does not say how our secret must be sent, so both ways may be tried."""
        ways: list[_ClientAuth] = [*_WITH_SECRET] if self.options.client_secret else ["none"]
        for way in sorted(ways, key=lambda way: way not in metadata.token_endpoint_auth_methods_supported):
            try:
                async with asyncio.timeout(ANSWER_WITHIN_S), self._client(way) as client:
                    return await client.fetch_token(metadata.token_endpoint, **parameters)
            except OAuthError as error:
                if error.error in _PASSING_ERRORS:
                    raise provider_unavailable(f"answered {error.error}") from None
                refusal = _refusal(error.error, error.description)
                if error.error != "invalid_client":
                    break
            except (httpx2.HTTPError, TimeoutError, ValueError) as error:
                raise provider_unavailable(trouble(error)) from None
        raise refusal

    async def _identity(self, answer: Mapping[str, Any]) -> Claims:
        if not isinstance(answer.get("id_token"), str):
            raise Refused("the provider gave no ID token")
        claims = await tokens.verify(self._discovery, answer["id_token"], [self.options.client_id], direct=True)
        if claims.get("azp", self.options.client_id) != self.options.client_id:
            raise Refused("the ID token was issued to another client")
        return claims

    async def _vouched(self, metadata: Metadata, answer: Mapping[str, Any], identity: Claims | None) -> Vouched:
        """Gather a person's claims. Providers differ in where they put groups, so all three places count."""
        access_token = str(answer.get("access_token", ""))
        sources = [identity, await self._userinfo(metadata, access_token)]
        if self.is_named_in(access_token):
            with suppress(Refused):
                sources.append(await tokens.verify(self._discovery, access_token, None))
        given = [claims for claims in sources if claims and isinstance(claims.get("sub"), str)]
        if not given:
            raise Refused("the provider no longer says who you are")
        lifetimes = [identity["exp"] - time.time()] if identity else []
        refresh_token = answer.get("refresh_token")
        if refresh_token and isinstance(answer.get("expires_in"), int):
            lifetimes.append(answer["expires_in"])
        person = self._person([claims for claims in given if claims["sub"] == given[0]["sub"]])
        return Vouched(person, min(lifetimes, default=_DEFAULT_LIFETIME_S), refresh_token)

    async def _userinfo(self, metadata: Metadata, access_token: str) -> Claims | None:
        """Return the claims at the userinfo endpoint, or None if the access token is not good for it."""
        if not metadata.userinfo_endpoint or not access_token:
            return None
        try:
            async with asyncio.timeout(ANSWER_WITHIN_S), httpx2.AsyncClient(verify=self._tls) as client:
                found = await client.get(
                    metadata.userinfo_endpoint, headers={"Authorization": f"Bearer {access_token}"}
                )
            claims = None if found.status_code in (400, 401, 403) else found.raise_for_status().json()
        except (httpx2.HTTPError, TimeoutError) as error:
            raise provider_unavailable(trouble(error)) from None
        except ValueError:  # it is signed, not plain JSON
            return None
        return claims if isinstance(claims, dict) else None


def _refusal(code: object, description: object) -> Refused:
    reason = f"{code or 'it gave no code'}" + (f" ({description})" if description else "")
    return Refused(f"the provider refused: {reason[:400]}")
