"""Targets: where runs are delivered."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from schemas.api.base import Body
from schemas.api.views import Time, View
from schemas.schedule_fields import DAY_S
from schemas.vocabulary import BodyFormat, HttpMethod, TargetKind, VerificationState

MAX_SIGNING_SECRETS = 10

_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[\x20-\x7e]*)?", re.ASCII)


def _check_media_type(text: str) -> str:
    if not _MEDIA_TYPE.fullmatch(text):
        raise ValueError("must be a media type, such as application/xml or text/csv; charset=utf-8")
    return text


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
    verification_error: str | None = Field(description="Why the last check failed. A verified target still gets runs.")
    header_names: list[str]
    pending_header_names: list[str] = Field(description="The headers that go to `pending_endpoint`.")
    method: HttpMethod | None = Field(description="Null unless the kind is `http`.")
    body: BodyFormat
    content_type: str | None
    pending_method: HttpMethod | None = Field(description="This and the next two take effect with `pending_endpoint`.")
    pending_body: BodyFormat | None
    pending_content_type: str | None
    timeout_s: float
    held: bool
    previous_secret_until: Time | None = Field(description="When the last overlap ends.")
    previous_secrets_until: list[Time] = Field(description="When each old secret stops signing, newest secret first.")
    revision: int
    created_at: Time
    updated_at: Time
    secret: str | None = Field(None, description="Only in the answer to a creation or a rotation.")
