"""Exclusion calendars. Their dates and times are read in the zone of each schedule that uses them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from schemas.api.base import Body
from schemas.api.views import Time, View

DayName = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Code = Annotated[str, StringConstraints(min_length=1, max_length=100)]
DateOrder = Literal["day_first", "month_first"]
Date = Annotated[str, Field(json_schema_extra={"format": "date"})]

MAX_FILE_LENGTH = 2_000_000
MAX_HOLIDAY_SOURCES = 8


class CalendarRange(Body):
    """Dates, wall times or instants. A date as `to` is included, a time is not."""

    start: str = Field(alias="from", examples=["2027-12-24"])
    to: str = Field(examples=["2027-12-26"])


class WeeklyWindow(Body):
    days: list[str] = Field(min_length=1, max_length=7, examples=[["sat", "sun"]])
    start: str | None = Field(None, alias="from", examples=["22:00"])
    to: str | None = Field(None, examples=["06:00"])


class HolidaySource(Body):
    """The holidays of a `country` or of a `market`, with the days on which they are observed."""

    country: Code | None = Field(None, description="An ISO 3166 code.", examples=["GB"])
    subdivision: Code | None = Field(
        None, description="A state or region. Without it, only the whole country's holidays.", examples=["ENG"]
    )
    market: Code | None = Field(None, description="An exchange or payment system, such as `XNYS` or `XECB`.")
    categories: list[Code] | None = Field(
        None, max_length=16, description="Kinds of holiday to add to the public ones, such as `bank`."
    )
    language: Code | None = Field(None, description="Of the names. By default, English.")

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if bool(self.country) == bool(self.market):
            raise ValueError("needs exactly one of country and market")
        return self


class CalendarFields(Body):
    dates: list[str] = Field(default_factory=list, max_length=5000, examples=[["2027-01-01"]])
    ranges: list[CalendarRange] = Field(default_factory=list, max_length=1000)
    weekly: list[WeeklyWindow] = Field(default_factory=list, max_length=100)
    holidays: list[HolidaySource] = Field(default_factory=list, max_length=MAX_HOLIDAY_SOURCES)
    working_dates: list[str] = Field(
        default_factory=list, max_length=5000, description="Days on which this calendar excludes nothing."
    )
    names: dict[str, DayName] = Field(
        default_factory=dict,
        max_length=5000,
        description="Names of days, by date, which `explain` shows. A name excludes nothing.",
        examples=[{"2027-01-01": "New Year's Day"}],
    )
    covers_until: str | None = Field(
        None, description="A date up to which no dates are missing. It puts off the warning that they run out."
    )
    description: str | None = Field(None, max_length=4096)


class CalendarBody(CalendarFields):
    market: Code | None = Field(None, description="Short for one more entry of `holidays`, which is how it is stored.")

    @model_validator(mode="after")
    def _has_room_for_market(self) -> Self:
        if len(self.holiday_sources()) > MAX_HOLIDAY_SOURCES:
            raise ValueError(f"takes at most {MAX_HOLIDAY_SOURCES} entries of holidays, and market counts as one")
        return self

    def holiday_sources(self) -> dict[str, HolidaySource]:
        """Return each source of holidays by what its fields' paths start with, which for `market` is nothing."""
        sources = {f"holidays[{index}].": source for index, source in enumerate(self.holidays)}
        if self.market and self.market.casefold() not in [(each.market or "").casefold() for each in self.holidays]:
            sources[""] = HolidaySource(market=self.market)
        return sources

    def content(self) -> dict[str, Any]:
        """Return all but the description: always `dates`, `ranges` and `weekly`, and the others unless empty."""
        fields = self.model_dump(by_alias=True, exclude_none=True, exclude={"description", "market"})
        fields["holidays"] = [source.model_dump(exclude_none=True) for source in self.holiday_sources().values()]
        return {field: value for field, value in fields.items() if value or field in ("dates", "ranges", "weekly")}


class CalendarView(CalendarFields, View):
    name: str
    revision: int
    created_at: Time
    updated_at: Time
    coming_holidays: dict[str, str] = Field(
        default_factory=dict, description="The days that `holidays` excludes in the next two years, with their names."
    )
    holidays_versions: list[str] = Field(
        default_factory=list, description="For each of `holidays`, the version of the package that gave its dates."
    )
    last_date: Date | None = Field(None, description="Where its dates run out. Absent if it lists no days.")
    warnings: list[str] = Field(default_factory=list)


class CalendarFileBody(Body):
    text: str = Field(max_length=MAX_FILE_LENGTH, description="An `.ics` file, or a list of dates such as a CSV file.")
    date_order: DateOrder | None = Field(None, description="How to read a date such as 03/04/2027.")
    date_column: Code | None = Field(None, description="A column's title or number, if several have dates.")


class CalendarFileView(View):
    """What a file excludes, as fields of a calendar."""

    dates: list[str]
    ranges: list[CalendarRange]
    names: dict[str, str]
    notes: list[str] = Field(description="What was left out, cut off or read in a way that you should check.")
