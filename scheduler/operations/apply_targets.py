"""The `targets` of an apply. No challenge is sent here, because an endpoint needs its signing secret to answer one."""

from collections.abc import Collection, Sequence
from typing import Any

from scheduler.key_ring import KeyRing
from scheduler.operations import targets
from scheduler.operations.apply_items import AppliedItem, ItemFaults
from scheduler.operations.target_secrets import has_url
from scheduler.operations.transactions import DryRun, TenantTransaction
from scheduler.storage import targets as stored_targets
from scheduler.storage.targets import Target
from scheduler.targets.registry import KINDS
from schemas.api.apply import NamedTarget
from schemas.errors import Forbidden, InvalidInput
from schemas.kafka import Topics

_OF_THE_ENDPOINT = ("headers", "method", "body", "content_type", "auth", "tls")
_OF_THE_TARGET = ("kind", "timeout_s", "rate_per_s", "max_inflight", "retry_statuses", "held")
_HOW_TO_REMOVE = {"headers": "{}", "auth": "null", "tls": "null"}


async def save_all(
    tx: TenantTransaction, items: Sequence[Any], faults: ItemFaults, own_topics: Topics, *, by_operator: bool
) -> list[AppliedItem]:
    applied = []
    for index, item in faults.valid_items("targets", NamedTarget, items):
        stored = await stored_targets.find(tx.conn, tx.tenant_id, item.name, lock=True)
        try:
            valid = targets.validate(item, own_topics, by_operator=by_operator)
            saved, secret = await targets.save(tx, item.name, valid, stored, by_operator=by_operator)
        except InvalidInput as error:
            faults.add("targets", index, items[index], error)
            continue
        except Forbidden as error:
            raise Forbidden(f"targets[{index}].{error} (target {item.name})") from None
        saved = await _with_hold(tx, item, saved, is_new=stored is None)
        applied.append(result := AppliedItem(item.name, "created", warnings=_warnings(item, stored, saved)))
        result.secret = None if isinstance(tx, DryRun) else secret
        if stored:
            result.changed = _changed_fields(tx.resources.key_ring, item, stored, saved)
            result.outcome, result.replaces = "updated" if result.changed else "unchanged", _state_of(stored)
    return applied


async def _with_hold(tx: TenantTransaction, item: NamedTarget, saved: Target, *, is_new: bool) -> Target:
    """Hold or release the target. A new webhook's runs wait, as nobody could verify it before its schedules exist."""
    if is_new and not item.held and not _is_verified(saved):
        return await targets.set_held(tx, saved, True, until_verified=True)
    if item.held is not None and item.held != (saved.held and not saved.held_until_verified):
        return await targets.set_held(tx, saved, item.held)
    return saved


async def delete_others(tx: TenantTransaction, listed: Collection[str]) -> list[AppliedItem]:
    deleted = []
    async for stored in stored_targets.lock_of_kinds(tx.conn, tx.tenant_id, list(KINDS)):
        if stored.name not in listed:
            await targets.delete(tx, stored)
            deleted.append(AppliedItem(stored.name, "deleted", _state_of(stored)))
    return deleted


def _state_of(target: Target) -> str:
    return f"{target.target_id} {target.revision}"


def _changed_fields(key_ring: KeyRing, item: NamedTarget, stored: Target, saved: Target) -> list[str]:
    """Return the names of the fields that differ. A secret that is the same has kept its ciphertext."""
    changed = [] if has_url(key_ring, stored, stored.newest, item.endpoint) else ["endpoint"]
    changed += [name for name in _OF_THE_ENDPOINT if getattr(stored.newest, name) != getattr(saved.newest, name)]
    changed += [name for name in _OF_THE_TARGET if getattr(stored, name) != getattr(saved, name)]
    if stored.held_until_verified and not saved.held_until_verified and saved.held:
        changed.append("held")
    if item.verified and (not _is_verified(stored) or stored.verified_by_grant):
        changed.append("verified")
    return changed


def _is_verified(target: Target) -> bool:
    return target.verification_state == "verified" and not target.pending


def _warnings(item: NamedTarget, stored: Target | None, saved: Target) -> list[str]:
    warnings = []
    for name, nothing in _HOW_TO_REMOVE.items():
        omitted = item.headers is None if name == "headers" else name not in item.model_fields_set
        if omitted and getattr(saved.newest, name):
            warnings.append(f"it keeps its stored {name}; to remove that, set {name} to {nothing}")
        elif omitted and stored and stored.kind == saved.kind and getattr(stored.newest, name):
            warnings.append(f"the new URL has another origin, so it does not get the stored {name}")
    if not _is_verified(saved):
        meanwhile = "go to the old URL" if saved.verification_state == "verified" else "become dead letters"
        warnings.append(f"its runs {'wait' if saved.held else meanwhile} until you verify it")
    return warnings
