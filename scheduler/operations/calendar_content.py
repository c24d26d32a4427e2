"""A calendar's stored content: what its owner gave, and the dates of its `holidays`.

Those dates are stored, with the version of the package that gave them. So every process reads the same ones, and an
upgrade of the package changes nothing until `duecourse holidays update` makes a revision.
"""

from collections.abc import Mapping
from typing import Any

from scheduler.recurrence import parse_calendar
from schemas.api.calendars import CalendarBody, HolidaySource
from schemas.errors import InvalidInput


def content_of(body: CalendarBody, stored: Mapping[str, Any] | None, this_year: int) -> dict[str, Any]:
    """Return the content to store. A source of holidays that the `stored` content has already keeps its dates."""
    content = body.content()
    if sources := body.holiday_sources():
        kept = _data_by_source(stored or {})
        content["holiday_data"] = [
            kept.get(_key(source)) or _expand(source, prefix, this_year) for prefix, source in sources.items()
        ]
    return content


def with_installed_holidays(content: Mapping[str, Any], this_year: int) -> dict[str, Any]:
    """Return the content with the dates of the installed package."""
    fresh = content_of(CalendarBody.model_validate({"holidays": content["holidays"]}), None, this_year)
    return {**content, "holiday_data": fresh["holiday_data"]}


def holidays_in(content: Mapping[str, Any]) -> dict[str, str]:
    """Return the name of each date that the content's `holidays` exclude, in order."""
    working = {text.strip() for text in content.get("working_dates", ())}
    named = {
        day: name
        for data in reversed(content.get("holiday_data", ()))
        for name, days in data["dates"].items()
        for day in days
    }
    return {day: named[day] for day in sorted(named.keys() - working)}


def _data_by_source(content: Mapping[str, Any]) -> dict[str, Any]:
    try:
        pairs = zip(content.get("holidays", ()), content.get("holiday_data", ()), strict=True)
        parse_calendar({"holiday_data": content.get("holiday_data")})
        return {_key(HolidaySource.model_validate(source)): data for source, data in pairs}
    except (InvalidInput, TypeError, ValueError):
        return {}  # It is damaged, and this edit repairs it.


def _key(source: HolidaySource) -> str:
    places = (source.country, source.subdivision, source.market, source.language)
    return repr((*places, sorted(source.categories or ()))).casefold()


def _expand(source: HolidaySource, prefix: str, this_year: int) -> dict[str, Any]:
    from scheduler.calendar_sources.holiday_lists import expand  # Only a process that needs the package loads it.

    return expand(source, prefix, this_year)
