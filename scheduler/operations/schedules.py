"""Creating and editing schedules, one at a time or many at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import orjson

from scheduler.decisions.preview import included_instants
from scheduler.decisions.timeline import NEVER, TICK
from scheduler.decisions.versions import Version, warnings_of
from scheduler.operations import lifecycle
from scheduler.operations.context import Change, Rehearsed
from scheduler.operations.drafts import Draft, Drafter
from scheduler.operations.enactment import DRAFTS_A_PART, enact
from scheduler.recurrence import Calendar
from scheduler.storage import due, open_runs, references, triggers, versions
from scheduler.storage.database import rehearsal
from schemas.api.definition import Definition, NamedDefinition
from schemas.errors import Conflict, DuecourseError, InvalidInput
from schemas.vocabulary import default_horizon_s

MAX_CHANGES = 10_000
MAX_ENDED_RUNS = 50_000
COMPARED_INSTANTS = 20
_EXCLUSIONS_SEEN = 100  # excluded stretches that `next_run_at` looks past; a page asks it a thousand times


@dataclass
class Saved:
    outcome: Literal["created", "updated", "unchanged"]
    changed: list[str]
    added: list[datetime] = field(default_factory=list)
    removed: list[datetime] = field(default_factory=list)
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


async def save(change: Change, name: str, definition: Definition, *, dry_run: bool = False) -> Saved:
    """Creates or replaces one schedule. Outside a dry run, its `warnings` are only those about this very edit."""
    now = await change.now()
    drafter = Drafter(change, now)
    (drafts,) = [part async for part in drafter.parts([(name, definition)])]
    if faults := drafter.faults:
        raise InvalidInput(*faults[0][1:], [fault[1:] for fault in faults[1:]])
    draft = drafts[0]
    saved = Saved("updated" if draft.changed else "unchanged" if draft.previous else "created", draft.changed)
    if dry_run:
        await _compare_instants(change, draft, saved, now)
    await _commit_or_rehearse(change, drafts, [], dry_run)
    saved.warnings = [*draft.warnings, *saved.warnings]
    return saved


async def check_items(change: Change, items: Iterable[NamedDefinition]) -> list[tuple[int, str, str]]:
    drafter = Drafter(change, await change.now(), accepts_past=True)
    async for _ in drafter.parts((item.name, item) for item in items):
        pass
    return drafter.faults


async def _draft_changes(change: Change, items: Iterable[NamedDefinition], applied: Applied) -> list[Draft]:
    """Return the drafts that change something, as far as one beyond the limit, and list the unchanged and the past."""
    drafter = Drafter(change, await change.now(), accepts_past=True)
    drafts: list[Draft] = []
    async for part in drafter.parts((item.name, item) for item in items):
        applied.past += [draft.version.name for draft in part if draft.past]
        applied.unchanged += [draft.version.name for draft in part if draft.previous and not draft.changed]
        applied.warnings |= {draft.version.name: [warning] for draft in part if (warning := _resume_warning(draft))}
        drafts += [draft for draft in part if _changes_something(draft)][: MAX_CHANGES + 1 - len(drafts)]
    if listed := [(f"schedules[{index}].{name}", cause) for index, name, cause in drafter.faults]:
        raise InvalidInput(*listed[0], listed[1:])
    return drafts


def _resume_warning(draft: Draft) -> str | None:
    """Return what `paused: false` does not do for a paused schedule."""
    if draft.paused is not False or draft.trigger is None:
        return None
    if draft.trigger.paused_by_owner:
        return "it resumes and continues from now; a backfill runs the instants of the pause"
    if draft.trigger.state == "paused" and draft.trigger.pause_reason == "breaker":
        return "the breaker paused it, and `paused: false` does not undo that; resume it once its target works"
    return None


def _changes_something(draft: Draft) -> bool:
    if not draft.previous:
        return not (draft.past and draft.version.rules.delete_when_done)  # that one would only delete itself again
    return bool(draft.changed) or _switches_pause(draft)


def _switches_pause(draft: Draft) -> bool:
    """A list neither owns nor undoes the system's pauses, such as the breaker's."""
    return draft.paused is not None and draft.paused != bool(draft.trigger and draft.trigger.paused_by_owner)


async def apply(
    change: Change, items: Iterable[NamedDefinition], prune: Mapping[str, str] | None, *, dry_run: bool = False
) -> Applied:
    """All or nothing. With `prune`, deletes the schedules that have all those labels and are not listed."""
    applied = Applied()
    drafts = await _draft_changes(change, items, applied)
    names = [*applied.unchanged, *(draft.version.name for draft in drafts)]
    pruned = await triggers.labelled(change.conn, change.tenant_id, prune, names, MAX_CHANGES + 1) if prune else []
    if len(drafts) + len(pruned) > MAX_CHANGES:
        raise InvalidInput("schedules", f"would make more than {MAX_CHANGES:,} changes; apply them in parts")
    pruned_ids = [trigger.trigger_id for trigger in pruned]
    stopped = [*pruned_ids, *(d.version.trigger_id for d in drafts if d.previous and d.paused and _switches_pause(d))]
    open_now = (await open_runs.count(change.conn, stopped)).values() if stopped else ()
    if sum(each.total for each in open_now) > MAX_ENDED_RUNS:
        why = f"would end more than {MAX_ENDED_RUNS:,} open runs; prune and pause in parts"
        raise InvalidInput("prune" if pruned else "schedules", why)
    await _commit_or_rehearse(change, drafts, pruned_ids, dry_run)

    applied.created = [draft.version.name for draft in drafts if not draft.previous]
    applied.changed = {draft.version.name: draft.changed for draft in drafts if draft.changed}
    applied.updated = list(applied.changed)
    applied.deleted = [trigger.name for trigger in pruned]
    applied.paused = [draft.version.name for draft in drafts if draft.paused and _switches_pause(draft)]
    applied.resumed = [draft.version.name for draft in drafts if not draft.paused and _switches_pause(draft)]
    for draft in drafts:
        if draft.warnings:
            applied.warnings.setdefault(draft.version.name, []).extend(draft.warnings)
    applied.runs_cancelled = sum(each.waiting for each in open_now)
    return applied


async def _commit_or_rehearse(change: Change, drafts: Sequence[Draft], pruned: Sequence[str], dry_run: bool) -> None:
    """A dry run meets the same refusals as the real one, because it is the real one, undone."""
    if dry_run:
        async with rehearsal(change.conn):
            await _write(
                Rehearsed(change.resources, change.conn, tenant=change.tenant, actor=change.actor), drafts, pruned
            )
    else:
        await _write(change, drafts, pruned)


async def _write(change: Change, drafts: Sequence[Draft], pruned: Sequence[str]) -> None:
    created = [draft for draft in drafts if not draft.previous]
    edited = [draft for draft in drafts if draft.changed]
    switched = [draft for draft in drafts if _switches_pause(draft)]
    if created:
        change.refuse_if_barred("create a schedule")
    if not all(draft.paused for draft in switched):
        change.refuse_if_barred("resume a schedule")
    known = {draft.previous.version_id: draft.previous for draft in (*edited, *switched) if draft.previous}
    existing = [version.trigger_id for version in known.values()]
    locked = {each.trigger.trigger_id: each for each in await lifecycle.lock(change.conn, [*existing, *pruned], known)}
    await lifecycle.delete_all(change, [locked[each] for each in pruned if each in locked], change.actor)
    if not created and not edited and not switched:
        return
    finished = [position for draft in edited if (position := locked[draft.version.trigger_id].position).finished]
    now = await change.now()
    await enact(change, [*created, *edited], locked, now)
    await _switch_pauses(change, switched, now)
    if created or not all(position.finished for position in finished):
        await _hold_quota(change)


async def _switch_pauses(change: Change, drafts: Sequence[Draft], now: datetime) -> None:
    """Pauses and resumes from the very moment of the edits, so that no instant falls between the two."""
    for start in range(0, len(drafts), DRAFTS_A_PART):
        wanted = {draft.version.trigger_id: draft.paused for draft in drafts[start : start + DRAFTS_A_PART]}
        schedules = await lifecycle.lock(change.conn, wanted)
        if pausing := [each for each in schedules if wanted[each.trigger.trigger_id]]:
            await lifecycle.pause_all(change, pausing, change.actor, None, now)
        if resuming := [each for each in schedules if not wanted[each.trigger.trigger_id]]:
            await lifecycle.resume_all(change, resuming, change.actor, None, now)
        await change.flush()


async def _hold_quota(change: Change) -> None:
    """Counts after the writes. The tenant's lock keeps the count true until the commit."""
    quota = change.tenant.quota_triggers
    if quota is None:
        return
    count = await triggers.count_undeleted(change.conn, change.tenant_id)
    if count > quota and (count := count - await due.count_finished(change.conn, change.tenant_id)) > quota:
        raise Conflict(f"quota_triggers allows {quota} schedules, and this would make {count}", cause="quota_triggers")


async def _compare_instants(change: Change, draft: Draft, saved: Saved, now: datetime) -> None:
    """Of each version's first few instants, those that the other does not have."""
    version, previous = draft.version, draft.previous
    names = {*version.rules.calendars, *(previous.rules.calendars if previous else ())}
    calendars = await references.calendars_of(change.conn, change.tenant_id, names)
    position = (await due.read(change.conn, [version.trigger_id])).get(version.trigger_id)
    counted = position.runs_counted if position else 0
    after = _coming(version, draft.passed_at - TICK if draft.passed_at else now, calendars, counted)
    before = _coming(previous, now, calendars, counted) if previous else []
    saved.added = _only_in(after, previous, before, calendars)
    saved.removed = _only_in(before, version, after, calendars)
    saved.warnings = warnings_of(version, finished=not after)


def _only_in(
    instants: list[datetime],
    other: Version | None,
    others: list[datetime],
    calendars: Mapping[str, Calendar],
) -> list[datetime]:
    """`others` are the other version's first instants. Beyond a full list of them, the version itself is asked."""

    def shared(instant: datetime) -> bool:
        if other is None or len(others) < COMPARED_INSTANTS or instant <= others[-1]:
            return instant in others
        return _coming(other, instant - TICK, calendars, 0, 1) == [instant]

    return [instant for instant in instants if not shared(instant)]


def _coming(
    version: Version, after: datetime, calendars: Mapping[str, Calendar], counted: int, count: int = COMPARED_INSTANTS
) -> list[datetime]:
    rules = version.rules
    if rules.max_runs is not None:
        count = max(0, min(count, rules.max_runs - counted))
    start = max(after, rules.starts_at - TICK) if rules.starts_at else after
    own = [calendars[name] for name in rules.calendars if name in calendars]
    try:
        return list(islice(included_instants(rules.series, start, own, rules.ends_at), count))
    except DuecourseError:  # a damaged version, which this edit is about to replace
        return []


async def patched_definition(change: Change, name: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored definition with the named fields replaced.

    A horizon that is its policy's default follows a new policy, so that `all` does not inherit the 30 days of `latest`.
    """
    trigger = await lifecycle.named(change.conn, change.tenant_id, name)
    version = (await versions.load(change.conn, [trigger.current_version]))[trigger.current_version]
    sealed = (await versions.load_payloads(change.conn, [version.version_id])).get(version.version_id)
    payload = orjson.Fragment(change.resources.key_ring.open(change.tenant_id, sealed)) if sealed else None
    stored = version.terms() | {"payload": payload}
    if "missed_policy" in named and version.rules.catchup_horizon_s == default_horizon_s(version.rules.missed_policy):
        del stored["catchup_horizon_s"]
    return {**stored, **named}


def next_run_at(version: Version, next_instant: datetime, calendars: Iterable[Calendar]) -> datetime | None:
    """The due row's instant, or the first after it that no calendar excludes."""
    if next_instant == NEVER:
        return None
    if not (calendars := list(calendars)):
        return next_instant
    try:
        rules = version.rules
        instants = included_instants(
            rules.series, next_instant - TICK, calendars, rules.ends_at, None, _EXCLUSIONS_SEEN
        )
        return next(instants, None)
    except DuecourseError:
        return next_instant
