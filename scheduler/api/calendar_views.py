"""Calendars as the API shows them. They are not validated, so that an owner can see and mend damaged content."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from scheduler.operations.calendar_content import holidays_in
from scheduler.recurrence.calendar_ends import end_of
from scheduler.storage.calendars import StoredCalendar
from schemas.api.calendars import CalendarFields, CalendarView
from schemas.times import format_time

_COMING = timedelta(days=731)


def calendar_view(calendar: StoredCalendar, now: datetime) -> CalendarView:
    given = CalendarFields().model_dump(exclude={"description"})
    given |= {field: value for field, value in calendar.content.items() if field in given}
    return CalendarView.model_construct(
        name=calendar.name,
        **given,
        description=calendar.description,
        revision=calendar.revision,
        created_at=format_time(calendar.created_at),
        updated_at=format_time(calendar.updated_at),
        **_derived(calendar, now.date()),
    )


def _derived(calendar: StoredCalendar, today: date) -> dict[str, Any]:
    fields: dict[str, Any] = {"warnings": []}
    if end := end_of(calendar.content):
        fields["last_date"] = end.last_date.isoformat()
        fields["warnings"] = [warning] if (warning := end.warning(calendar.name, today)) else []
    if data := calendar.content.get("holiday_data"):
        first, last = today.isoformat(), (today + _COMING).isoformat()
        with suppress(AttributeError, KeyError, TypeError):
            fields["holidays_versions"] = [each["version"] for each in data]
            named = holidays_in(calendar.content)
            fields["coming_holidays"] = {day: name for day, name in named.items() if first <= day <= last}
    return fields
