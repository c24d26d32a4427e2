"""Exclusion calendars. Their dates and times are read in the zone of each schedule that uses them."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from schemas.api.base import Body
from schemas.api.views import Time, View

DayName = Annotated[str, StringConstraints(min_length=1, max_length=200)]


class CalendarRange(Body):
    """Dates, wall times or instants. A date as `to` is included, a time is not."""

    start: str = Field(alias="from", examples=["2027-12-24"])
    to: str = Field(examples=["2027-12-26"])


class WeeklyWindow(Body):
    days: list[str] = Field(min_length=1, max_length=7, examples=[["sat", "sun"]])
    start: str | None = Field(None, alias="from", examples=["22:00"])
    to: str | None = Field(None, examples=["06:00"])


class CalendarBody(Body):
    dates: list[str] = Field(default_factory=list, max_length=5000, examples=[["2027-01-01"]])
    ranges: list[CalendarRange] = Field(default_factory=list, max_length=1000)
    weekly: list[WeeklyWindow] = Field(default_factory=list, max_length=100)
    working_dates: list[str] = Field(
        default_factory=list, max_length=5000, description="Days on which this calendar excludes nothing."
    )
    names: dict[str, DayName] = Field(
        default_factory=dict,
        max_length=5000,
        description="Names of days, by date, which `explain` shows. A name excludes nothing.",
        examples=[{"2027-01-01": "New Year's Day"}],
    )
    description: str | None = Field(None, max_length=4096)

    def content(self) -> dict[str, Any]:
        """Return what is stored. It always has `dates`, `ranges` and `weekly`, and other fields unless empty."""
        fields = self.model_dump(by_alias=True, exclude_none=True, exclude={"description"})
        return {field: value for field, value in fields.items() if value or field in ("dates", "ranges", "weekly")}


class CalendarView(CalendarBody, View):
    name: str
    revision: int
    created_at: Time
    updated_at: Time
