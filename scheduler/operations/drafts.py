"""Checks definitions and turns them into drafts: the versions that saving them would write. Nothing is written here."""

import time
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

import orjson

from scheduler.decisions.scheduling.move_checks import check_moves
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, span_of
from scheduler.decisions.spec import Version
from scheduler.ids import new_id, new_trigger_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.calendar_warnings import CalendarWarnings
from scheduler.operations.message_checks import check_delivery, delivery_json, payload_json, same_delivery
from scheduler.operations.specs import CheckedSpecs, checked_spec
from scheduler.operations.transactions import TenantTransaction
from scheduler.recurrence import Calendar
from scheduler.recurrence.anchored import instant_in
from scheduler.recurrence.effort import checkpoint
from scheduler.storage import one_offs, parsed_calendars, placements, triggers, versions
from scheduler.storage.one_offs import OneOff
from scheduler.storage.targets import Target, targets_by_name
from scheduler.storage.timeline_parts import TimelineParts
from scheduler.storage.triggers import Trigger
from schemas.api.definition import Definition, NamedDefinition
from schemas.errors import InvalidInput
from schemas.json_text import load_json
from schemas.schedule_fields import moves
from schemas.times import format_instant

NULL = b"null"
CHECK_WITHIN_S = 30
ITEMS_PER_PART = 1000
_YIELD_EVERY_S = 0.02
_PLACING_FIELDS = {"recurrence", "zone", "starts_at", "ends_at", "calendars", "on_excluded", "offset_days"}


class ItemFault(NamedTuple):
    item: int  # its index in the request
    field: str
    cause: str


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


class Drafter:
    """Makes the drafts of one request, and collects in `faults` what is wrong with the other items.

    With `accepts_past`, a schedule whose time is over is marked as past. Otherwise a new one is a fault.
    """

    def __init__(self, tx: TenantTransaction, now: datetime, *, accepts_past: bool = False) -> None:
        self._accepts_past = accepts_past
        self.faults: list[ItemFault] = []
        self._tx = tx
        self._now = now
        self._seen: set[str] = set()
        self._specs = CheckedSpecs(now)
        self._began = self._yielded = time.monotonic()

    async def parts(self, items: Iterator[tuple[int, str, Definition]]) -> AsyncIterator[list[Draft]]:
        """Yield the drafts of the valid items in parts, to bound memory. An item is an index, name and definition."""
        while part := list(islice(items, ITEMS_PER_PART)):
            yield await self._draft_part(part)

    async def _draft_part(self, part: Sequence[tuple[int, str, Definition]]) -> list[Draft]:
        tx, now = self._tx, self._now
        conn, tenant_id = tx.conn, tx.tenant_id
        items = [item for _, _, item in part]
        existing = await triggers.by_names(conn, tenant_id, {name for _, name, _ in part})
        current = await versions.load(conn, [trigger.current_version for trigger in existing.values()])
        targets = await targets_by_name(conn, tenant_id, {item.target for item in items if item.target})
        named = {(tenant_id, name) for item in items for name in item.calendars}
        entries = await parsed_calendars.listed(conn, named)
        calendars = {entry.name for entry in entries}
        named = {(tenant_id, name) for item in items if moves(item) for name in item.calendars}
        to_follow = await placements.calendars_to_follow(conn, entries, named)
        referents = Referents(targets, calendars, to_follow[tenant_id])

        drafts, indexes = [], {}
        for index, name, definition in part:
            checkpoint()
            trigger = existing.get(name)
            try:
                if name in self._seen:
                    raise InvalidInput("name", f"{name} is listed twice")
                self._seen.add(name)
                previous = current.get(trigger.current_version) if trigger else None
                drafts.append(
                    new_draft(tenant_id, name, definition, trigger, previous, referents, now, specs=self._specs)
                )
                indexes[name] = index
            except InvalidInput as error:
                self.faults += [ItemFault(index, *fault) for fault in error.faults]
            if time.monotonic() - self._yielded > _YIELD_EVERY_S:
                await self._yield_to_other_requests()
        for name, fault in (await _check_past(tx, drafts, now)).items():
            if not self._accepts_past:
                self.faults.append(ItemFault(indexes[name], *fault))
        ending = await CalendarWarnings.load(conn, tenant_id, calendars, now)
        for draft in drafts:
            if not draft.past:
                draft.warnings += ending.of(draft.version.spec)
        # Only parts of equal length can be the same, so no more is read than the request has.
        edits = [(draft, draft.previous) for draft in drafts if draft.previous]
        payloads = await versions.load_payloads(
            conn, [old.version_id for new, old in edits if old.payload_bytes == new.version.payload_bytes]
        )
        deliveries = await versions.load_deliveries(
            conn, [old for new, old in edits if old.delivery_bytes == new.version.delivery_bytes]
        )
        for draft in drafts:
            checkpoint()
            old_id = draft.previous.version_id if draft.previous else ""
            try:
                check_sealed(
                    tx.resources.key_ring, draft, Sealed(payloads.get(old_id), deliveries.get(old_id)), targets
                )
            except InvalidInput as error:
                self.faults += [ItemFault(indexes[draft.version.name], *fault) for fault in error.faults]
        return drafts

    async def _yield_to_other_requests(self) -> None:
        if time.monotonic() - self._began > CHECK_WITHIN_S:
            raise InvalidInput("schedules", f"take over {CHECK_WITHIN_S} s to check; apply them in smaller parts")
        await self._tx.now()  # The query also keeps Postgres from ending the transaction as idle.
        self._yielded = time.monotonic()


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


async def _check_past(tx: TenantTransaction, drafts: Sequence[Draft], now: datetime) -> dict[str, tuple[str, str]]:
    """Set `past` or `passed_at` on drafts whose time has come. Return, by name, the fault that PUT would report."""
    faults, new_instants = {}, {}
    for draft in drafts:
        try:
            if instant := mark_past(draft, now):
                new_instants[draft.version.name] = instant
        except InvalidInput as error:
            faults[draft.version.name] = error.faults[0]
    wanted = [OneOff(tx.tenant_id, name, instant) for name, instant in new_instants.items()]
    already_run = {each.name for each in await one_offs.already_run(tx.conn, wanted)}
    for draft in (draft for draft in drafts if draft.version.name in new_instants):
        name, late_after_s = draft.version.name, draft.version.spec.late_after_s
        instant, past = new_instants[name], f"{format_instant(new_instants[name])} is in the past"
        if instant != (original := only_instant(draft.version)) and original:
            past = f"{format_instant(original)} moves to another day, and {past}"
        at = f"recurrence.{draft.version.spec.recurrence.kind}"
        if name in already_run:
            draft.warnings.append(f"{past}, and has run under this name already, so it does not run again")
        elif now - instant > timedelta(seconds=late_after_s):
            faults[name] = at, f"{past}, by more than late_after_s ({late_after_s} s)"
        elif draft.trigger and await _was_due_or_paused_since(tx, draft.trigger, instant, now):
            faults[name] = at, f"{past}, and the schedule has been due or paused since then"
        else:
            draft.past, draft.passed_at = False, instant
    return faults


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


async def _was_due_or_paused_since(tx: TenantTransaction, trigger: Trigger, instant: datetime, now: datetime) -> bool:
    """Return whether the schedule was due or paused since `instant`. If so, a version cannot be backdated to it."""
    pauses = (await triggers.pauses_since(tx.conn, {trigger.trigger_id: instant})).get(trigger.trigger_id, [])
    due = await TimelineParts(tx.conn, trigger, pauses).next_after(instant - ONE_MICROSECOND, 0)
    return bool(due and due.instant <= now) or any(pause.drops(instant) for pause in pauses)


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
