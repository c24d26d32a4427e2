"""A target's life.

An http target is verified by a challenge or by the operator's word. Once it is, a new URL waits as `pending_endpoint`
with its own headers, and runs go on to the old one. A failed challenge never takes a verification away. A queue or exec
target is verified for as long as the tenant has its grant.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from scheduler.ids import new_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations import destinations
from scheduler.operations.destinations import Destination
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import targets, tenants
from scheduler.storage.targets import Target
from scheduler.storage.wakeups import Lane
from scheduler.target_secrets import origin_of, overlapping_secrets
from schemas.api.targets import MAX_SIGNING_SECRETS, TargetBody
from schemas.errors import Conflict, InvalidInput
from schemas.placement import partition_of
from schemas.times import format_time

MAX_TARGETS = 10_000
_DEFAULT_TIMEOUT_S = {"http": 10, "queue": 10, "exec": 3600}
_MAX_TIMEOUT_S = {"http": 60, "queue": 60, "exec": 3600}
_GRANTS = {"queue": "granted_topics", "exec": "granted_commands"}


async def save(tx: TenantTransaction, name: str, body: TargetBody, stored: Target | None, secret: str) -> Target:
    """`secret` is used if the target is an http one that has none yet."""
    timeout_s = body.timeout_s or _DEFAULT_TIMEOUT_S[body.kind]
    if timeout_s > _MAX_TIMEOUT_S[body.kind]:
        raise InvalidInput("timeout_s", f"must be at most {_MAX_TIMEOUT_S[body.kind]} for the kind {body.kind}")
    now = await tx.now()
    target = Target(new_id(), tx.tenant_id, name, body.kind, body.endpoint, timeout_s, now, now)
    if stored is None:
        if await targets.count(tx.conn, tx.tenant_id) >= MAX_TARGETS:
            raise Conflict(f"a tenant has at most {MAX_TARGETS:,} targets; delete one first", cause="too_many_targets")
    elif stored.kind == body.kind:
        target = replace(stored, timeout_s=timeout_s)
    else:
        await _refuse_if_in_use(tx, stored, "change its kind")
        target = replace(target, target_id=stored.target_id, created_at=stored.created_at, held=stored.held)

    if body.kind == "http":
        key_ring = tx.resources.key_ring
        target = replace(target, secret=target.secret or key_ring.encrypt(target.tenant_id, secret.encode()))
        target = _with_url(key_ring, target, body, now)
    elif body.endpoint in getattr(await tenants.get(tx.conn, tx.tenant_id), _GRANTS[body.kind]):
        target = _verified(target, Destination(body.endpoint), now)
    else:
        what = "topic" if body.kind == "queue" else "command"
        raise InvalidInput("endpoint", f"the operator has not granted this tenant the {what} {body.endpoint}")
    action = "target.update" if stored else "target.create"
    return await _store(tx, action, stored, target, now, **({"vouched": True} if body.verified else {}))


def _with_url(key_ring: KeyRing, target: Target, body: TargetBody, now: datetime) -> Target:
    wanted = destinations.requested(key_ring, target, body.endpoint, body.headers)
    if body.verified:
        return _verified(target, wanted, now)
    if not destinations.has_url(key_ring, target.tenant_id, destinations.to_verify(target), body.endpoint):
        target = replace(target, verification_error=None)  # it was about another URL
    if destinations.has_url(key_ring, target.tenant_id, destinations.current(target), body.endpoint):
        return _sending_to(target, wanted)
    if target.verification_state != "verified":
        return replace(_sending_to(target, wanted), verification_state="pending")
    return replace(target, pending_endpoint=wanted.endpoint, pending_url=wanted.url, pending_headers=wanted.headers)


def _sending_to(target: Target, destination: Destination) -> Target:
    target = replace(target, pending_endpoint=None, pending_url=None, pending_headers=None)
    return replace(target, endpoint=destination.endpoint, url=destination.url, headers=destination.headers)


def _verified(target: Target, destination: Destination, now: datetime) -> Target:
    same = (target.endpoint, target.url) == (destination.endpoint, destination.url)
    return replace(
        _sending_to(target, destination),
        verification_state="verified",
        verified_at=target.verified_at if same and target.verification_state == "verified" else now,
        verification_error=None,
    )


async def record_verification(
    tx: TenantTransaction, stored: Target, target_id: str, url: str, error: str | None
) -> Target:
    """Store the result of a challenge. `target_id` and `url` are what was challenged, with no lock held."""
    challenged = destinations.to_verify(stored)
    key_ring = tx.resources.key_ring
    if stored.target_id != target_id or not destinations.has_url(key_ring, stored.tenant_id, challenged, url):
        raise Conflict("the target's URL changed while it was being verified; verify it again", cause="target_changed")
    now = await tx.now()
    if error is None:
        target = replace(_verified(stored, challenged, now), verified_at=now)
    elif stored.verification_state == "verified":
        target = replace(stored, verification_error=error)
    else:
        target = replace(stored, verification_state="failed", verification_error=error)
    return await _store(tx, "target.verify", stored, target, now)


async def rotate(tx: TenantTransaction, stored: Target, secret: str, overlap_s: int) -> Target:
    """Replace the secret. Earlier secrets keep their own overlaps, unless `overlap_s` is 0, which revokes them all."""
    if stored.secret is None:
        why = f"only an http target has a secret, and this one's kind is {stored.kind}"
        raise Conflict(why, cause="target_has_no_secret")
    key_ring, tenant_id, now = tx.resources.key_ring, tx.tenant_id, await tx.now()
    previous: dict[str, datetime] = {}
    if overlap_s:
        until = stored.previous_secrets_until
        try:
            earlier = overlapping_secrets(key_ring, tenant_id, stored.previous_secrets, until, now)
            previous = {
                key_ring.decrypt(tenant_id, stored.secret).decode(): now + timedelta(seconds=overlap_s),
                **earlier,
            }
        except Undecryptable as fault:
            why = f"an old secret cannot go on signing: {fault}; restore the key, or rotate with overlap_s: 0"
            raise Conflict(why, cause="secret_unreadable") from None
        if len(previous) >= MAX_SIGNING_SECRETS:
            raise Conflict(
                f"at most {MAX_SIGNING_SECRETS} secrets sign at once; rotate after {format_time(min(earlier.values()))}"
                ", when an overlap ends, or revoke all the old secrets with overlap_s: 0",
                cause="too_many_secrets",
            )
    target = replace(
        stored,
        secret=key_ring.encrypt(tenant_id, secret.encode()),
        previous_secrets=key_ring.encrypt(tenant_id, "\n".join(previous).encode()) if previous else None,
        previous_secrets_until=list(previous.values()),
    )
    return await _store(tx, "target.rotate", stored, target, now, overlap_s=overlap_s)


async def set_held(tx: TenantTransaction, stored: Target, held: bool) -> Target:
    now = await tx.now()
    if stored.held and not held:
        for paced in (False, True):
            lane = Lane(partition_of(tx.tenant_id), tx.tenant_id, stored.target_id, paced)
            tx.wakeups.run_ready(lane, stored.created_at)  # its runs may have been ready since long ago
    return await _store(tx, "target.hold" if held else "target.release", stored, replace(stored, held=held), now)


async def delete(tx: TenantTransaction, stored: Target) -> None:
    await _refuse_if_in_use(tx, stored, "be deleted")
    await targets.delete(tx.conn, stored.target_id)
    tx.audit("target.delete", await tx.now(), stored.name, prior_value=_for_audit(stored))


async def follow_grants(tx: TenantTransaction) -> None:
    """Revokes the targets whose grant is gone, and restores those whose grant is back."""
    tenant = await tenants.get(tx.conn, tx.tenant_id)
    now = await tx.now()
    for stored in await targets.needing_grants(tx.conn, tx.tenant_id):
        if stored.endpoint in getattr(tenant, _GRANTS[stored.kind]):
            await _store(tx, "target.restore", stored, _verified(stored, destinations.current(stored), now), now)
        else:
            why = "the operator withdrew the grant"
            revoked = replace(stored, verification_state="revoked", verified_at=None, verification_error=why)
            await _store(tx, "target.revoke", stored, revoked, now)


async def _refuse_if_in_use(tx: TenantTransaction, target: Target, what: str) -> None:
    if users := await targets.schedules_using(tx.conn, target.target_id, 5):
        raise Conflict(
            f"the target {target.name} cannot {what}: it is in use by schedules such as {', '.join(users)}",
            cause="target_in_use",
        )
    if await targets.has_open_runs(tx.conn, target):
        raise Conflict(
            f"the target {target.name} cannot {what}: it is in use by runs that are still open", cause="target_in_use"
        )


async def _store(
    tx: TenantTransaction,
    action: str,
    stored: Target | None,
    target: Target,
    now: datetime,
    **noted: int,
) -> Target:
    """Write and audit the target, unless nothing has changed. `noted` is added to the audit entry."""
    if target == stored:
        return target
    if stored:
        target = replace(target, revision=stored.revision + 1, updated_at=now)
    await targets.save(tx.conn, target)
    detail = _for_audit(target) | noted
    if stored and (stored.url, stored.pending_url) != (target.url, target.pending_url):
        detail["url_changed"] = True  # which two equal origins would hide
    tx.audit(action, now, target.name, prior_value=stored and _for_audit(stored), detail=detail)
    return target


def _for_audit(target: Target) -> dict[str, Any]:
    """Describe the target without a URL's path and query, where receivers often put a secret."""
    return {
        "kind": target.kind,
        "endpoint": origin_of(target.endpoint) if target.kind == "http" else target.endpoint,
        "pending_endpoint": target.pending_endpoint and origin_of(target.pending_endpoint),
        "verification_state": target.verification_state,
        "verification_error": target.verification_error,
        "timeout_s": target.timeout_s,
        "held": target.held,
        "revision": target.revision,
    }
