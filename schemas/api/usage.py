"""The counts of runs by day."""

import re
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from schemas.api.base import Name
from schemas.api.queries import PageQuery, Query
from schemas.api.views import View


def _written_as_date(text: Any) -> Any:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text, re.ASCII):
        raise ValueError("must be a date, such as 2027-01-31")
    return text


Day = Annotated[date, BeforeValidator(_written_as_date)]


class UsageQuery(Query):
    first: Day | None = Field(None, alias="from", description="The first day, in UTC.")
    to: Day | None = Field(None, description="The last day, which is included.")


class AllUsageQuery(UsageQuery):
    tenant: Name | None = Field(None, description="Only this tenant, which may have been deleted.")


class AllUsagePageQuery(AllUsageQuery, PageQuery):
    pass


class DayUsageView(View):
    """The runs whose `scheduled_at` is on one day in UTC, each counted once, by the state that it has now."""

    day: date
    succeeded: int
    failed: int
    skipped: int = Field(description="A stretch of missed instants is one run.")
    attempts: int = Field(description="The attempts of those runs, also of open ones. An `event` run has none.")
    cancelled: int
    unknown: int


class TenantDayUsageView(DayUsageView):
    tenant: str


class UsageView(View):
    items: list[DayUsageView] = Field(description="Oldest first. A day with nothing to count is left out.")
