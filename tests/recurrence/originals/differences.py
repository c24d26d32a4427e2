"""The known differences from each original, which docs/dialects.md states."""

import re
from datetime import UTC, datetime, timedelta

from tests.recurrence.originals.programs import ENDLESS, Answer, Question

# What an original takes and we refuse, by a part of our message.
REFUSALS = {
    "spring": {"L-n takes a number from 1 to 27": "L-28 or more"},
    "quartz": {
        "L and W take one day": "W in a list, of which Quartz reads only the lowest number",
        "L and # take one weekday": "# in a list, of which Quartz reads only the lowest weekday",
        "L-n takes a number from 0 to 27": "L-28W or more",
    },
    "systemd": {"has a fraction": "a fraction of a second"},
}
REFUSALS["aws"] = REFUSALS["quartz"] | {
    "AWS does not say": "text that Quartz ignores",
    "must be a number from 1": "a step of 0",
}


def stated_difference(dialect: str, question: Question, ours: list[int] | str, theirs: Answer) -> str | None:
    if isinstance(ours, str):
        return next((f"refused here: {what}" for part, what in REFUSALS.get(dialect, {}).items() if part in ours), None)
    if theirs is None:
        lowers_limit = dialect == "systemd" and re.search(r"~\S*,", question.text)
        return "refused there: the limit after ~ falls by 3 with each item of a list" if lowers_limit else None
    if theirs[-1:] == [ENDLESS] and ours[: len(theirs) - 1] == theirs[:-1]:
        return "the same fires, until a search there never ends"
    if re.search(r"\b(1|29|30|31)W", question.text, re.IGNORECASE) and _differ_only_at_month_edges(ours, theirs):
        return "nW at the edge of a month"
    return None


def _differ_only_at_month_edges(ours: list[int], theirs: list[int]) -> bool:
    """Tell whether each fire that one side lacks is on a Monday the 3rd, or on a Friday that ends a month."""
    if not ours or not theirs:
        return False
    days = [datetime.fromtimestamp(fire, UTC) for fire in set(ours) ^ set(theirs) if fire <= min(ours[-1], theirs[-1])]
    return bool(days) and all(
        (day.weekday(), day.day) == (0, 3) or (day.weekday(), (day + timedelta(1)).day) == (4, 1) for day in days
    )
