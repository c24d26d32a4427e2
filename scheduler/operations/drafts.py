"""Checks definitions and turns them into drafts: the versions that saving them would write. Nothing is written here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import orjson

from scheduler.decisions.scheduling.move_checks import check_moves
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, span_of
from scheduler.decisions.spec import Version
from scheduler.ids import new_id, new_trigger_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.message_checks import check_delivery, delivery_json, payload_json, same_delivery
from scheduler.operations.specs import CheckedSpecs, checked_spec
from scheduler.recurrence import Calendar
from scheduler.recurrence.anchored import instant_in
from scheduler.recurrence.effort import checkpoint
from scheduler.storage.targets import Target
from scheduler.storage.triggers import Trigger
from schemas.api.definition import Definition, NamedDefinition
from schemas.errors import InvalidInput
from schemas.json_text import load_json

NULL = b"null"
CHECK_WITHIN_S = 30
_PLACING_FIELDS = {"recurrence", "zone", "starts_at", "ends_at", "calendars", "on_excluded", "offset_days"}


@dataclass(slots=True)
class Draft:
    """A checked definition, and how it differs from the stored one."""

    version: Version
    payload: bytes
    trigger: Trigger | None
    previous: Version | None
    delivery: bytes | None = None
    changed: list[str] = field(default_factory=list)
    passed_at: datetime | None = None  # a new `at` that has just passed, and still runs
    replaces: datetime | None = None  # the earlier version's one-off, which is due and must not run after all
    past: bool = False  # its time is over, so saving it runs nothing
    done: bool = False  # an `apply` says that its one-off has had its run
    paused: bool | None = None  # what an `apply` asks for; None leaves it as it is
    paused_until: datetime | None = None
    keeps_time: bool = False  # an `apply` gives it another `in`, which does not move it
    warnings: list[str] = field(default_factory=list)
    placement: Placement | None = None
    previous_placement: Placement | None = None  # read once the schedule is locked
    actor: str | None = None  # who saves it, where several share a transaction

    @property
    def only_instant(self) -> datetime | None:
        return only_instant(self.version, self.placement)


class Referents(NamedTuple):
    """The tenant's targets and calendars that definitions name, as far as they exist."""

    targets: Mapping[str, Target]
    calendars: Collection[str]
    to_follow: Mapping[str, tuple[int, Calendar]]  # those of definitions that move runs, with their revisions' ids


class Sealed(NamedTuple):
    """A version's encrypted parts."""

    payload: bytes | None
    delivery: bytes | None


def new_draft(
    tenant_id: str,
    name: str,
    definition: Definition,
    trigger: Trigger | None,
    previous: Version | None,
    referents: Referents,
    now: datetime,
    asked_at: datetime | None = None,
    specs: CheckedSpecs | None = None,
) -> Draft:
    """Check a definition, and compare all but its encrypted parts.

    A command gives `asked_at`, from which `in` then counts. A request gives its `specs`, and the draft gets warnings.
    """
    targets, calendars, to_follow = referents
    if unknown := [each for each in definition.calendars if each not in calendars]:
        raise InvalidInput("calendars", f"there is no calendar {unknown[0]}")
    if specs:
        spec = specs.spec_of(definition, previous, targets)
    else:
        spec = checked_spec(definition, previous, targets, now, asked_at)
    payload, delivery = payload_json(definition), delivery_json(definition)
    version = Version(
        version_id=new_id(),
        trigger_id=trigger.trigger_id if trigger else new_trigger_id(tenant_id),
        tenant_id=tenant_id,
        name=name,
        number=previous.number + 1 if previous else 1,
        effective_at=now,
        payload_bytes=len(payload),
        delivery_bytes=len(delivery or b""),
        description=definition.description,
        labels=orjson.dumps(definition.labels).decode(),
        spec=spec,
    )
    draft = Draft(version, payload, trigger, previous, delivery)
    if definition.target and targets[definition.target].newest.method == "GET" and payload != NULL:
        draft.warnings.append(f"the payload is not sent, because the method of {definition.target} is GET")
    if previous:
        draft.changed = version.fields_changed_from(previous)
    if isinstance(definition, NamedDefinition):
        draft.done = definition.done
        if definition.paused_until and not definition.paused:
            raise InvalidInput("paused_until", "needs `paused: true`")
        if not definition.paused_until or definition.paused_until > now:
            draft.paused, draft.paused_until = definition.paused, definition.paused_until
        if previous and (duration := definition.recurrence.in_) and not _was_set_for(previous, duration):
            draft.keeps_time = True
    if not previous or "starts_at" in draft.changed or "ends_at" in draft.changed:
        _check_bounds_leave_an_instant(version)
    if spec.moves:
        revision_ids = [to_follow[each][0] for each in spec.calendars]
        parsed = {each: to_follow[each][1] for each in spec.calendars}
        draft.placement = Placement(version, None, revision_ids, calendars=parsed)
        if not previous or _PLACING_FIELDS.intersection(draft.changed):
            check_moves(draft.placement.series, now)
    if not specs:
        return draft  # A command has no answer that could show a warning.
    if not (previous and isinstance(definition, NamedDefinition)) or {"recurrence", "zone"} & {*draft.changed}:
        draft.warnings += specs.surprises_of(spec)  # An `apply` repeats no warning about the rules that it keeps.
    return draft


def _was_set_for(stored: Version, duration: str) -> bool:
    """Return False if a stored `at` is not about that long after its version was saved."""
    instant = only_instant(stored) if stored.spec.recurrence.kind == "at" else None
    return not instant or abs(instant - instant_in(duration, stored.effective_at)).total_seconds() <= CHECK_WITHIN_S


def mark_past(draft: Draft, now: datetime) -> datetime | None:
    """Set `past` if the draft's time has come, and return its one-off's instant if that is new and has passed.

    Raise if it is a new schedule that has already ended.
    """
    spec = draft.version.spec
    if (instant := draft.only_instant) and instant <= now:
        draft.past = True
        return instant if only_instant(draft.version) != only_instant(draft.previous) and not draft.done else None
    if spec.ends_at and spec.ends_at < now and not draft.previous:
        if draft.placement and draft.placement.series.next_after(now):
            return None
        draft.past = True
        raise InvalidInput("ends_at", "is in the past, so the schedule could never run")
    return None


def only_instant(version: Version | None, placement: Placement | None = None) -> datetime | None:
    """Return the instant of a one-off or, given its placement, the time to which that has moved."""
    readable = version and version.spec.is_one_off and version.spec.is_readable
    return (placement or version.spec).series.only_instant if version and readable else None


def _check_bounds_leave_an_instant(version: Version) -> None:
    spec = version.spec
    if (
        spec.starts_at
        and span_of(version, spec.starts_at - ONE_MICROSECOND).next_after(spec.starts_at - ONE_MICROSECOND) is None
    ):
        raise InvalidInput(
            "ends_at" if spec.ends_at else "starts_at", "leaves the recurrence no instant within the bounds"
        )


def check_sealed(key_ring: KeyRing, draft: Draft, stored: Sealed, targets: Mapping[str, Target]) -> None:
    """Add "payload" and "delivery" to `changed` where they differ, and check a delivery that is new to its target.

    `stored` has the previous version's parts, at least those of the same length as the draft's.
    """
    previous, tenant_id = draft.previous, draft.version.tenant_id
    if previous and not (
        previous.payload_bytes == len(draft.payload)
        and _same_payload(key_ring, tenant_id, stored.payload, draft.payload)
    ):
        draft.changed.append("payload")
    if (
        previous
        and (draft.delivery or previous.delivery_bytes)
        and not (stored.delivery and same_delivery(key_ring, tenant_id, stored.delivery, draft.delivery or NULL))
    ):
        draft.changed.append("delivery")
    # A later edit of the target must not block other changes.
    if draft.delivery and (not previous or "delivery" in draft.changed or "target" in draft.changed):
        check_delivery(key_ring, draft.delivery, targets.get(draft.version.spec.target_name or ""))


def _same_payload(key_ring: KeyRing, tenant_id: str, encrypted: bytes | None, payload: bytes) -> bool:
    try:
        stored = key_ring.decrypt(tenant_id, encrypted) if encrypted else NULL
    except Undecryptable:
        return False
    # Reordering keys keeps the sum of the bytes, so unequal sums save the parsing.
    return stored == payload or (sum(stored) == sum(payload) and _sorted(stored) == _sorted(payload))


def _sorted(payload: bytes) -> bytes:
    return orjson.dumps(load_json(payload, checkpoint=checkpoint), option=orjson.OPT_SORT_KEYS)
