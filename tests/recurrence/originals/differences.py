"""The known differences from each original, which docs/dialects.md states."""

import re
from datetime import UTC, datetime, timedelta

from tests.recurrence.originals.programs import ENDLESS, Answer, Question

# What an original takes and we refuse, by a part of our message.
REFUSALS = {
    "spring": {"L-n takes a number from 1 to 27": "L-28 or more", "after # must be": "#6 or more"},
    "quartz": {
        "L and W take one day": "W in a list, of which Quartz reads only the lowest number",
        "L and # take one weekday": "# in a list, of which Quartz reads only the lowest weekday",
        "is not allowed; it takes 1 to": "a value out of range that Quartz does not check",
        "L-n takes a number from 0 to 27": "L-28W or more",
    },
    "systemd": {"has a fraction": "a fraction of a second"},
}
REFUSALS["aws"] = REFUSALS["quartz"] | {
    "AWS does not say": "text that Quartz ignores",
    "must be a number from 1": "a step of 0",
}
_LAST_YEAR = datetime.now(UTC).year + 100  # that Quartz searches


def stated_difference(dialect: str, question: Question, ours: list[int] | str, theirs: Answer) -> str | None:
    if isinstance(ours, str):
        if dialect == "aws" and "never fires" in ours and re.search("(29|30|31)W", question.text):
            return "nW at the edge of a month"
        if "it takes 1 to" in ours and not re.search(r"\b0*[08]#|-0+\b", question.text):
            return None
        return next((f"refused here: {what}" for part, what in REFUSALS.get(dialect, {}).items() if part in ours), None)
    if theirs is None:
        lowers_limit = dialect == "systemd" and re.search(r"~\S*,", question.text)
        return "refused there: the limit after ~ falls by 3 with each item of a list" if lowers_limit else None
    if theirs[-1:] == [ENDLESS] and ours[: len(theirs) - 1] == theirs[:-1]:
        return "the same fires, until a search there never ends"
    if dialect in ("quartz", "aws") and ours[: len(theirs)] == theirs and _utc(ours[len(theirs)]).year > _LAST_YEAR:
        return "the same fires, until Quartz stops looking"
    end = min(ours[-1:] + theirs[-1:])
    only_here = [_utc(fire) for fire in ours if fire <= end and fire not in theirs]
    only_there = [_utc(fire) for fire in theirs if fire <= end and fire not in ours]
    if not only_here and not only_there:
        return None
    if re.search(r"\b(1|29|30|31)W", question.text, re.IGNORECASE) and all(map(_is_edge, only_here + only_there)):
        return "nW at the edge of a month"
    if dialect == "systemd" and "/" in question.text and not only_there and all(map(_is_new_year, only_here)):
        return "systemd skips a day of January after a repetition that runs over the end of December"
    return None


def _is_edge(day: datetime) -> bool:
    """Tell whether the day is a Monday the 3rd, or a Friday that ends a month."""
    return (day.weekday(), day.day) == (0, 3) or (day.weekday(), (day + timedelta(1)).day) == (4, 1)


def _is_new_year(day: datetime) -> bool:
    return (day + timedelta(1)).month == 1 or day.month == 1  # A zone may put it on 31 December in UTC.


def _utc(instant: int) -> datetime:
    return datetime.fromtimestamp(instant, UTC)
