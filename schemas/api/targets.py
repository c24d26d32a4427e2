"""Targets: where runs are delivered."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from schemas.api.base import Body
from schemas.api.views import Time, View
from schemas.schedule_fields import DAY_S
from schemas.vocabulary import BodyFormat, HttpMethod, SlowdownCause, TargetKind, VerificationState

MAX_SIGNING_SECRETS = 10
MAX_PEM_LENGTH = 64 * 1024

_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[\x20-\x7e]*)?", re.ASCII)


def _check_media_type(text: str) -> str:
    if not _MEDIA_TYPE.fullmatch(text):
        raise ValueError("must be a media type, such as application/xml or text/csv; charset=utf-8")
    return text


def _check_one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not contain line breaks or control characters")
    return text


_Line = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(_check_one_line)]
Credential = Literal["oauth2", "ca", "client_cert"]


class AuthBody(Body):
    """OAuth 2.0 client credentials. Each request carries a token from `token_url`."""

    type: Literal["oauth2"]
    token_url: str = Field(min_length=1, max_length=2048)
    client_id: _Line
    client_secret: _Line = Field(repr=False)
    scope: _Line | None = Field(None, description="Several are separated by spaces.")
    audience: _Line | None = Field(None, description="For a server that wants this parameter.")


class TlsBody(Body):
    """PEM text. It also serves the token URL and the challenge."""

    ca: str | None = Field(None, max_length=MAX_PEM_LENGTH, description="CAs to trust, beside the system's.")
    client_cert: str | None = Field(None, max_length=MAX_PEM_LENGTH, description="With its intermediate certificates.")
    client_key: str | None = Field(
        None,
        max_length=MAX_PEM_LENGTH,
        repr=False,
        description="Without a passphrase. By default, the key in `client_cert`.",
    )


class TargetBody(Body):
    kind: TargetKind
    endpoint: str = Field(min_length=1, max_length=2048, description="A URL, a granted topic or a granted command.")
    headers: dict[str, str] | None = Field(
        None,
        description="For `http`. Stored encrypted, never shown, and sent only to this URL. If omitted, the stored ones "
        "stay, unless the URL has another origin.",
    )
    method: HttpMethod | None = Field(None, description="For `http`: `POST` by default. A `GET` has no body.")
    body: BodyFormat = Field("envelope", description="With `payload`, an `http` or `queue` target gets only that.")
    content_type: Annotated[str, Field(max_length=255), AfterValidator(_check_media_type)] | None = Field(
        None, description="For `http`. By default it is the one that fits the body."
    )
    timeout_s: float | None = Field(
        None, gt=0, le=3600, description="For one attempt: 10 by default and at most 60; for `exec`, 3600."
    )
    auth: AuthBody | None = Field(None, description="For `http`. Stored and kept as `headers` are. Null removes it.")
    tls: TlsBody | None = Field(None, description="For `http`. Stored and kept as `headers` are. Null removes it.")
    rate_per_s: float | None = Field(None, ge=0.01, le=100_000, description="The most attempts that start in a second.")
    max_inflight: int | None = Field(None, ge=1, le=100_000, description="The most attempts at once.")
    retry_statuses: list[Annotated[int, Field(ge=300, le=599)]] | None = Field(
        None, max_length=300, description="For `http`: statuses to retry, beside 408, 425, 429 and 5xx."
    )
    verified: bool = Field(False, description="The operator vouches for the endpoint.")


class RotateBody(Body):
    overlap_s: int = Field(
        DAY_S,
        ge=0,
        le=30 * DAY_S,
        description="How long the old secret also signs. Earlier secrets keep their own overlaps, and at most "
        f"{MAX_SIGNING_SECRETS} sign at once. 0 revokes the old secret and all earlier ones.",
    )


class TargetView(View):
    id: str
    name: str
    kind: TargetKind
    endpoint: str = Field(description="A topic, a command or a URL. A read key sees only a URL's origin.")
    pending_endpoint: str | None = Field(description="A new URL, which takes effect once it is verified.")
    verification_state: VerificationState
    verified_at: Time | None
    verified_by_grant: bool = Field(description="Its URL is verified only for as long as its host is granted.")
    verification_error: str | None = Field(description="Why the last check failed. A verified target still gets runs.")
    header_names: list[str]
    pending_header_names: list[str] = Field(description="The headers that go to `pending_endpoint`.")
    method: HttpMethod | None = Field(description="Null unless the kind is `http`.")
    body: BodyFormat
    content_type: str | None
    pending_method: HttpMethod | None = Field(description="This and the next two take effect with `pending_endpoint`.")
    pending_body: BodyFormat | None
    pending_content_type: str | None
    credentials: list[Credential] = Field(description="Which parts of `auth` and `tls` are set.")
    pending_credentials: list[Credential] = Field(description="Those that go to `pending_endpoint`.")
    rate_per_s: float | None
    max_inflight: int | None
    retry_statuses: list[int]
    slowed_until: Time | None = Field(description="Until then its runs wait. A release ends that at once.")
    slowdown_cause: SlowdownCause | None
    timeout_s: float
    held: bool
    failing_schedules: int = Field(0, description="Its schedules whose last run failed.")
    runs_in_retry: int = Field(0, description="Its runs that wait for another attempt, among the next 1,000.")
    previous_secret_until: Time | None = Field(description="When the last overlap ends.")
    previous_secrets_until: list[Time] = Field(description="When each old secret stops signing, newest secret first.")
    revision: int
    created_at: Time
    updated_at: Time
    secret: str | None = Field(None, description="Only in the answer to a creation or a rotation.")
