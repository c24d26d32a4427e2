"""ISO 8601 dates and date-times, as users write them."""

import re
from datetime import UTC, date, datetime

from scheduler.recurrence.wording import quoted
from schemas.errors import InvalidInput

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d{1,18})?)?|\d{8}T\d{4}(\d\d)?)(Z|[+-]\d\d(:?[0-5]\d)?)?",
    re.ASCII | re.IGNORECASE,
)


def parse_moment(text: str, field: str) -> datetime:
    """Parse a date and time. The result is in UTC if the text has an offset, and otherwise naive."""
    if not isinstance(text, str) or not _MOMENT.fullmatch(text.strip()):
        example = "2027-01-05T09:00:00, with Z or an offset such as +01:00 for an exact instant"
        raise InvalidInput(field, f"{quoted(text)} is not a date and time; write it as {example}")
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError) as error:
        raise InvalidInput(field, f"the date or time {quoted(text)} does not exist: {error}") from None


def is_date(text: object) -> bool:
    return isinstance(text, str) and _DATE.fullmatch(text.strip()) is not None


def parse_date(text: str, field: str) -> date:
    if not is_date(text):
        raise InvalidInput(field, f"{quoted(text)} is not a date; write it as 2027-12-25")
    try:
        return date.fromisoformat(text.strip())
    except ValueError as error:
        raise InvalidInput(field, f"the date {quoted(text)} does not exist: {error}") from None
