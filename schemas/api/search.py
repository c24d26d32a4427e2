"""Finding runs, tenants and what happened in a range."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from schemas.api.base import Name
from schemas.api.queries import Labels, PageQuery, RunsQuery, restore_plus
from schemas.api.runs import ExplainedVerdict, RunView
from schemas.api.views import Time, View
from schemas.vocabulary import Status

_Moment = Annotated[str, BeforeValidator(restore_plus)]


class TenantsQuery(PageQuery):
    q: str | None = Field(None, max_length=128, description="The id contains this, in any case.")
    status: Status | None = None


class ScheduleRunsQuery(RunsQuery):
    target: Name | None = Field(None, description="The target that the run was for.")


class TenantRunsQuery(ScheduleRunsQuery):
    schedule: Name | None = Field(None, description="Every schedule that has had this name.")
    label: Labels = Field(default_factory=list)


class ExplainRangeQuery(PageQuery):
    first: _Moment = Field(
        alias="from", max_length=100, description="A date or a wall time in the schedule's zone, or an instant."
    )
    to: _Moment | None = Field(
        None, max_length=100, description="The same, and included. By default, the end of the day of `from`."
    )
    limit: int = Field(50, ge=1, le=100, description="The most items on the page.")


class FoundRunView(RunView):
    tenant: str


class RangeEntryView(View):
    at: Time
    local: str = Field(description="`at` in the schedule's zone.")
    through: Time = Field(description="The last instant that this stands for, as in a pause or a missed stretch.")
    verdict: ExplainedVerdict
    summary: str
    run_id: str | None
    moved_to: Time | None = Field(description="Where the run of this instant is, if it was moved.")


class ExplainedRangeView(View):
    zone: str
    first: Time = Field(alias="from")
    to: Time
    items: list[RangeEntryView] = Field(description="Oldest first.")
    summary: str | None = Field(description="Why there are no items, if the range has none.")
    next: str | None = Field(description="The `cursor` of the next page. Null on the last.")
