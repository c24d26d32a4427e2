"""What the API reports for billing, against the runs and attempts on record."""

from collections import Counter
from datetime import UTC, datetime


def usage_of_history(history):
    """Return the counts by tenant, day and name."""
    counts = Counter()
    for run in history.runs + history.timers.runs:
        day = str(datetime.fromtimestamp(run.instant, UTC).date())
        counts[run.tenant, day, "attempts"] += run.attempts
        if run.state not in ("pending", "running"):
            counts[run.tenant, day, run.state] += 1
    return +counts


def usage_equals_the_history(history):
    expected = usage_of_history(history)
    for key in sorted({*expected, *history.usage}):
        if expected[key] != history.usage.get(key, 0):
            yield f"usage has {history.usage.get(key, 0)} for {' '.join(key)}, and the history has {expected[key]}"
