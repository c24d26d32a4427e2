"""Previews of a recurrence, and the zones that it may use."""

from pydantic import Field

from schemas.api.base import Body, Name, Timestamp
from schemas.api.calendars import CalendarBody
from schemas.api.definition import GivenZone, Recurrence
from schemas.api.views import Time, View
from schemas.schedule_fields import DAY_S, DEFAULTS, MAX_OFFSET_DAYS
from schemas.vocabulary import OnExcluded


class PreviewTerms(Body):
    recurrence: Recurrence
    zone: GivenZone = None
    after: Timestamp | None = Field(None, description="Instants are strictly later. By default, now.")
    count: int = Field(10, ge=1, le=1000)
    starts_at: Timestamp | None = None
    ends_at: Timestamp | None = None
    max_runs: int | None = Field(None, ge=1, le=2**31 - 1)
    jitter_s: int = Field(DEFAULTS["jitter_s"], ge=0, le=DAY_S)
    on_excluded: OnExcluded = DEFAULTS["on_excluded"]
    offset_days: int = Field(DEFAULTS["offset_days"], ge=-MAX_OFFSET_DAYS, le=MAX_OFFSET_DAYS)


class PreviewBody(PreviewTerms):
    calendars: list[CalendarBody] = Field(default_factory=list, max_length=16)


class TenantPreviewBody(PreviewTerms):
    calendars: list[Name] = Field(default_factory=list, max_length=16)
    saved_now: bool = Field(
        False, description="Anchors, `in` and `max_runs` count from now, as a save would, and not from `after`."
    )
    replaces: Name | None = Field(
        None,
        description="The schedule whose anchors and count of runs it keeps, as an edit would. Implies `saved_now`.",
    )


class UpcomingView(View):
    instant: Time
    local: str
    note: str | None = Field(description="How a clock change bears on it.")
    due_by: Time | None = Field(description="The latest dispatch under jitter.")
    moved_from: Time | None = Field(description="The recurrence's own instant, if the run is moved from it.")


class PreviewView(View):
    instants: list[Time]
    description: str
    zone: str = Field(description="The zone that was used.")
    details: list[UpcomingView]
    excluded: list[Time] = Field(description="Instants that a calendar removes.")
    warnings: list[str]


class ZonesView(View):
    items: list[str]
    next: None
    tzdata_version: str
