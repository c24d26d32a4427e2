"""Query strings. Their values arrive as text, so these models convert them."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from schemas.api.base import Name, parse_timestamp
from schemas.api.base import Timestamp as ExactTimestamp
from schemas.vocabulary import Cause, Origin, RunState, ScheduleState


def restore_plus(text: Any) -> Any:
    """An offset's `+` that was not percent-encoded arrives as a space."""
    if isinstance(text, str) and len(text) > 20 and text[-6] == " ":
        return f"{text[:-6]}+{text[-5:]}"
    return text


Timestamp = Annotated[ExactTimestamp, BeforeValidator(lambda text: parse_timestamp(restore_plus(text)))]
Labels = Annotated[
    list[Annotated[str, StringConstraints(pattern=r"^[^=]", max_length=385)]],
    Field(max_length=64, description="`key=value`, or `key` for any value. All must match."),
]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DryRunQuery(Query):
    dry_run: bool = Field(False, description="Answer what would happen, and change nothing.")


class PageQuery(Query):
    limit: int = Field(100, ge=1, le=1000, description="The most items on the page.")
    cursor: str | None = Field(None, max_length=1024, description="The `next` of the page before.")


class SchedulesQuery(PageQuery):
    q: str | None = Field(None, max_length=256, description="The name or description contains this, in any case.")
    state: ScheduleState | None = Field(None, description="By default, live and paused.")
    label: Labels = Field(default_factory=list)
    target: Name | None = None
    recent: int = Field(0, ge=0, le=50, description="Add each schedule's last runs, up to this many.")


class PeriodQuery(PageQuery):
    since: Timestamp | None = Field(None, description="At or after this.")
    until: Timestamp | None = Field(None, description="At or before this.")


class AuditQuery(PeriodQuery):
    actor: str | None = Field(
        None, min_length=1, max_length=1024, description="An entry's `actor`, or its whole `actor_name` in any case."
    )
    action: str | None = Field(
        None, min_length=1, max_length=128, description="An entry's `action`, or its part before the dot, as in `key`."
    )


class RunsQuery(PeriodQuery):
    state: RunState | None = None
    cause: Cause | None = None
    origin: Origin | None = None


class DeadLettersQuery(PeriodQuery):
    target: Name | None = None
    schedule: Name | None = None


class ExplainQuery(Query):
    at: Annotated[str, BeforeValidator(restore_plus)] = Field(
        max_length=100, description="An instant, or a wall time in the schedule's zone."
    )
