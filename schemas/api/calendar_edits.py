"""A calendar's revisions, and what an edit of it would do."""

from typing import Literal

from pydantic import Field

from schemas.api.calendars import CalendarView
from schemas.api.views import Time, View


class CalendarRevisionView(CalendarView):
    superseded_at: Time | None = Field(
        description="It was in force from `updated_at` up to this. Null on the current revision."
    )


class RunChangeView(View):
    schedule_name: str
    original: Time = Field(description="The recurrence's own instant.")
    through: Time = Field(description="The last of the instants from `original` on that change in the same way.")
    before: Time | None = Field(description="When it runs as things are. Null if it does not.")
    after: Time | None = Field(description="When it would run. Null if it would be skipped.")
    kept: bool = Field(description="It keeps its time, because the edit would move it into the past.")


class CalendarEditView(View):
    """What an edit would do."""

    dry_run: Literal[True]
    outcome: Literal["created", "updated", "unchanged"]
    schedules: int = Field(description="How many schedules use the calendar.")
    moves: list[RunChangeView] = Field(description="The coming runs that change, by schedule and then by time.")
    truncated: bool = Field(description="More may change than is listed.")
