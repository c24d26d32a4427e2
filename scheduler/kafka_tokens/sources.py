"""The two sources of tokens. An error's message continues a sentence that starts with the source's name."""

import asyncio
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from urllib.parse import quote_plus

import aiohttp
import jwt
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from scheduler.kafka_tokens.cache import FETCH_WITHIN_S
from schemas.errors import Misconfigured, Unavailable, first_line
from schemas.kafka import AccessToken

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 6750, section 2.1
_ASSUMED_LIFE_S = 300
_LATEST_EXPIRY = 10**11  # As seconds this is the year 5138, and as milliseconds 1973.
_PROVIDED = TypeAdapter(tuple[str, FiniteFloat])


class _Grant(BaseModel):
    access_token: str
    expires_in: FiniteFloat | None = None


class _Refusal(BaseModel):
    """Only the code is read, because a description may repeat what we sent."""

    error: str = Field(pattern=r"^[a-z_]{1,40}$")


@dataclass(frozen=True)
class ClientCredentials:
    """Fetches a token by OAuth 2's client credentials grant."""

    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    scope: str | None = None
    ca_file: Path | None = None

    def __call__(self) -> AccessToken:
        asked_at = time.time()
        try:
            grant = _Grant.model_validate_json(asyncio.run(self._request()))
        except ValidationError:
            raise Unavailable("did not answer with an access_token in JSON") from None
        except TimeoutError:
            raise Unavailable("has not answered") from None
        except aiohttp.ClientSSLError:
            raise Unavailable("failed the TLS handshake: check DUECOURSE_KAFKA_SASL_TOKEN_CA_FILE") from None
        except aiohttp.ClientError as error:
            raise Unavailable(f"cannot be reached ({type(error).__name__})") from None
        if grant.expires_in is None:
            return _checked(grant.access_token, _claimed_expiry(grant.access_token) or asked_at + _ASSUMED_LIFE_S)
        return _checked(grant.access_token, asked_at + grant.expires_in)

    async def _request(self) -> bytes:
        form = {"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {})
        login = aiohttp.encode_basic_auth(quote_plus(self.client_id), quote_plus(self.client_secret))
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(FETCH_WITHIN_S)) as session,
            session.post(
                self.token_url,
                data=form,
                headers={"Authorization": login, "Accept": "application/json"},
                ssl=ssl.create_default_context(cafile=self.ca_file) if self.ca_file else True,
                allow_redirects=False,
            ) as response,
        ):
            body = await response.read()
        if response.status != 200:
            raise Unavailable(_describe_refusal(response.status, body))
        return body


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


def _describe_refusal(status: int, body: bytes) -> str:
    try:
        answer = f"answered {status} {_Refusal.model_validate_json(body).error}"
    except ValidationError:
        answer = f"answered {status}"
    if status in (400, 401, 403):
        return f"{answer}: check DUECOURSE_KAFKA_SASL_CLIENT_ID, …_CLIENT_SECRET and …_SCOPE"
    return answer


def _claimed_expiry(token: str) -> float | None:
    """Return the `exp` of a token that is a JWT."""
    try:
        return float(jwt.decode(token, options={"verify_signature": False})["exp"])
    except (jwt.InvalidTokenError, KeyError):
        return None


def _checked(token: str, expires_at: float) -> AccessToken:
    if not _BEARER_TOKEN.fullmatch(token):
        raise Unavailable("gave a token that is empty, or has characters that a bearer token cannot have")
    if expires_at > _LATEST_EXPIRY:
        raise Unavailable("gave an expiry in milliseconds: it must be in seconds")
    if expires_at <= time.time():
        raise Unavailable("gave a token that has expired")
    return AccessToken(token, expires_at)
