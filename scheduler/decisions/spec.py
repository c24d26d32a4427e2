"""One version of a schedule's definition, as decisions see it."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson

from scheduler.recurrence import Series, load_zone, parse
from schemas.errors import DuecourseError
from schemas.vocabulary import Action, Completion, MissedPolicy, OverlapPolicy


@dataclass(slots=True)
class ScheduleSpec:
    """The part of a version that decides its runs. Versions with equal rules share one object."""

    recurrence: str  # JSON
    zone: str
    action: Action
    target_id: str | None
    target_name: str | None
    late_after_s: int
    missed_policy: MissedPolicy
    catchup_horizon_s: int
    overlap_policy: OverlapPolicy
    completion: Completion
    work_timeout_s: int
    attempt_budget: int
    backoff_s: float
    disable_after_failures: int | None
    disable_after_s: int | None
    jitter_s: int
    starts_at: datetime | None
    ends_at: datetime | None
    max_runs: int | None
    calendars: tuple[str, ...]
    delete_when_done: bool

    # The last answers. Schedules that are due together ask the same questions.
    _next: tuple[datetime, datetime | None] | None = field(default=None, init=False, compare=False, repr=False)
    _offsets: dict[datetime, int] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def series(self) -> Series:
        return parse(orjson.loads(self.recurrence), self.zone)

    @property
    def is_one_off(self) -> bool:
        """Whether the recurrence is an `at`. It parses nothing, so it works on a damaged one too."""
        return '"at"' in self.recurrence

    @property
    def is_readable(self) -> bool:
        """Whether the stored recurrence and zone can still be parsed."""
        try:
            return bool(self.series)
        except DuecourseError:
            return False

    def remembers(self, moment: datetime) -> bool:
        """Whether `next_after` has its answer ready for this time."""
        return self._next is not None and self._next[0] == moment

    def next_after(self, moment: datetime) -> datetime | None:
        known = self._next
        if known is None or known[0] != moment:
            self._next = known = (moment, self.series.next_after(moment))
        return known[1]

    def offset_s(self, instant: datetime) -> int:
        """The zone's offset from UTC."""
        if (known := self._offsets.get(instant)) is not None:
            return known
        if len(self._offsets) > 3:
            self._offsets.clear()
        offset = instant.astimezone(load_zone(self.zone)).utcoffset()
        self._offsets[instant] = seconds = int(offset.total_seconds()) if offset else 0
        return seconds


SPEC_FIELDS = tuple(each.name for each in fields(ScheduleSpec) if each.init)
spec_values = attrgetter(*SPEC_FIELDS)
_remembered = lru_cache(maxsize=8192)(ScheduleSpec)
_SHARED_UP_TO = 300  # characters of recurrence


def shared_spec(*values: Any) -> ScheduleSpec:
    """Takes the values of `SPEC_FIELDS`."""
    return _remembered(*values) if len(values[0]) <= _SHARED_UP_TO else ScheduleSpec(*values)


_PLAIN_TERMS = tuple(name for name in SPEC_FIELDS if name not in ("recurrence", "action", "target_id", "target_name"))
_plain_terms = attrgetter(*_PLAIN_TERMS)


@dataclass(slots=True)
class Version:
    version_id: str
    trigger_id: str
    tenant_id: str
    name: str
    number: int
    effective_at: datetime
    payload_bytes: int
    description: str | None
    labels: str  # JSON
    spec: ScheduleSpec

    def to_json(self) -> dict[str, Any]:
        """The definition without its payload, ready to be written as JSON."""
        spec = self.spec
        terms = {"recurrence": orjson.loads(spec.recurrence), "target": spec.target_name}
        terms.update(zip(_PLAIN_TERMS, _plain_terms(spec), strict=True))
        return terms | {
            "backoff_s": int(spec.backoff_s) if spec.backoff_s == int(spec.backoff_s) else spec.backoff_s,
            "starts_at": _exact(spec.starts_at),
            "ends_at": _exact(spec.ends_at),
            "calendars": list(spec.calendars),
            "description": self.description,
            "labels": orjson.loads(self.labels),
        }


def _exact(moment: datetime | None) -> str | None:
    return moment.isoformat().replace("+00:00", "Z") if moment else None


def warnings_of(version: Version, finished: bool) -> list[str]:
    """What is legal in a definition but unlikely to be meant."""
    spec = version.spec
    warnings = []
    if spec.overlap_policy != "allow" and spec.completion == "delivery" and spec.action != "exec":
        warnings.append(
            f"overlap_policy={spec.overlap_policy} is idle once a run is delivered, because with completion=delivery "
            "that ends the run; use completion=reported to keep the work itself from overlapping"
        )
    if spec.missed_policy != "skip" and spec.catchup_horizon_s <= spec.late_after_s:
        warnings.append("catchup_horizon_s is not above late_after_s, so no missed instant can run")
    if finished:
        warnings.append("the schedule has no further instants")
    return warnings
