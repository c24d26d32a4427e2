"""A calendar through its edits."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from zoneinfo import ZoneInfo

from scheduler.recurrence.calendars import Calendar


class RevisedCalendar(Calendar):
    """Answers for each instant from the revision that was then in force.

    `superseded` has the earlier revisions, oldest first, each with the last moment that it governs. `current` is None
    if the calendar has been deleted.
    """

    def __init__(self, superseded: Sequence[tuple[datetime, Calendar]], current: Calendar | None) -> None:
        self._ends = list(accumulate((end for end, _ in superseded), max))
        self._revisions = [*(calendar for _, calendar in superseded), current or Calendar((), (), ())]

    def at(self, instant: datetime) -> Calendar:
        return self._revisions[bisect_left(self._ends, instant)]

    def excludes(self, instant: datetime, zone: ZoneInfo) -> bool:
        return self.at(instant).excludes(instant, zone)

    def excluded_until(self, instant: datetime, zone: ZoneInfo) -> datetime | None:
        index = bisect_left(self._ends, instant)
        end = self._revisions[index].excluded_until(instant, zone)
        return min(end, self._ends[index] + timedelta(microseconds=1)) if end and index < len(self._ends) else end
