"""Fixing the times from which a recurrence counts: the anchor of an interval, and the instant of an `in`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from scheduler.decisions.spec import RecurrenceRule
from scheduler.recurrence.anchored import instant_in
from scheduler.recurrence.dialects import interval_of
from scheduler.recurrence.wording import listed
from schemas.errors import InvalidInput
from schemas.times import format_instant


def with_anchors(
    recurrence: Mapping[str, Any],
    now: datetime,
    stored: Sequence[RecurrenceRule] = (),
    *,
    starts_at: datetime | None = None,
    asked_at: datetime | None = None,
) -> dict[str, Any]:
    """Return the recurrence without its nulls, and with an anchor on each interval that has none.

    It takes that of a `stored` rule with the same interval, so that rules may be reordered. Failing that it takes the
    first stored anchor that no other rule has, as when its length is edited. A new interval counts from now,
    but AWS's `rate(...)` from `starts_at`, as it does there.

    An `in` becomes the `at` that is so long after `asked_at`, or else after now.
    """
    given = _without_nulls(recurrence)
    if "in" in given:
        return _as_instant(given, asked_at or now)
    if "any" in given:
        given["any"] = [_without_nulls(member) for member in given["any"]]
    intervals = [rule for rule in given.get("any", [given]) if interval_of(rule) is not None]
    free = [(rule.text, rule.anchor) for rule in stored if rule.anchor is not None]
    for rule in sorted(intervals, key=lambda rule: "anchor" not in rule):
        same = [pair for pair in free if pair[0] == interval_of(rule) and rule.get("anchor") in (None, pair[1])]
        if same:
            free.remove(same[0])
            rule["anchor"] = same[0][1]
    for rule in intervals:
        if "anchor" not in rule:
            start = starts_at if starts_at and rule.get("dialect") == "aws" else now
            rule["anchor"] = free.pop(0)[1] if free else format_instant(start.replace(microsecond=0))
    return given


def _as_instant(rule: Mapping[str, Any], start: datetime) -> dict[str, Any]:
    if others := [name for name in rule if name != "in"]:
        raise InvalidInput("recurrence", f"in stands alone, but it also has {listed(others)}")
    return {"at": format_instant(instant_in(rule["in"], start))}


def _without_nulls(rule: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in rule.items() if value is not None}
