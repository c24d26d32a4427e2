"""The known differences from each original, which docs/dialects.md states."""

import re

from tests.recurrence.originals.programs import Answer, Question

# What an original takes and we refuse, by a part of our message.
REFUSALS = {
    "spring": {"L-n takes a number from 1 to 27": "L-28 or more"},
    "quartz": {
        "L and W take one day": "W in a list, of which Quartz reads only the lowest number",
        "L and # take one weekday": "# in a list, of which Quartz reads only the lowest weekday",
    },
    "systemd": {"has a fraction": "a fraction of a second"},
}
REFUSALS["aws"] = REFUSALS["quartz"]


def stated_difference(dialect: str, question: Question, ours: list[int] | str, theirs: Answer) -> str | None:
    if isinstance(ours, str):
        return next((f"refused here: {what}" for part, what in REFUSALS.get(dialect, {}).items() if part in ours), None)
    if theirs is None:
        lowers_limit = dialect == "systemd" and re.search(r"~\S*,", question.text)
        return "refused there: the limit after ~ falls by 3 with each item of a list" if lowers_limit else None
    return None
