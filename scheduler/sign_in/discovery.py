"""A provider's endpoints and signing keys: fetched when first needed, cached, and fetched again at a bounded rate."""

import asyncio
import logging
import math
import ssl
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx2
from pydantic import BaseModel, ValidationError

from scheduler.sign_in.errors import provider_unavailable
from scheduler.sign_in.options import SafeUrl
from schemas.errors import Unavailable

log = logging.getLogger(__name__)

ANSWER_WITHIN_S = 5
FRESH_FOR_S = 300
USABLE_FOR_S = 3600  # while the provider is down
RETRY_AFTER_S = 5
SEARCH_EVERY_S = 10
_PATIENCE_S = 1  # how long a request waits for a fetch that it can do without


class Metadata(BaseModel):
    issuer: str
    authorization_endpoint: SafeUrl
    token_endpoint: SafeUrl
    jwks_uri: SafeUrl
    userinfo_endpoint: SafeUrl | None = None
    token_endpoint_auth_methods_supported: list[str] = []


class _KeySet(BaseModel):
    keys: list[dict[str, Any]]


class Published(NamedTuple):
    metadata: Metadata
    keys: list[dict[str, Any]]  # JWKs


class Discovery:
    """The cache of one process. `monotonic` is its clock."""

    def __init__(self, issuer: str, tls: ssl.SSLContext, monotonic: Callable[[], float]) -> None:
        self._issuer = issuer.rstrip("/")
        self._tls = tls
        self._monotonic = monotonic
        self._published: Published | None = None
        self._failure: str | None = None  # of the last fetch
        self._fetched_at = self._failed_at = self._searched_at = -math.inf
        self._fetch_task: asyncio.Task[None] | None = None

    async def current(self) -> Published:
        """Return what the provider publishes, from the cache if that is fresh or the provider is down."""
        if self._age() > FRESH_FOR_S and (task := self._start_fetch()):
            await asyncio.wait([task], timeout=_PATIENCE_S if self._age() < USABLE_FOR_S else None)
        if self._published is None or self._age() >= USABLE_FOR_S:
            raise provider_unavailable(str(self._failure))
        return self._published

    async def with_new_keys(self, *, at_once: bool = False) -> Published:
        """Fetch again, because no cached key fits a token. Anyone can send one, so this is rare unless `at_once`."""
        if (at_once or self._monotonic() - self._searched_at >= SEARCH_EVERY_S) and self._start_fetch():
            self._searched_at = self._monotonic()
        if self._fetch_task:
            await asyncio.wait([self._fetch_task])
        if self._failure or self._published is None:
            raise provider_unavailable(str(self._failure))
        return self._published

    def close(self) -> None:
        if self._fetch_task:
            self._fetch_task.cancel()

    def _age(self) -> float:
        return self._monotonic() - self._fetched_at

    def _start_fetch(self) -> asyncio.Task[None] | None:
        """Return the fetch that is under way, starting one unless the last has only just failed."""
        if self._fetch_task is None and self._monotonic() - self._failed_at >= RETRY_AFTER_S:
            self._fetch_task = asyncio.create_task(self._fetch())
        return self._fetch_task

    async def _fetch(self) -> None:
        try:
            self._published = await self._read()
            self._fetched_at, self._failure = self._monotonic(), None
        except Unavailable as error:
            self._failed_at, self._failure = self._monotonic(), str(error)
            log.warning("cannot read the sign-in provider's keys", extra={"cause": f"it {error}"})
        finally:
            self._fetch_task = None

    async def _read(self) -> Published:
        try:
            async with asyncio.timeout(ANSWER_WITHIN_S), httpx2.AsyncClient(verify=self._tls) as client:
                found = await client.get(f"{self._issuer}/.well-known/openid-configuration")
                metadata = Metadata.model_validate_json(found.raise_for_status().content)
                if metadata.issuer.rstrip("/") != self._issuer:
                    raise Unavailable(f"calls itself {metadata.issuer}, which is not DUECOURSE_OIDC_ISSUER")
                found = await client.get(metadata.jwks_uri)
                return Published(metadata, _KeySet.model_validate_json(found.raise_for_status().content).keys)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "its text"
            raise Unavailable(f"publishes a document that cannot be used ({place}: {fault['msg']})") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise Unavailable(trouble(error)) from None


def trouble(error: Exception) -> str:
    """Say what went wrong with a call, in words that follow "the provider"."""
    if isinstance(error, httpx2.HTTPStatusError):
        return f"answered {error.response.status_code} at {error.request.url.path}"
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        return "has not answered"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "has a certificate that is not trusted: check DUECOURSE_OIDC_CA_FILE"
    return f"cannot be reached ({type(error).__name__})"
