"""Where a calendar's dates end, and the warning that it is about to run out of them."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.moments import is_date
from scheduler.recurrence.wording import long_date

WARNING_DAYS = 90


class CalendarEnd(NamedTuple):
    last_date: date
    of_holidays: bool = False
    """Whether this is where the data of the `holidays` package ends."""
    then_missing: str | None = None
    """A holiday that the package lacks after that, if it still has others."""

    def warning(self, name: str, today: date) -> str | None:
        if (self.last_date - today).days > WARNING_DAYS:
            return None
        start = running_out(name, self.last_date, today)
        if not self.of_holidays:
            return f"{start}: add later dates or holidays, or set covers_until if no more are needed"
        lack = f"{self.then_missing} is not known" if self.then_missing else "no holidays are known"
        return f"{start}, after which {lack}: add the dates, or ask the operator for `duecourse holidays update`"


def running_out(name: str, last_date: date, today: date) -> str:
    return f"the calendar {name} {'ran' if last_date < today else 'runs'} out of dates on {long_date(last_date)}"


def end_of(content: Mapping[str, Any]) -> CalendarEnd | None:
    """Return the end of a calendar that lists days. None if it has only hours and weekly windows, or is damaged."""
    try:
        listed = [*(content.get("dates") or ()), *(each["to"] for each in content.get("ranges") or ())]
        last = max((text.strip() for text in with_checkpoints(listed) if is_date(text)), default=None)
        ends = [CalendarEnd(date.fromisoformat(last))] if last else []
        if data := content.get("holiday_data"):
            first = min(data, key=lambda each: each["complete_until"])
            ends.append(CalendarEnd(date.fromisoformat(first["complete_until"]), True, first["then_missing"]))
        if covered := content.get("covers_until"):
            ends.append(CalendarEnd(date.fromisoformat(covered.strip())))
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    return max(ends, key=lambda end: end.last_date, default=None)
