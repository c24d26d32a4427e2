"""The `~` of OpenBSD's cron and cronie: a value that is drawn when the table is loaded."""

import hashlib
import re

from scheduler.recurrence.wording import MONTHS, WEEKDAYS, quoted
from schemas.errors import InvalidInput

_RANDOM = re.compile(r"([0-9]{0,4}|[a-z]{3})~([0-9]{0,4}|[a-z]{3})(?:/([0-9]{1,4}))?")
_LAST_DAY_OF_EVERY_MONTH = 28
# Each field's name, lowest and highest value, and the names of its values.
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day-of-month", 1, 31, ()),
    ("month", 1, 12, MONTHS),
    ("day-of-week", 0, 7, (WEEKDAYS[6], *WEEKDAYS[:6])),
)


def with_values_drawn(cron: str, seed: str) -> str:
    """Replace each `~` in five fields by a value in its range. The same seed always gives the same values."""
    return " ".join(
        ",".join(_drawn(item, index, seed) for item in word.split(",")) for index, word in enumerate(cron.split())
    )


def _drawn(item: str, index: int, seed: str) -> str:
    if not (found := _RANDOM.fullmatch(item.lower())):
        return item
    field, low, high, names = _FIELDS[index]
    values = {name[:3].lower(): value for value, name in enumerate(names, low)}
    first, last = (
        int(text) if text.isdigit() else values.get(text, -1) if text else default
        for text, default in ((found[1], low), (found[2], high))
    )
    step = int(found[3]) if found[3] else None
    if not low <= first <= last <= high or step == 0:
        raise InvalidInput("line", f"bad {field} field: {quoted(item)} needs a rising range within {low} to {high}")
    choices = range(first, last + 1)[:step]
    if field == "day-of-month" and first <= _LAST_DAY_OF_EVERY_MONTH:
        choices = choices[: _LAST_DAY_OF_EVERY_MONTH + 1 - first]
    value = choices[int.from_bytes(hashlib.sha256(f"{seed} {field}".encode()).digest()) % len(choices)]
    return f"{value}-{last}/{step}" if step else str(value)
