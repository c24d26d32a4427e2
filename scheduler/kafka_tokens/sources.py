"""The two sources of tokens. An error's message continues a sentence that starts with the source's name."""

import asyncio
import math
import re
import ssl
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name

import aiohttp
import jwt
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from scheduler.kafka_tokens.cache import FETCH_WITHIN_S
from scheduler.targets.credentials import OAuthClient
from scheduler.targets.oauth import ClientAuth, NoToken, TokenAnswer, request_token
from schemas.errors import Misconfigured, Unavailable, first_line
from schemas.kafka import AccessToken

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 6750, section 2.1
_LATEST_EXPIRY = 10**11  # As seconds this is the year 5138, and as milliseconds 1973.
_PROVIDED = TypeAdapter(tuple[str, FiniteFloat])


class ClientCredentials:
    """Fetches a token by OAuth 2's client credentials grant, as targets do."""

    def __init__(self, client: OAuthClient, ca_file: Path | None) -> None:
        self._client = client
        self._ca_file = ca_file
        self._client_auth: ClientAuth = "basic"  # the way that the server last accepted

    def __call__(self) -> AccessToken:
        asked_at = time.time()
        try:
            issued = asyncio.run(request_token(self._client, self._post, self._client_auth))
        except NoToken as error:
            raise Unavailable(str(error).removeprefix("no OAuth token: the token endpoint ")) from None
        except TimeoutError:
            raise Unavailable("has not answered") from None
        except aiohttp.ClientSSLError:
            raise Unavailable("failed the TLS handshake: check DUECOURSE_KAFKA_SASL_TOKEN_CA_FILE") from None
        except aiohttp.ClientError as error:
            raise Unavailable(f"cannot be reached ({type(error).__name__})") from None
        self._client_auth = issued.client_auth
        return _checked(issued.value, min(asked_at + issued.lifetime_s, _claimed_expiry(issued.value)))

    async def _post(self, headers: Mapping[str, str], form: bytes) -> TokenAnswer:
        tls = ssl.create_default_context(cafile=self._ca_file)
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(FETCH_WITHIN_S)) as session,
            session.post(
                self._client.token_url, data=form, headers=headers, ssl=tls, allow_redirects=False
            ) as response,
        ):
            return TokenAnswer(response.status, None, await response.read())


class TokenProvider:
    """Calls the operator's function, which is named as `module:function`."""

    def __init__(self, name: str) -> None:
        setting = "DUECOURSE_KAFKA_SASL_TOKEN_PROVIDER"
        try:
            self._function: Callable[[], object] = resolve_name(name)
        except Exception as error:
            cause = first_line(error) if isinstance(error, ImportError | AttributeError) else type(error).__name__
            raise Misconfigured(f"{setting}: cannot import {name}: {cause}") from None
        if not callable(self._function):
            raise Misconfigured(f"{setting}: {name} is not a function")

    def __call__(self) -> AccessToken:
        provided = self._function()
        try:
            return _checked(*_PROVIDED.validate_python(provided))
        except ValidationError:
            raise Unavailable("must return the token and its expiry, in seconds since 1970") from None


def _claimed_expiry(token: str) -> float:
    """Return the `exp` of a token that is a JWT, at which brokers end its sessions, or else infinity."""
    try:
        return float(jwt.decode(token, options={"verify_signature": False})["exp"])
    except (jwt.InvalidTokenError, KeyError):
        return math.inf


def _checked(token: str, expires_at: float) -> AccessToken:
    if not _BEARER_TOKEN.fullmatch(token):
        raise Unavailable("gave a token that is empty, or has characters that a bearer token cannot have")
    if expires_at > _LATEST_EXPIRY:
        raise Unavailable("gave an expiry in milliseconds: it must be in seconds")
    if expires_at <= time.time():
        raise Unavailable("gave a token that has expired")
    return AccessToken(token, expires_at)
