"""Finding runs, tenants and what happened in a range."""

from pydantic import Field

from schemas.api.base import Name
from schemas.api.queries import Labels, PageQuery, RunsQuery
from schemas.vocabulary import Status


class TenantsQuery(PageQuery):
    q: str | None = Field(None, max_length=128, description="The id contains this, in any case.")
    status: Status | None = None


class ScheduleRunsQuery(RunsQuery):
    target: Name | None = Field(None, description="The target that the run was for.")


class TenantRunsQuery(ScheduleRunsQuery):
    schedule: Name | None = Field(None, description="Every schedule that has had this name.")
    label: Labels = Field(default_factory=list)
