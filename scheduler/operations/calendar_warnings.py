"""Warning a schedule's owner that one of its calendars is about to run out of dates."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

from scheduler.decisions.spec import ScheduleSpec
from scheduler.recurrence.calendar_ends import WARNING_DAYS, running_out
from scheduler.storage import calendar_ends
from scheduler.storage.database import Connection
from schemas.errors import InvalidInput


@dataclass(frozen=True)
class CalendarWarnings:
    last_dates: dict[str, date]  # of the calendars that are running out
    today: date

    @classmethod
    async def load(cls, conn: Connection, tenant_id: str, names: Collection[str], now: datetime) -> Self:
        ending = await calendar_ends.named(conn, tenant_id, names, now.date() + timedelta(days=WARNING_DAYS))
        return cls({calendar.name: calendar.last_date for calendar in ending}, now.date())

    def of(self, spec: ScheduleSpec) -> list[str]:
        """Return a warning for each of the schedule's calendars that ends before the schedule does."""
        ending = [(name, self.last_dates[name]) for name in spec.calendars if name in self.last_dates]
        if not ending:
            return []
        end = spec.ends_at
        with suppress(InvalidInput):  # a damaged rule, which has a warning of its own
            end = spec.series.only_instant or end
        return [
            f"{running_out(name, last_date, self.today)}, so later runs may fall on holidays"
            for name, last_date in ending
            if end is None or end.date() > last_date
        ]
