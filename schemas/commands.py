"""The commands that Duecourse reads from Kafka. Each `data` is the API's body for the same operation, with a name."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from schemas.api.base import Body, Name, Timestamp
from schemas.api.definition import Definition
from schemas.api.runs import OutcomeBody, RunNowBody
from schemas.api.schedules import PauseBody, ResumeBody

USUAL_TOPIC = "schedule-commands"
ACTOR = "commands"  # in events and the audit trail
ID_PATTERN = r"^[ -~]{1,255}$"


class Named(Body):
    name: Name


class PutData(Definition, Named): ...


class PauseData(PauseBody, Named): ...


class ResumeData(ResumeBody, Named): ...


class RunData(RunNowBody, Named): ...


class ReportData(OutcomeBody):
    run_id: str = Field(max_length=64)


class _Envelope(BaseModel):
    """Other fields are ignored here, so that a platform's usual envelope fits."""

    model_config = ConfigDict(strict=True)

    id: str = Field(pattern=ID_PATTERN, description="A tenant's repeated id is ignored for 24 hours.")
    tenant_id: Name = Field(description="The record's key, if it has one, must be the same.")
    occurred_at: Timestamp = Field(description="The time from which `in` counts.")


class PutCommand(_Envelope):
    """Creates or replaces a schedule. It sets a timer, or moves it."""

    type: Literal["schedule.put"]
    data: PutData


class DeleteCommand(_Envelope):
    """Deletes a schedule, if it exists. It cancels a timer."""

    type: Literal["schedule.delete"]
    data: Named


class PauseCommand(_Envelope):
    """Pauses a schedule."""

    type: Literal["schedule.pause"]
    data: PauseData


class ResumeCommand(_Envelope):
    """Resumes a schedule."""

    type: Literal["schedule.resume"]
    data: ResumeData


class RunCommand(_Envelope):
    """Starts a manual run."""

    type: Literal["schedule.run"]
    data: RunData


class ReportCommand(_Envelope):
    """Reports how a run's job ended. It needs no report token."""

    type: Literal["run.report"]
    data: ReportData


Command = PutCommand | DeleteCommand | PauseCommand | ResumeCommand | RunCommand | ReportCommand

MODELS: dict[str, type[Command]] = {
    "schedule.put": PutCommand,
    "schedule.delete": DeleteCommand,
    "schedule.pause": PauseCommand,
    "schedule.resume": ResumeCommand,
    "schedule.run": RunCommand,
    "run.report": ReportCommand,
}
