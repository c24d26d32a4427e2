"""Creating and editing schedules, one at a time or many at once."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import orjson

from scheduler.decisions.scheduling.differences import Side, differences
from scheduler.decisions.scheduling.preview import has_coming_instant
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.decisions.spec import warnings_of
from scheduler.operations import calendar_moves, lifecycle
from scheduler.operations.apply_items import describe_fault
from scheduler.operations.drafter import Drafter, ItemFault
from scheduler.operations.drafts import Draft
from scheduler.operations.quotas import ScheduleCounts, check_quota
from scheduler.operations.schedule_writer import DRAFTS_PER_PART, write_versions
from scheduler.operations.transactions import DryRun, TenantTransaction
from scheduler.operations.validation import MAX_FAULTS, validated
from scheduler.recurrence import zone_for
from scheduler.storage import due_index, open_runs, placements, triggers, versions
from scheduler.storage.database import rolled_back
from scheduler.storage.parsed_calendars import calendars_of
from scheduler.storage.triggers import Trigger
from schemas.api.definition import Definition, NamedDefinition
from schemas.api.schedules import SchedulePatch
from schemas.errors import InvalidInput
from schemas.schedule_fields import default_horizon_s

MAX_CHANGES = 10_000
MAX_ENDED_RUNS = 50_000


@dataclass
class Saved:
    outcome: Literal["created", "updated", "unchanged"]
    changed: list[str]
    added: list[datetime] = field(default_factory=list)
    removed: list[datetime] = field(default_factory=list)
    compared_through: datetime | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Applied:
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    paused: list[str] = field(default_factory=list)
    resumed: list[str] = field(default_factory=list)
    past: list[str] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    runs_cancelled: int = 0
    replaces: list[str] = field(default_factory=list)  # the state of each schedule that it edits, pauses or deletes


async def save(tx: TenantTransaction, name: str, definition: Definition, *, dry_run: bool = False) -> Saved:
    """Create or replace one schedule. `warnings` are about this edit and, in a dry run, about the definition too."""
    now = await tx.now()
    drafter = Drafter(tx, now)
    (drafts,) = [part async for part in drafter.parts(iter([(0, name, definition)]))]
    if faults := [(fault.field, fault.cause) for fault in drafter.faults]:
        raise InvalidInput(*faults[0], faults[1:])
    draft = drafts[0]
    await _write_or_dry_run(tx, drafts, [], dry_run)
    saved = _saved(draft)
    if dry_run:
        await _compare_instants(tx, draft, saved, now)
    return saved


async def save_each(
    tx: TenantTransaction, definitions: Mapping[str, Definition], actors: Mapping[str, str]
) -> dict[str, Saved | InvalidInput]:
    """Do what `save` does for several names at once. A bad definition gets its error, and the others are saved."""
    names, drafter = list(definitions), Drafter(tx, await tx.now())
    items = ((index, name, definitions[name]) for index, name in enumerate(names))
    drafts = [draft async for part in drafter.parts(items) for draft in part]
    faults = defaultdict(list)
    for fault in drafter.faults:
        faults[names[fault.item]].append((fault.field, fault.cause))
    drafts = [draft for draft in drafts if draft.version.name not in faults]
    for draft in drafts:
        draft.actor = actors[draft.version.name]
    await _write(tx, drafts, [])
    refused = {name: InvalidInput(*first, others) for name, (first, *others) in faults.items()}
    return {**refused, **{draft.version.name: _saved(draft) for draft in drafts}}


def _saved(draft: Draft) -> Saved:
    saved = Saved("updated" if draft.changed else "unchanged" if draft.previous else "created", draft.changed)
    saved.warnings += draft.warnings
    return saved


async def patch(tx: TenantTransaction, name: str, changes: SchedulePatch, *, dry_run: bool = False) -> Saved:
    """Replace the fields that `changes` names, and keep the others.

    A new recurrence that names its own zone brings it along, unless `changes` has a zone too.
    A horizon that is its policy's default follows a new policy, so that `all` does not inherit the 30 days of `latest`.
    """
    given = {key: getattr(changes, key) for key in changes.model_fields_set}
    trigger = await lifecycle.named(tx.conn, tx.tenant_id, name)
    version = (await versions.load(tx.conn, [trigger.current_version]))[trigger.current_version]
    encrypted = (await versions.load_payloads(tx.conn, [version.version_id])).get(version.version_id)
    payload = orjson.Fragment(tx.resources.key_ring.decrypt(tx.tenant_id, encrypted)) if encrypted else None
    stored = version.to_json() | {"payload": payload}
    if "delivery" not in given:
        for delivery in (await versions.load_deliveries(tx.conn, [version])).values():
            stored["delivery"] = orjson.loads(tx.resources.key_ring.decrypt(tx.tenant_id, delivery))
    if "missed_policy" in given and version.spec.catchup_horizon_s == default_horizon_s(version.spec.missed_policy):
        del stored["catchup_horizon_s"]
    if "recurrence" in given and "zone" not in given:
        stored["zone"] = zone_for(changes.recurrence.model_dump(), version.spec.zone)
    return await save(tx, name, validated(Definition, stored | given), dry_run=dry_run)


def _valid_items(items: Sequence[Any], faults: list[ItemFault]) -> Iterator[tuple[int, str, NamedDefinition]]:
    """Yield the items that fit the model, one at a time because a model is large. Add the others to `faults`."""
    for index, item in enumerate(items):
        try:
            definition = validated(NamedDefinition, item)
        except InvalidInput as error:
            faults += [ItemFault(index, *fault) for fault in error.faults]
            if len(faults) >= MAX_FAULTS:
                return
        else:
            yield index, definition.name, definition


async def _draft_changes(tx: TenantTransaction, items: Sequence[Any], applied: Applied) -> list[Draft]:
    """Return the drafts that change something, at most one more than the limit, and note the others in `applied`.

    Raise `InvalidInput` with the faults of every bad item.
    """
    drafter = Drafter(tx, await tx.now(), accepts_past=True)
    drafts: list[Draft] = []
    malformed: list[ItemFault] = []
    async for part in drafter.parts(_valid_items(items, malformed)):
        applied.past += [draft.version.name for draft in part if draft.past]
        applied.unchanged += [draft.version.name for draft in part if draft.previous and not draft.changed]
        applied.warnings |= {draft.version.name: [warning] for draft in part if (warning := _resume_warning(draft))}
        for version in (draft.version for draft in part if draft.keeps_time):
            warning = f"it stays at {version.spec.recurrence.text}, because an apply counts `in` only once"
            applied.warnings.setdefault(version.name, []).append(warning)
        drafts += [draft for draft in part if _changes_something(draft)][: MAX_CHANGES + 1 - len(drafts)]
    if faults := sorted(malformed + drafter.faults, key=lambda fault: fault.item):
        first, *others = (describe_fault("schedules", at, items[at], *fault) for at, *fault in faults)
        raise InvalidInput(*first, others)
    return drafts


def _resume_warning(draft: Draft) -> str | None:
    """Return a warning if the item says `paused: false` and its schedule is paused."""
    if draft.paused is not False or draft.trigger is None:
        return None
    if draft.trigger.paused_by_owner:
        return "it resumes and continues from now; a backfill runs the instants of the pause"
    if draft.trigger.paused_by_system("breaker"):
        return "the breaker paused it, and `paused: false` does not undo that; resume it once its target works"
    return None


def _changes_something(draft: Draft) -> bool:
    if not draft.previous:
        return not (draft.past and draft.version.spec.delete_when_done)  # that one would only delete itself again
    return bool(draft.changed) or _switches_pause(draft)


def _switches_pause(draft: Draft) -> bool:
    """Return whether the item pauses, resumes or moves a pause's end. A pause by the system does not count."""
    if not (draft.trigger and draft.trigger.paused_by_owner):
        return bool(draft.paused)
    return draft.paused is not None and (not draft.paused or draft.paused_until != draft.trigger.paused_until)


async def apply(
    tx: TenantTransaction, items: Sequence[Any], prune: Mapping[str, str] | None, *, dry_run: bool = False
) -> Applied:
    """Save all the items or none. Each is a `NamedDefinition`, or the parsed JSON of one.

    With `prune`, also delete the schedules that have all those labels and are not listed.
    """
    if prune is not None and not prune:
        raise InvalidInput("prune", "must have at least one label, or it would delete every schedule not listed")
    applied = Applied()
    drafts = await _draft_changes(tx, items, applied)
    names = [*applied.unchanged, *(draft.version.name for draft in drafts)]
    pruned = await triggers.labelled(tx.conn, tx.tenant_id, prune, names, MAX_CHANGES + 1) if prune else []
    if len(drafts) + len(pruned) > MAX_CHANGES:
        raise InvalidInput("schedules", f"would make more than {MAX_CHANGES:,} changes; apply them in parts")
    pruned_ids = [trigger.trigger_id for trigger in pruned]
    stopped = [*pruned_ids, *(d.version.trigger_id for d in drafts if d.previous and d.paused and _switches_pause(d))]
    open_now = (await open_runs.count(tx.conn, stopped)).values() if stopped else ()
    if sum(each.total for each in open_now) > MAX_ENDED_RUNS:
        why = f"would end more than {MAX_ENDED_RUNS:,} open runs; prune and pause in parts"
        raise InvalidInput("prune" if pruned else "schedules", why)
    await _write_or_dry_run(tx, drafts, pruned_ids, dry_run)

    applied.created = [draft.version.name for draft in drafts if not draft.previous]
    applied.changed = {draft.version.name: draft.changed for draft in drafts if draft.changed}
    applied.updated = list(applied.changed)
    applied.deleted = [trigger.name for trigger in pruned]
    applied.paused = [draft.version.name for draft in drafts if draft.paused and _switches_pause(draft)]
    applied.resumed = [draft.version.name for draft in drafts if not draft.paused and _switches_pause(draft)]
    for draft in drafts:
        if draft.warnings:
            applied.warnings.setdefault(draft.version.name, []).extend(draft.warnings)
    applied.replaces = [_state_of(each) for each in (*(draft.trigger for draft in drafts), *pruned) if each]
    applied.runs_cancelled = sum(each.waiting for each in open_now)
    return applied


def _state_of(trigger: Trigger) -> str:
    """Return a text that changes when a client edits or pauses the schedule."""
    pause = f" {trigger.pause_actor} {trigger.pause_reason}" if trigger.paused_by_owner else ""
    return trigger.current_version + pause


async def _write_or_dry_run(
    tx: TenantTransaction, drafts: Sequence[Draft], pruned: Sequence[str], dry_run: bool
) -> None:
    """Write the changes. A dry run writes them too and rolls back, so it meets the same refusals."""
    if dry_run:
        async with rolled_back(tx.conn):
            await _write(DryRun(tx.resources, tx.conn, tenant=tx.tenant, actor=tx.actor), drafts, pruned)
    else:
        await _write(tx, drafts, pruned)


async def _write(tx: TenantTransaction, drafts: Sequence[Draft], pruned: Sequence[str]) -> None:
    created = [draft for draft in drafts if not draft.previous]
    edited = [draft for draft in drafts if draft.changed]
    switched = [draft for draft in drafts if _switches_pause(draft)]
    if created:
        tx.refuse_if_blocked("create a schedule")
    if not all(draft.paused for draft in switched):
        tx.refuse_if_blocked("resume a schedule")
    known = {draft.previous.version_id: draft.previous for draft in (*edited, *switched) if draft.previous}
    await calendar_moves.move_now(tx, list(known.values()))
    existing = [version.trigger_id for version in known.values()]
    locked = {each.trigger.trigger_id: each for each in await lifecycle.lock(tx.conn, [*existing, *pruned], known)}
    await lifecycle.delete_all(tx, [locked[each] for each in pruned if each in locked], tx.actor)
    if not created and not edited and not switched:
        return
    finished = [each.version.trigger_id for each in edited if locked[each.version.trigger_id].due_row.finished]
    now = await tx.now()
    await write_versions(tx, [*created, *edited], locked, now)
    revived = finished and not all(row.finished for row in (await due_index.read(tx.conn, finished)).values())
    await _switch_pauses(tx, switched, now)
    if created or revived:
        await _enforce_quota(tx)


async def _switch_pauses(tx: TenantTransaction, drafts: Sequence[Draft], now: datetime) -> None:
    """Pause and resume at the same moment as the edits, so that no instant falls between the two."""
    for start in range(0, len(drafts), DRAFTS_PER_PART):
        wanted = {draft.version.trigger_id: draft for draft in drafts[start : start + DRAFTS_PER_PART]}
        schedules = await lifecycle.lock(tx.conn, wanted)
        pausing: dict[tuple[str | None, datetime | None], list[lifecycle.LockedSchedule]] = {}
        for each in (each for each in schedules if wanted[each.trigger.trigger_id].paused):
            goes_on = each.trigger.paused_by_owner and not each.trigger.pause_has_expired(now)
            terms = each.trigger.pause_reason if goes_on else None, wanted[each.trigger.trigger_id].paused_until
            pausing.setdefault(terms, []).append(each)
        for (reason, until), alike in pausing.items():
            await lifecycle.pause_all(tx, alike, tx.actor, reason, now, until)
        if resuming := [each for each in schedules if not wanted[each.trigger.trigger_id].paused]:
            await lifecycle.resume_all(tx, resuming, tx.actor, None, now)
        await tx.flush()


async def _enforce_quota(tx: TenantTransaction) -> None:
    """Raise if the writes took the tenant over its quota. The tenant's lock keeps the count true until the commit."""
    quota = tx.tenant.quota_triggers
    if quota is None:
        return
    # A dry run writes no audit entries, on which the remembered counts rely.
    counts = ScheduleCounts() if isinstance(tx, DryRun) else tx.resources.schedule_counts
    found = await counts.read(tx.conn, {tx.tenant_id: quota}, has_deleted=tx.has_deleted)
    check_quota(quota, found[tx.tenant_id])


async def _compare_instants(tx: TenantTransaction, draft: Draft, saved: Saved, now: datetime) -> None:
    """Note in `saved` the first instants of each version that the other does not have."""
    version, previous = draft.version, draft.previous
    names = {*version.spec.calendars, *(previous.spec.calendars if previous else ())}
    calendars = await calendars_of(tx.conn, tx.tenant_id, names)
    due_row = (await due_index.read(tx.conn, [version.trigger_id])).get(version.trigger_id)
    counted = due_row.runs_counted if due_row else 0
    old = (await placements.load_current(tx.conn, [previous])).get(previous.version_id) if previous else None
    new = old if saved.outcome == "unchanged" else draft.placement
    begins_after = draft.passed_at - ONE_MICROSECOND if draft.passed_at else now
    if draft.trigger and (until := draft.trigger.paused_until) and until > now:
        begins_after = now = until - ONE_MICROSECOND
    before = Side(previous, now, old) if previous else None
    found = differences(before, Side(version, begins_after, new), calendars, counted, time.process_time)
    saved.added, saved.removed, saved.compared_through = found
    saved.warnings += warnings_of(
        version, finished=not has_coming_instant(version, begins_after, calendars, counted, new)
    )
