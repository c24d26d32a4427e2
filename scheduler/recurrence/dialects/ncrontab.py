"""NCrontab, as Azure Functions use it: five or six fields, of which a day must match both day fields. Sunday is 0."""

from dataclasses import replace
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import CronFields
from scheduler.recurrence.dialects import syntax
from scheduler.recurrence.dialects.syntax import Field
from scheduler.recurrence.wording import MONTHS

_ANY_BEGINNING = range(1, len("September") + 1)
_MONTH = replace(syntax.MONTH, names=syntax.spellings(MONTHS, 1, _ANY_BEGINNING))
_DAY_OF_WEEK = Field(
    "day-of-week", 0, 6, " or a name such as MON", syntax.spellings(syntax.SUNDAY_FIRST, 0, _ANY_BEGINNING)
)


def read(text: str, zone: ZoneInfo) -> CronFields:
    return syntax.plain_fields(syntax.with_seconds(text.split()), _MONTH, _DAY_OF_WEEK, _expand)


def _expand(field: Field, item: str) -> range:
    """Return an item's values. A backwards range is turned round, and a step of 0 counts as 1."""
    first, last, step = field.split(item, least_step=0)
    if last is None:
        last = first if step is None else field.high
    return range(min(first, last), max(first, last) + 1, step or 1)
