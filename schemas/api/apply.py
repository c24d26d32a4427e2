"""`apply` and `export`: a tenant's targets, calendars and schedules as one document."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, SkipValidation

from schemas.api.base import Body, Name
from schemas.api.calendar_edits import RunChangeView
from schemas.api.calendars import CalendarBody
from schemas.api.definition import Labels, NamedDefinition
from schemas.api.targets import TargetBody
from schemas.api.views import View
from schemas.vocabulary import TargetKind

MAX_APPLY_ITEMS = 100_000
MAX_APPLY_TARGETS = 10_000
MAX_APPLY_CALENDARS = 1000


class NamedTarget(TargetBody):
    name: Name
    kind: TargetKind = "http"
    held: bool | None = Field(None, description="Hold or release it. If omitted, it stays as it is.")


class NamedCalendar(CalendarBody):
    name: Name


class PruneScope(Body):
    """What is deleted if it is not listed. The document must have each section that this names."""

    labels: Labels | None = Field(None, description="The schedules that have all these labels.")
    targets: bool = Field(False, description="Any target. One that is still in use refuses the apply.")
    calendars: bool = Field(False, description="Any calendar. One that is still in use refuses the apply.")


class ApplyBody(Body):
    """At least one of `targets`, `calendars` and `schedules`."""

    # Items are checked one by one, so that every bad one is listed.
    targets: list[Annotated[NamedTarget, SkipValidation]] = Field(default_factory=list, max_length=MAX_APPLY_TARGETS)
    calendars: list[Annotated[NamedCalendar, SkipValidation]] = Field(
        default_factory=list, max_length=MAX_APPLY_CALENDARS
    )
    schedules: list[Annotated[NamedDefinition, SkipValidation]] = Field(
        default_factory=list, max_length=MAX_APPLY_ITEMS
    )
    prune: Labels | PruneScope | None = Field(None, description="Delete the other schedules that have these labels.")
    dry_run: bool = False
    plan: str | None = Field(
        None, min_length=1, max_length=128, description="A dry run's `plan`. If it has changed, nothing is applied."
    )


class AppliedItemView(View):
    name: str
    outcome: Literal["created", "updated", "unchanged", "deleted"]
    changed: list[str] = Field(default_factory=list, description="If it is updated, the fields that differ.")
    warnings: list[str] = Field(default_factory=list)


class AppliedTargetView(AppliedItemView):
    secret: str | None = Field(None, description="A new webhook's signing secret. It is not shown again.")


class AppliedCalendarView(AppliedItemView):
    moves: list[RunChangeView] = Field(default_factory=list, description="In a dry run, the coming runs that change.")
    truncated: bool = Field(False, description="More may change than is listed.")


class AppliedView(View):
    """The lists of names are of schedules."""

    dry_run: bool
    created: list[str]
    updated: list[str]
    unchanged: list[str]
    deleted: list[str]
    paused: list[str]
    resumed: list[str]
    past: list[str] = Field(description="Those whose time is over. Applying them runs nothing.")
    changed: dict[str, list[str]] = Field(description="For each updated schedule, the fields that differ.")
    warnings: dict[str, list[str]] = Field(description="By schedule, what its edit does that you may not mean.")
    runs_cancelled: int = Field(description="The waiting runs of the schedules that it pauses or deletes.")
    targets: list[AppliedTargetView] = Field(default_factory=list, description="Only if the document has `targets`.")
    calendars: list[AppliedCalendarView] = Field(default_factory=list, description="Only if it has `calendars`.")
    plan: str | None = Field(None, description="Only in a dry run. Send it with the same document to apply just this.")


class ExportedItem(View):
    """An item of `apply`, without its defaults. Each secret is `{"env": "NAME"}`, which the client must replace."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Any]

    name: str
