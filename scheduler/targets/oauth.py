"""One request for an OAuth 2.0 token, by the client credentials grant.

Nobody has verified a token URL, so no error here repeats its answer, apart from the status and a standard error code.
"""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple
from urllib.parse import quote

from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error

from scheduler.targets.credentials import OAuthClient
from scheduler.targets.responses import parse_retry_after
from scheduler.targets.sender import SendResult
from schemas.errors import DuecourseError

DEFAULT_LIFETIME_S = 300
MAX_LIFETIME_S = 86_400

_TOKEN = re.compile(r"[\x21-\x7e]([\x20-\x7e]{0,16382}[\x21-\x7e])?")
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
    refusals: list[NoToken] = []
    for way in ways:
        answer = await post(*_request(client, way))
        try:
            return IssuedToken(*_read(client, answer), way)
        except NoToken as refusal:
            if answer.status not in _CLIENT_REFUSED and not _error_code(client, answer):
                raise
            refusals.append(refusal)
    # A server that knew the client in one of the ways has said what is really wrong.
    raise min(refusals, key=lambda refusal: "invalid_client" in str(refusal) or "invalid_request" in str(refusal))


def _request(client: OAuthClient, way: ClientAuth) -> tuple[dict[str, str], bytes]:
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if way != "form":
        headers["Authorization"] = _basic(client, way)
    form = BackendApplicationClient(client.client_id).prepare_request_body(
        scope=client.scope,
        audience=client.audience,
        include_client_id=way == "form",
        client_secret=client.client_secret if way == "form" else None,
    )
    return headers, form.encode()


def _basic(client: OAuthClient, way: ClientAuth) -> str:
    parts = [quote(part, safe="") if way == "basic" else part for part in (client.client_id, client.client_secret)]
    return "Basic " + base64.b64encode(":".join(parts).encode()).decode()


def _parse(client: OAuthClient, body: bytes | None) -> Mapping[str, object]:
    """Return the fields of a token response, or only `error`, or nothing if it is neither."""
    try:
        # Without the scope that was asked for, because the library raises if the server grants another.
        text = (body or b"").decode("utf-8-sig")
        return BackendApplicationClient(client.client_id).parse_request_body_response(text)
    except OAuth2Error as error:
        return {"error": error.error}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):  # JSON of another shape
        return {}


def _error_code(client: OAuthClient, answer: TokenAnswer) -> str | None:
    code = _parse(client, answer.body).get("error") if answer.status < 429 else None
    return next((known for known in _ERROR_CODES if known == code), None)


def _read(client: OAuthClient, answer: TokenAnswer) -> tuple[str, float]:
    """Return the answer's token and its lifetime, or raise `NoToken`."""
    fields = _parse(client, answer.body)
    token, lifetime_s = fields.get("access_token"), fields.get("expires_in")
    code = _error_code(client, answer)
    if code or not 200 <= answer.status < 300:
        why = f"answered {answer.status}" + (f" ({code})" if code else "")
        why += ", and redirects are not followed" if 300 <= answer.status < 400 else ""
    elif answer.body is None:
        why = "gave an answer that is over the limit"
    elif not isinstance(token, str):
        why = "gave an answer that is not a token response"
    elif not _TOKEN.fullmatch(token):
        why = "gave a token that cannot be sent in a header"
    elif isinstance(lifetime_s, int) and lifetime_s > 0:
        return token, min(lifetime_s, MAX_LIFETIME_S)
    else:
        return token, DEFAULT_LIFETIME_S
    wait_s = parse_retry_after(answer.retry_after, datetime.now(UTC)) if answer.retry_after else None
    raise no_token(SendResult("http_error", error=f"the token endpoint {why}", retry_after_s=wait_s))
