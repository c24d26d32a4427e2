"""The shape of every event that we publish. The JSON Schemas are generated from these models.

The hot paths write envelopes without them (see `schemas.events`), and the tests check that the two agree.
"""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, create_model

from schemas.api.base import Name
from schemas.api.definition import DefinitionWithoutPayload, Rule, StoredZone
from schemas.events import EventType
from schemas.schedule_fields import DEFAULTS, PUBLISHED_FIELDS
from schemas.vocabulary import MAX_ADMIN_EMAILS, Action, Cause, Origin, PayloadEncoding, RunState

Count = Annotated[int, Field(ge=0)]
ScheduleLabels = Annotated[dict[str, str], Field(default_factory=dict, description="The schedule's, for routing.")]
Actor = Annotated[str, Field(description="Who did it; `system` for the platform's own acts.")]


class ScheduleData(BaseModel):
    model_config = ConfigDict(extra="allow")

    schedule_id: UUID
    schedule_name: Name
    schedule_version: int = Field(ge=1)


class PublishedRule(Rule):
    """Exactly one of `cron`, `rrule`, `every` and `at` is set."""

    model_config = ConfigDict(extra="allow")


class PublishedRecurrence(PublishedRule):
    """Exactly one of `cron`, `rrule`, `every`, `at` and `any` is set."""

    any: list[PublishedRule] | None = Field(None, description="Several rules. Instants that coincide are one run.")


_published: dict[str, Any] = {
    name: (field.annotation, field)
    for name, field in DefinitionWithoutPayload.model_fields.items()
    if name in PUBLISHED_FIELDS
} | {"zone": (StoredZone, DEFAULTS["zone"])}
_PublishedFields: Any = create_model("_PublishedFields", __config__=DefinitionWithoutPayload.model_config, **_published)


class DefinitionData(ScheduleData, _PublishedFields):
    """The schedule's definition, without its payload."""

    model_config = ConfigDict(extra="allow", strict=False)

    recurrence: PublishedRecurrence
    action: Action
    actor: Actor


class _StateData(ScheduleData):
    actor: Actor
    reason: str | None


class PauseData(_StateData):
    until: AwareDatetime | None = Field(None, description="Only if the pause ends by itself.")


class ResumeData(_StateData):
    catch_up: bool = Field(False, description="The instants of the pause count as missed, and follow `missed_policy`.")


class DisabledData(ScheduleData):
    admin_emails: list[str] = Field(max_length=MAX_ADMIN_EMAILS)
    consecutive_failures: Count
    cause: Cause | None = Field(description="The cause of the last failure.")
    labels: ScheduleLabels


class RunData(ScheduleData):
    run_id: str = Field(description="Opaque, and the same in every event and delivery of one run.")
    scheduled_at: AwareDatetime
    scheduled_local: AwareDatetime = Field(description="The same instant as a wall time in `zone`, with its offset.")
    moved_from: AwareDatetime | None = Field(
        None, description="The recurrence's own instant, if `on_excluded` or `offset_days` moved the run from it."
    )
    zone: str
    sequence: Count = Field(description="0 for a scheduled run, 1 for a backfill, 2 and up for a manual run.")
    origin: Origin
    action: Action


class ReportTo(BaseModel):
    """Where, and with which bearer token, a job reports its outcome."""

    url: str = Field(description="Where to POST the outcome.")
    heartbeat_url: str = Field(description="Where to POST while the job still works.")
    token: str


class TriggeredData(RunData):
    model_config = ConfigDict(
        json_schema_extra={
            "if": {"properties": {"action": {"const": "event"}}},
            "then": {"not": {"anyOf": [{"required": ["attempt"]}, {"required": ["report"]}]}},
        }
    )

    payload: Any = Field(description="The schedule's payload: any JSON.")
    payload_encoding: PayloadEncoding = Field("json", description="Only if the payload is `text` or `base64`.")
    attempt: int | None = Field(None, ge=1, description="Only in a delivery to a target.")
    report: ReportTo | None = Field(None, description="Only in a delivery to a target, for `completion=reported`.")


class EndData(RunData):
    state: RunState
    cause: Cause | None
    attempts: Count
    due_at: AwareDatetime = Field(description="`scheduled_at` plus jitter.")
    started_at: AwareDatetime | None
    finished_at: AwareDatetime


class SkippedData(EndData):
    missed_from: AwareDatetime | None = Field(None, description="The first instant of a missed stretch.")
    missed_through: AwareDatetime | None = Field(None, description="The last instant of a missed stretch.")
    blocked_by: str | None = Field(None, description="The id of the open run that caused an overlap.")


class UndeliveredData(EndData):
    target: Name | None
    http_status: int | None
    error: str | None


class FailedData(UndeliveredData):
    consecutive_failures: Count
    dead_letter: bool = Field(False, description="It was not delivered. It is on `schedule-dlq`, and can be redriven.")
    labels: ScheduleLabels
    missed_through: AwareDatetime | None = Field(None, description="The last instant of a missed stretch.")


class Envelope(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(min_length=1, description="Opaque. A repeat of an event has the same id.")
    type: EventType
    version: Literal[1]
    source: Literal["scheduler"]
    tenant_id: Name
    occurred_at: AwareDatetime = Field(description="When the fact was recorded.")


class ScheduleCreated(Envelope):
    """A schedule was created."""

    type: Literal[EventType.CREATED]
    data: DefinitionData


class ScheduleUpdated(Envelope):
    """A schedule has a new version."""

    type: Literal[EventType.UPDATED]
    data: DefinitionData


class ScheduleDeleted(Envelope):
    """A schedule was deleted. The definition is its last."""

    type: Literal[EventType.DELETED]
    data: DefinitionData


class SchedulePaused(Envelope):
    """A schedule was paused, by a user or by the system."""

    type: Literal[EventType.PAUSED]
    data: PauseData


class ScheduleResumed(Envelope):
    """A paused schedule goes on."""

    type: Literal[EventType.RESUMED]
    data: ResumeData


class ScheduleTriggered(Envelope):
    """A run is due. For a schedule without a target, this event is the delivery."""

    type: Literal[EventType.TRIGGERED]
    data: TriggeredData


class RunFailed(Envelope):
    """A run failed for good, or its outcome is unknown. It is not sent for each attempt.

    For a schedule with `deadline_s`, it is also sent when an instant is skipped, or caught up after its deadline.
    """

    type: Literal[EventType.RUN_FAILED]
    data: FailedData


class ScheduleDisabled(Envelope):
    """The breaker paused a schedule whose runs keep failing."""

    type: Literal[EventType.DISABLED_AUTO]
    data: DisabledData


class RunStarted(Envelope):
    """A run was dispatched for the first time."""

    type: Literal[EventType.RUN_STARTED]
    data: RunData


class RunSucceeded(Envelope):
    """A run was delivered, or its job reported success."""

    type: Literal[EventType.RUN_SUCCEEDED]
    data: EndData


class RunSkipped(Envelope):
    """A run, or a stretch of missed instants, was skipped or cancelled."""

    type: Literal[EventType.RUN_SKIPPED]
    data: SkippedData


class DeliveryExhausted(Envelope):
    """A run has become a dead letter. The record holds no payload."""

    type: Literal[EventType.DELIVERY_EXHAUSTED]
    data: UndeliveredData


MODELS: dict[EventType, type[Envelope]] = {
    EventType.CREATED: ScheduleCreated,
    EventType.UPDATED: ScheduleUpdated,
    EventType.DELETED: ScheduleDeleted,
    EventType.PAUSED: SchedulePaused,
    EventType.RESUMED: ScheduleResumed,
    EventType.TRIGGERED: ScheduleTriggered,
    EventType.RUN_FAILED: RunFailed,
    EventType.DISABLED_AUTO: ScheduleDisabled,
    EventType.RUN_STARTED: RunStarted,
    EventType.RUN_SUCCEEDED: RunSucceeded,
    EventType.RUN_SKIPPED: RunSkipped,
    EventType.DELIVERY_EXHAUSTED: DeliveryExhausted,
}
