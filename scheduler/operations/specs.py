"""Checking a definition's recurrence and options, and turning them into the spec that a version stores."""

from collections.abc import Hashable, Mapping
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

from scheduler.decisions.scheduling.anchors import with_anchors
from scheduler.decisions.scheduling.new_rules import check_new_rules
from scheduler.decisions.scheduling.preview import check_bounds, surprises_of
from scheduler.decisions.spec import (
    MAX_SHARED_RULE_LENGTH,
    ScheduleSpec,
    StoredRule,
    Version,
    rule_from_json,
    shared_spec,
)
from scheduler.recurrence import parse
from scheduler.storage.targets import Target
from schemas.api.definition import Definition, NamedDefinition
from schemas.errors import InvalidInput
from schemas.schedule_fields import OPTION_DEFAULTS

_MOST_REMEMBERED = 4096
_plain_fields = attrgetter("zone", "target", *(name for name in OPTION_DEFAULTS if name != "calendars"))


class CheckedSpecs:
    """The specs and warnings of one request. Its items often differ only in name, labels and payload."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._specs: dict[Hashable, ScheduleSpec] = {}
        self._surprises: dict[Hashable, list[str]] = {}

    def spec_of(self, definition: Definition, previous: Version | None, targets: Mapping[str, Target]) -> ScheduleSpec:
        rules = definition.recurrence.model_dump_json(), previous and previous.spec.recurrence
        key = *rules, _plain_fields(definition), *definition.calendars
        if (spec := self._specs.get(key)) is None:
            if len(self._specs) >= _MOST_REMEMBERED:
                self._specs.clear()
                self._surprises.clear()
            spec = self._specs[key] = checked_spec(definition, previous, targets, self._now, None)
        return spec

    def surprises_of(self, spec: ScheduleSpec) -> list[str]:
        key = spec.recurrence, spec.zone, spec.starts_at, spec.ends_at
        if (found := self._surprises.get(key)) is None:
            found = self._surprises[key] = surprises_of(spec, self._now)
        return found


def checked_spec(
    definition: Definition,
    previous: Version | None,
    targets: Mapping[str, Target],
    now: datetime,
    asked_at: datetime | None,
) -> ScheduleSpec:
    """Return the definition's spec, or raise `InvalidInput`. `in` counts from `asked_at`, or else from now."""
    stored_rules = previous.spec.recurrence.members if previous else ()
    anchored = with_anchors(
        definition.recurrence.model_dump(exclude_none=True),
        now,
        stored_rules,
        starts_at=definition.starts_at,
        asked_at=asked_at,
    )
    if definition.recurrence.in_ and isinstance(definition, NamedDefinition):
        anchored = _applied_timer(definition, previous) or anchored
    target = targets.get(definition.target) if definition.target else None
    if definition.target and not target:
        raise InvalidInput("target", f"there is no target {definition.target}")
    check_bounds(definition.starts_at, definition.ends_at)
    if definition.deadline_s is not None and definition.deadline_s <= definition.jitter_s:
        why = f"must be more than jitter_s ({definition.jitter_s}), or runs would fail before they are due"
        raise InvalidInput("deadline_s", why)
    if len(anchored) == 1 and 0 < len(anchored.get("at", "")) <= MAX_SHARED_RULE_LENGTH:
        rule, zone = _timer_rule(anchored["at"], definition.zone)
    else:
        series, rule = parse(anchored, definition.zone), rule_from_json(anchored)
        check_new_rules(rule, series.zone, stored_rules)
        zone = series.zone.key
    values = vars(definition) | {
        "recurrence": rule,
        "zone": zone,
        "action": target.kind if target else "event",
        "target_id": target.target_id if target else None,
        "target_name": definition.target,
        "calendars": tuple(dict.fromkeys(definition.calendars)),
    }
    return shared_spec(values)


@lru_cache(maxsize=1024)
def _timer_rule(at: str, zone: str | None) -> tuple[StoredRule, str]:
    """Return the checked rule of an `at`, and its zone. Timers that are set together are mostly due together."""
    return rule_from_json({"at": at}), parse({"at": at}, zone).zone.key


def _applied_timer(definition: NamedDefinition, previous: Version | None) -> dict[str, Any] | None:
    """Return the stored `at` of a schedule that an `apply` gives an `in`. Applying a file again must change nothing."""
    if definition.delete_when_done:
        why = "does not go with delete_when_done in an apply, because each later one would set it again; use at, or PUT"
        raise InvalidInput("recurrence.in", why)
    return previous.spec.recurrence.to_json() if previous and previous.spec.recurrence.kind == "at" else None
