"""One version of a schedule's definition, as decisions see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, Literal, get_args

import orjson

from scheduler.recurrence import Series, load_zone, parse
from scheduler.recurrence.dialects import is_one_off
from scheduler.targets.registry import KINDS
from schemas.errors import DuecourseError
from schemas.schedule_fields import DEFAULTS, OPTION_DEFAULTS, ScheduleOptions, moves
from schemas.vocabulary import Action

RecurrenceKind = Literal["cron", "rrule", "every", "at"]
_KINDS_OF_RULE = get_args(RecurrenceKind)
_TEXT_OR_NONE = str | None
MAX_SHARED_RULE_LENGTH = 300  # A longer rule is not cached, which bounds the caches' memory.


@dataclass(frozen=True, slots=True)
class RecurrenceRule:
    """A recurrence of a known kind. Its text is parsed only when an instant is needed."""

    kind: RecurrenceKind
    text: str
    anchor: str | None = None  # where an interval counts from
    dialect: str | None = None  # of a cron

    def to_json(self) -> dict[str, str]:
        rule: dict[str, str] = {self.kind: self.text}
        if self.dialect is not None:
            rule["dialect"] = self.dialect
        if self.anchor is not None:
            rule["anchor"] = self.anchor
        return rule

    @property
    def members(self) -> tuple["RecurrenceRule", ...]:
        return (self,)


@dataclass(frozen=True, slots=True)
class AnyRule:
    """Several rules, of which any gives an instant."""

    members: tuple[RecurrenceRule, ...]
    text: str  # their JSON
    kind: Literal["any"] = "any"

    def to_json(self) -> dict[str, Any]:
        return {"any": [member.to_json() for member in self.members]}


@dataclass(frozen=True, slots=True)
class DamagedRule:
    """A stored recurrence of no known kind. It loads and can be shown, but `ScheduleSpec.series` raises."""

    text: str  # the stored JSON
    kind: None = None
    members: tuple[()] = ()

    def to_json(self) -> Any:
        return orjson.loads(self.text)


StoredRule = RecurrenceRule | AnyRule | DamagedRule


def rule_from_json(recurrence: Any) -> StoredRule:
    """Return the rule that a JSON value describes. Never raise, so that one damaged row cannot stop its batch."""
    if isinstance(recurrence, dict) and recurrence.keys() == {"any"} and isinstance(recurrence["any"], list):
        members = tuple(filter(None, map(_single_rule, recurrence["any"])))
        if len(members) == len(recurrence["any"]):
            return AnyRule(members, orjson.dumps([member.to_json() for member in members]).decode())
    return _single_rule(recurrence) or DamagedRule(orjson.dumps(recurrence).decode())


def _single_rule(recurrence: Any) -> RecurrenceRule | None:
    if isinstance(recurrence, dict):
        texts = {name: text for name, text in recurrence.items() if text is not None}
        anchor, dialect = texts.pop("anchor", None), texts.pop("dialect", None)
        if len(texts) == 1 and isinstance(anchor, _TEXT_OR_NONE) and isinstance(dialect, _TEXT_OR_NONE):
            kind, text = texts.popitem()
            if kind in _KINDS_OF_RULE and isinstance(text, str):
                return RecurrenceRule(kind, text, anchor, dialect)
    return None


@dataclass(slots=True, kw_only=True)
class ScheduleSpec(ScheduleOptions):
    """The part of a version that decides its runs. Versions with equal specs share one object, so never change it."""

    recurrence: StoredRule
    zone: str = DEFAULTS["zone"]
    action: Action = "event"
    target_id: str | None = None
    target_name: str | None = None

    # The latest results, kept because schedules that are due together need the same ones.
    _next: tuple[datetime, datetime | None] | None = field(default=None, init=False, compare=False, repr=False)
    _one_off: Series | None = field(default=None, init=False, compare=False, repr=False)
    _offsets: dict[datetime, int] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def series(self) -> Series:
        """The parsed recurrence. Raises `InvalidInput` if the stored rule or zone is damaged."""
        series = self._one_off or parse(self.recurrence.to_json(), self.zone)
        if self.recurrence.kind == "at" and not series.follows_wall_clock:
            self._one_off = series  # Only this kind is small enough to keep outside the parser's cache.
        return series

    @property
    def is_one_off(self) -> bool:
        rule = self.recurrence
        return is_one_off(rule.text, rule.dialect) if rule.kind == "cron" else rule.kind == "at"

    @property
    def moves(self) -> bool:
        return moves(self)

    @property
    def is_readable(self) -> bool:
        """Whether the stored recurrence and zone can still be parsed."""
        try:
            return bool(self.series)
        except DuecourseError:
            return False

    def remembers(self, moment: datetime) -> bool:
        """Return whether `next_after(moment)` is already computed."""
        return self._next is not None and self._next[0] == moment

    def next_after(self, moment: datetime) -> datetime | None:
        known = self._next
        if known is None or known[0] != moment:
            self._next = known = (moment, self.series.next_after(moment))
        return known[1]

    def offset_s(self, instant: datetime) -> int:
        """Return the zone's offset from UTC at this instant."""
        if (known := self._offsets.get(instant)) is not None:
            return known
        if len(self._offsets) > 3:
            self._offsets.clear()
        offset = instant.astimezone(load_zone(self.zone)).utcoffset()
        self._offsets[instant] = seconds = int(offset.total_seconds()) if offset else 0
        return seconds


SPEC_FIELDS = tuple(each.name for each in fields(ScheduleSpec) if each.init)
_options_of = attrgetter(*OPTION_DEFAULTS)
_SHOWN_FIELDS = ("recurrence", "target", "zone", *OPTION_DEFAULTS)
_shown_values = attrgetter("recurrence", "target_name", "zone", *OPTION_DEFAULTS)
_cache_key = itemgetter(*SPEC_FIELDS)


def shared_spec(values: Mapping[str, Any]) -> ScheduleSpec:
    """Return the spec with these fields, as the same object for equal values. Ignore keys that are not its fields."""
    build = _cached_spec if len(values["recurrence"].text) <= MAX_SHARED_RULE_LENGTH else _new_spec
    return build(_cache_key(values))


def _new_spec(key: tuple[Any, ...]) -> ScheduleSpec:
    return ScheduleSpec(**dict(zip(SPEC_FIELDS, key, strict=True)))


_cached_spec = lru_cache(maxsize=8192)(_new_spec)


@dataclass(slots=True, kw_only=True)
class Version:
    """A schedule's definition between two edits, without its payload and delivery."""

    version_id: str
    trigger_id: str
    tenant_id: str
    name: str
    number: int
    effective_at: datetime  # It governs the instants after this.
    payload_bytes: int
    delivery_bytes: int = 0  # 0 if it has no delivery
    description: str | None
    labels: str  # JSON, which takes less memory than a dict
    spec: ScheduleSpec
    placed: bool = False  # It has placements: see `scheduler.decisions.scheduling.placement`.
    saved_late_at: datetime | None = None  # when it was saved, if that was after `effective_at`

    @property
    def message_bytes(self) -> int:
        return self.payload_bytes + self.delivery_bytes

    def to_json(self) -> dict[str, Any]:
        """Return the definition as the API shows it, without its payload and delivery."""
        spec = self.spec
        return {
            "recurrence": spec.recurrence.to_json(),
            "target": spec.target_name,
            "zone": spec.zone,
            **_options_to_json(_options_of(spec)),
            "calendars": list(spec.calendars),
            "description": self.description,
            "labels": orjson.loads(self.labels),
        }

    def fields_changed_from(self, old: "Version") -> list[str]:
        """Return the names of the fields of `to_json` that differ, in its order."""
        changed = []
        if self.spec is not old.spec:
            pairs = zip(_SHOWN_FIELDS, _shown_values(self.spec), _shown_values(old.spec), strict=True)
            changed = [name for name, value, was in pairs if value != was]
        if self.description != old.description:
            changed.append("description")
        if self.labels != old.labels and orjson.loads(self.labels) != orjson.loads(old.labels):  # Postgres reformats.
            changed.append("labels")
        return changed


@lru_cache(maxsize=256)
def _options_to_json(values: tuple[object, ...]) -> Mapping[str, object]:
    """Return the options by name. It is cached, because most schedules have the same ones."""
    return dict(zip(OPTION_DEFAULTS, map(_option_to_json, values), strict=True))


def _option_to_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def warnings_of(version: Version, finished: bool) -> list[str]:
    """Return a warning for each setting that is legal but probably a mistake."""
    spec = version.spec
    warnings = []
    waits_for_job = spec.action in KINDS and KINDS[spec.action].waits_for_job
    if spec.overlap_policy != "allow" and spec.completion == "delivery" and not waits_for_job:
        warnings.append(
            f"overlap_policy={spec.overlap_policy} is idle once a run is delivered, because with completion=delivery "
            "that ends the run; use completion=reported to keep the work itself from overlapping"
        )
    if spec.missed_policy != "skip" and spec.catchup_horizon_s <= spec.late_after_s:
        warnings.append("catchup_horizon_s is not above late_after_s, so no missed instant can run")
    if spec.moves and not spec.calendars:
        warnings.append("the schedule has no calendars, so every day is a working day, Saturday and Sunday too")
    if finished:
        warnings.append("the schedule has no further instants")
    return warnings
