"""Targets: where runs are delivered."""

from pydantic import Field

from schemas.api.base import Body
from schemas.api.definition import DAY_S
from schemas.api.views import Time, View
from schemas.vocabulary import TargetKind, VerificationState


class TargetBody(Body):
    kind: TargetKind
    endpoint: str = Field(min_length=1, max_length=2048, description="A URL, a granted topic or a granted command.")
    headers: dict[str, str] | None = Field(
        None, description="For `http`. Stored encrypted and never shown. If omitted, the stored ones stay."
    )
    timeout_s: float | None = Field(
        None, gt=0, le=3600, description="For one attempt: 10 by default and at most 60; for `exec`, 3600."
    )
    verified: bool = Field(False, description="The operator vouches for the endpoint.")


class RotateBody(Body):
    overlap_s: int = Field(DAY_S, ge=0, le=30 * DAY_S, description="How long the old secret also signs.")


class TargetView(View):
    id: str
    name: str
    kind: TargetKind
    endpoint: str
    pending_endpoint: str | None = Field(description="A new URL, which takes effect once it is verified.")
    verification_state: VerificationState
    verified_at: Time | None
    verification_error: str | None
    header_names: list[str]
    timeout_s: float
    held: bool
    previous_secret_until: Time | None
    revision: int
    created_at: Time
    updated_at: Time
    secret: str | None = Field(None, description="Only in the answer to a creation or a rotation.")
