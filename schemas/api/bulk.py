"""Acting on many schedules."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from schemas.api.base import Body, Name, Timestamp
from schemas.api.definition import Labels
from schemas.api.views import Time, View
from schemas.vocabulary import BulkAction, BulkState

MAX_NAMES = 10_000


class BulkSelect(Body):
    """Give at least one, and none empty or null. A schedule must match all that are given."""

    labels: Labels | None = Field(None, description="It has all of these.")
    names: list[Name] | None = Field(None, max_length=MAX_NAMES)
    target: Name | None = None
    pause_reason: str | None = Field(None, max_length=1024, description="It is paused with exactly this reason.")
    pause_job: str | None = Field(None, max_length=36, description="It has the pause that this bulk job made.")
    label_keys: list[str] | None = Field(None, max_length=64, description="It has these labels, with any value.")
    q: str | None = Field(None, max_length=256, description="Its name or description contains this, in any case.")
    state: Literal["live", "paused"] | None = None

    @field_validator("*")
    @classmethod
    def _is_not_empty(cls, value: Any) -> Any:
        # Ignoring it would widen the selection, for instance when a script's variable is unset.
        if not value:
            raise ValueError("must not be empty or null; leave it out instead")
        return value

    @field_validator("label_keys")
    @classmethod
    def _are_keys(cls, keys: list[str]) -> list[str]:
        if not all(0 < len(key) <= 128 for key in keys):
            raise ValueError("each must have 1 to 128 characters")
        return keys

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("must have at least one of labels, names, target and pause_reason")
        return self


class BulkBody(Body):
    action: BulkAction
    select: BulkSelect
    reason: str | None = Field(None, max_length=1024, description="For the audit trail, and a pause's own reason.")
    dry_run: bool = False
    expect_matched: int | None = Field(None, ge=0, description="Refuse unless this many match, as a dry run said.")
    until: Timestamp | None = Field(None, description="For `pause`: when it ends by itself.")
    catch_up: bool = Field(False, description="For `resume`: treat each pause as an outage.")
    start: Timestamp | None = Field(None, alias="from", description="Required for `backfill`. It is included.")
    to: Timestamp | None = Field(None, description="Required for `backfill`. It is included.")
    allow_repeats: bool = Field(False, description="For `backfill`: also what may have run before a restore.")


class _Counts(View):
    action: BulkAction
    matched: int = Field(description="The schedules that matched when it was asked for.")
    changed: int = Field(description="Those that were acted on.")
    unchanged: int = Field(description="Those that needed nothing, or were left alone on purpose.")
    refused: int = Field(description="Those for which the action failed.")
    causes: dict[str, int] = Field(description="The unchanged and the refused, by cause.")
    unknown_names: list[str] = Field(description="Those of `select.names` that no schedule has.")


class LiftedPausesView(View):
    reason: str | None
    schedules: int


class BulkEstimateView(_Counts):
    """What the job would do. It foresees no refusal that depends on a schedule's runs or rule."""

    dry_run: Literal[True]
    sample: list[str] = Field(description="The first names that match.")
    pauses: list[LiftedPausesView] = Field(description="Those that a `resume` would lift, by the commonest reasons.")


class BulkRefusalView(View):
    name: str
    cause: str
    detail: str


class BulkJobView(_Counts):
    id: str
    dry_run: Literal[False]
    state: BulkState
    progress: float = Field(ge=0, le=1, description="The share of the matched schedules that has been gone through.")
    select: BulkSelect
    reason: str | None
    until: Time | None
    catch_up: bool
    start: Time | None = Field(alias="from")
    to: Time | None
    refusals: list[BulkRefusalView] = Field(description="The first of the refused.")
    runs_cancelled: int = Field(description="The waiting runs that a pause cancelled.")
    created_at: Time
    created_by: str
    created_by_name: str | None = Field(description="The person's name or the key's description.")
    finished_at: Time | None
