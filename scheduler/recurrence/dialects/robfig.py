"""robfig/cron for Go, as Kubernetes uses it: five or six fields, a zone in front, and `@every`. Sunday is 0."""

import re
from dataclasses import replace
from fractions import Fraction
from zoneinfo import ZoneInfo

from scheduler.recurrence.cron_fields import FIELD, CronFields
from scheduler.recurrence.dialects import syntax
from scheduler.recurrence.dialects.syntax import Field, Interval
from scheduler.recurrence.wording import quoted
from scheduler.recurrence.zones import require_same_zone
from schemas.errors import InvalidInput

_DAY_OF_WEEK = Field("day-of-week", 0, 6, " or a name such as MON", syntax.spellings(syntax.SUNDAY_FIRST, 0))
_EVERY_VALUE = re.compile(r"(^|,)\*(/0*1)?(,|$)")

_SECOND = 10**9
_NANOSECONDS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6}
_NANOSECONDS |= {"s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"\+?(0|({_PART.pattern})+)")


def read(text: str, zone: ZoneInfo) -> CronFields | Interval:
    words = text.split()
    if words and words[0].startswith(("CRON_TZ=", "TZ=")):
        require_same_zone(words.pop(0).partition("=")[2], zone, FIELD, "the prefix")
    if words[:1] == ["@every"]:
        return _interval(" ".join(words[1:]))
    if words and words[0].startswith("@"):
        words = syntax.macro_fields(words, words[0])
    words = [syntax.without_empty_items(word).replace("?", "*") for word in syntax.with_seconds(words)]
    fields = syntax.plain_fields(words, syntax.MONTH, _DAY_OF_WEEK, Field.forwards)
    # Unlike in a crontab, `*/2` restricts its day field, and a `*` anywhere in the list does not.
    return replace(fields, either_day=not (_EVERY_VALUE.search(words[3]) or _EVERY_VALUE.search(words[5])))


def _interval(duration: str) -> Interval:
    """Read a Go duration. Like robfig, drop a fraction of a second, and make anything shorter one second."""
    if not _DURATION.fullmatch(duration):
        raise InvalidInput(FIELD, f"@every takes a duration in h, m and s, such as 1h30m, not {quoted(duration)}")
    nanoseconds = sum(int(Fraction(amount) * _NANOSECONDS[unit]) for amount, unit in _PART.findall(duration))
    if nanoseconds >= 2**63:
        raise InvalidInput(FIELD, "@every takes at most about 292 years")
    return Interval(max(1, nanoseconds // _SECOND))
