"""One date, in any of the ways in which spreadsheets write it."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from scheduler.recurrence.wording import MONTHS, WEEKDAYS, long_date
from schemas.api.calendars import DateOrder

_MAX_LENGTH = 64
_SERIAL_EPOCH = date(1899, 12, 30)
_SERIALS = range(36_526, 73_416)  # the years 2000 to 2100
_MONTHS = {name.lower()[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 4, None)}

_WEEKDAY = "|".join(f"{name}|{name[:3]}" for name in WEEKDAYS) + "|tues|thurs?"
WEEKDAY = re.compile(rf"(?:{_WEEKDAY})\.?", re.IGNORECASE)
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = r"(?:(?:T|,? )(?P<time>\d\d?:\d\d[\d:.]*(?: ?[AP]M)?) ?(?:Z|UTC|[+-]\d\d:?(?:\d\d)?)?)?"
_MIDNIGHT = re.compile(r"00?:[0:.]+|(?:12|00?):[0:.]+ ?AM", re.IGNORECASE)
_FORMS = [
    re.compile(rf"(?:(?:{_WEEKDAY})\.?,? )?{form}{_TIME}", re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<day>\d\d?)\.?",
        r"(?P<year>(?:19|2\d)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_YEAR}",
        rf"{_DAY}[-/ ]?(?:of )?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        r"(?P<serial>\d{5})(?:[.,](?P<fraction>\d+))?",
    )
]


class WrittenDate(NamedTuple):
    """The parts of a text that has the form of a date. The date may not exist, or may have two readings."""

    parts: dict[str, str]

    @property
    def is_serial(self) -> bool:
        return "serial" in self.parts

    def read(self, order: DateOrder | None) -> date:
        """Return the date. A ValueError has the rest of a sentence that starts with the text."""
        parts = self.parts
        if int(parts.get("fraction", 0)) or not _MIDNIGHT.fullmatch(parts.get("time", "0:00")):
            raise ValueError("has a time of day; list whole days, and give hours as a range")
        if self.is_serial:
            return _SERIAL_EPOCH + timedelta(days=int(parts["serial"]))
        year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
        if "month" in parts:
            pairs = {(_MONTHS.get(parts["month"].lower()) or int(parts["month"]), int(parts["day"]))}
        else:
            first, second = int(parts["first"]), int(parts["second"])
            readings = {"day_first": (second, first), "month_first": (first, second)}
            pairs = {readings[order]} if order else set(readings.values())
        days = sorted(day for month, number in pairs if (day := _existing(year, month, number)))
        if not days:
            how = f" when read {order.replace('_', '-')}" if order and "first" in parts else ""
            raise ValueError(f"is not a date that exists{how}")
        if len(days) > 1:
            raise TwoReadings(f"could be {long_date(days[0])} or {long_date(days[1])}")
        if "first" in parts and len(parts["year"]) == 2 and not order:
            raise TwoReadings("could have its year first or last")
        return days[0]


class TwoReadings(ValueError):
    """Only the order of day and month can settle what a date means."""


def written_date(cell: str) -> WrittenDate | None:
    """Return None unless the cell has the form of a date."""
    if len(cell) > _MAX_LENGTH:
        return None
    text = " ".join(cell.strip("=\"'").split())  # Those marks keep a spreadsheet from converting a cell.
    for form in _FORMS:
        if match := form.fullmatch(text):
            parts = {name: part for name, part in match.groupdict().items() if part}
            return WrittenDate(parts) if int(parts.get("serial", _SERIALS[0])) in _SERIALS else None
    return None


def _existing(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
