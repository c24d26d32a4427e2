"""One request for an OAuth 2.0 token, by the client credentials grant.

Nobody has verified a token URL, so no error here repeats its answer, apart from the status and a standard error code.
"""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple
from urllib.parse import quote, urlencode

from scheduler.targets.credentials import OAuthClient
from scheduler.targets.responses import parse_retry_after
from scheduler.targets.sender import SendResult
from schemas.errors import DuecourseError
from schemas.json_text import MalformedJson, load_json

DEFAULT_LIFETIME_S = 300
MAX_LIFETIME_S = 86_400

_TOKEN = re.compile(r"[\x21-\x7e]([\x20-\x7e]{0,16382}[\x21-\x7e])?")
_SECONDS = re.compile(r"\d+(\.\d+)?", re.ASCII)
_CLIENT_REFUSED = (400, 401, 403)
_ERROR_CODES = (
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
)

# RFC 6749 escapes the id and the secret inside Basic authentication, but many servers do not unescape them.
ClientAuth = Literal["basic", "form", "unescaped_basic"]
_CLIENT_AUTHS: tuple[ClientAuth, ...] = ("basic", "form", "unescaped_basic")


class TokenAnswer(NamedTuple):
    status: int
    retry_after: str | None
    body: bytes | None  # None if it is over the limit


# Posts headers and a body to the token URL. It raises `NoToken` if no answer comes.
PostForm = Callable[[Mapping[str, str], bytes], Awaitable[TokenAnswer]]


class _Fields(NamedTuple):
    access_token: object
    lifetime_s: float
    error: str | None  # only a standard code


class IssuedToken(NamedTuple):
    value: str
    lifetime_s: float
    client_auth: ClientAuth  # the way that the server accepted


class NoToken(DuecourseError):
    """The token endpoint gave no token. `result` is that of the attempt that needed one."""

    def __init__(self, result: SendResult) -> None:
        super().__init__(result.error)
        self.result = result


def no_token(cause: SendResult) -> NoToken:
    return NoToken(replace(cause, error=f"no OAuth token: {cause.error}"))


async def request_token(client: OAuthClient, post: PostForm, first: ClientAuth) -> IssuedToken:
    """Return a new token. While the server refuses the client, try the other ways of authenticating it."""
    ways = sorted(_CLIENT_AUTHS, key=lambda way: way != first)
    if _basic(client, "basic") == _basic(client, "unescaped_basic"):
        ways.remove("unescaped_basic")
    refusals: list[tuple[bool, NoToken]] = []
    for way in ways:
        answer = await post(*_request(client, way))
        fields = _parse(answer.body)
        if (fault := _fault(answer, fields)) is None:
            return IssuedToken(str(fields.access_token), fields.lifetime_s, way)
        wait_s = parse_retry_after(answer.retry_after, datetime.now(UTC)) if answer.retry_after else None
        failure = no_token(SendResult("http_error", error=f"the token endpoint {fault}", retry_after_s=wait_s))
        if answer.status not in _CLIENT_REFUSED and not (answer.status < 300 and fields.error):
            raise failure
        refusals.append((fields.error in (None, "invalid_client", "invalid_request"), failure))
    # A server that knew the client in one of the ways has said what is really wrong, such as the scope.
    raise min(refusals, key=lambda refusal: refusal[0])[1]


def _request(client: OAuthClient, way: ClientAuth) -> tuple[dict[str, str], bytes]:
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    form = {"grant_type": "client_credentials", "scope": client.scope, "audience": client.audience}
    if way == "form":
        form |= {"client_id": client.client_id, "client_secret": client.client_secret}
    else:
        headers["Authorization"] = _basic(client, way)
    return headers, urlencode({name: value for name, value in form.items() if value}).encode()


def _basic(client: OAuthClient, way: ClientAuth) -> str:
    parts = [quote(part, safe="") if way == "basic" else part for part in (client.client_id, client.client_secret)]
    return "Basic " + base64.b64encode(":".join(parts).encode()).decode()


def _parse(body: bytes | None) -> _Fields:
    """Read a token response. A good token is kept in spite of an odd `expires_in` or a null `error`."""
    try:
        document = load_json(body or b"", exact=False)
    except MalformedJson:
        document = None
    fields = document if isinstance(document, dict) else {}
    stated = _SECONDS.fullmatch(str(fields.get("expires_in")).strip())
    lifetime_s = min(float(stated[0]) if stated else 0, MAX_LIFETIME_S)
    error = next((code for code in _ERROR_CODES if code == fields.get("error")), None)
    return _Fields(fields.get("access_token"), lifetime_s if lifetime_s >= 1 else DEFAULT_LIFETIME_S, error)


def _fault(answer: TokenAnswer, fields: _Fields) -> str | None:
    """Return why the answer has no token that can be used, or None if it has one."""
    if 300 <= answer.status < 400:
        return f"answered {answer.status}, and redirects are not followed"
    if fields.error or not 200 <= answer.status < 300:
        return f"answered {answer.status}" + (f" ({fields.error})" if fields.error else "")
    if answer.body is None:
        return "gave an answer that is over the limit"
    if not isinstance(fields.access_token, str):
        return "gave an answer that is not a token response"
    return None if _TOKEN.fullmatch(fields.access_token) else "gave a token that cannot be sent in a header"
