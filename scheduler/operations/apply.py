"""Applying a document: targets, then calendars, then schedules, then what is pruned. All or nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scheduler.operations import apply_calendars, apply_targets, schedules
from scheduler.operations.apply_items import AppliedItem, ItemFaults
from scheduler.operations.apply_plans import plan_id
from scheduler.operations.schedules import Applied
from scheduler.operations.transactions import DryRun, TenantTransaction
from scheduler.recurrence.effort import with_checkpoints
from scheduler.storage.database import rolled_back
from schemas.api.apply import ApplyBody, PruneScope
from schemas.errors import Conflict, InvalidInput
from schemas.kafka import Topics
from schemas.secret_fields import SECTIONS, is_reference, secret_fields


@dataclass
class AppliedDocument:
    targets: list[AppliedItem]
    calendars: list[AppliedItem]
    schedules: Applied
    plan: str | None = None


async def apply(
    tx: TenantTransaction, body: ApplyBody, own_topics: Topics, *, by_operator: bool, dry_run: bool
) -> AppliedDocument:
    """Apply the document. A dry run writes it too and rolls back, so it meets the same refusals."""
    prune = _checked_prune(body)
    _refuse_references(body)
    if not dry_run:
        return await _write(tx, body, prune, own_topics, by_operator)
    async with rolled_back(tx.conn):
        trial = DryRun(tx.resources, tx.conn, tenant=tx.tenant, actor=tx.actor)
        return await _write(trial, body, prune, own_topics, by_operator)


async def _write(
    tx: TenantTransaction, body: ApplyBody, prune: PruneScope, own_topics: Topics, by_operator: bool
) -> AppliedDocument:
    faults, dry_run = ItemFaults(), isinstance(tx, DryRun)
    targets = await apply_targets.save_all(tx, body.targets, faults, own_topics, by_operator=by_operator)
    calendars = await apply_calendars.save_all(tx, body.calendars, faults)
    faults.raise_any()
    applied = AppliedDocument(targets, calendars, await schedules.apply(tx, body.schedules, prune.labels))
    if prune.calendars:
        calendars += await apply_calendars.delete_others(tx, {each.name for each in calendars})
    if prune.targets:
        targets += await apply_targets.delete_others(tx, {each.name for each in targets})
    if dry_run or body.plan:
        applied.plan = plan_id(tx.resources.key_ring, tx.tenant_id, _plan_parts(body, prune, applied))
    if body.plan and body.plan != applied.plan:
        raise Conflict(
            "the plan has changed since its dry run, so nothing was applied: the document differs, or what it would "
            "change has changed; make a new dry run",
            cause="plan_changed",
        )
    return applied


def _plan_parts(body: ApplyBody, prune: PruneScope, applied: AppliedDocument) -> Iterator[Any]:
    """Yield the document as it was sent, and each change with the state that it replaces. None depends on the time."""
    yield prune.model_dump()
    for section in SECTIONS:
        yield section
        yield from getattr(body, section)
    for items in (applied.targets, applied.calendars):
        yield [(each.name, each.outcome, each.replaces) for each in items if each.outcome != "unchanged"]
    changes = applied.schedules
    yield from (changes.created, changes.updated, changes.deleted, changes.paused, changes.resumed, changes.replaces)


def _checked_prune(body: ApplyBody) -> PruneScope:
    listed = body.model_fields_set.intersection(SECTIONS)
    if not listed:
        raise InvalidInput("schedules", "is required, unless there are targets or calendars")
    if body.prune is None:
        return PruneScope()
    prune = body.prune if isinstance(body.prune, PruneScope) else PruneScope(labels=body.prune)
    asked = (prune.targets, prune.calendars, prune.labels is not None)
    for section, wanted in zip(SECTIONS, asked, strict=True):
        if wanted and section not in listed:
            why = f"would delete {section}, but the document has no `{section}`; to keep none, give an empty list"
            raise InvalidInput("prune", why)
    return prune


def _refuse_references(body: ApplyBody) -> None:
    """Refuse an export that was sent as it is. The server never reads its own environment for a tenant."""
    faults = ItemFaults()
    for section in SECTIONS:
        items: Sequence[Any] = getattr(body, section)
        for index, item in enumerate(with_checkpoints(items)):
            for field in secret_fields(section, item):
                if is_reference(field.value):
                    why = "names an environment variable, which only the command line reads; give the value itself"
                    faults.add(section, index, item, InvalidInput(field.path, why))
    faults.raise_any()
