"""Saving, rotating, holding and deleting targets.

A webhook is verified by a challenge, or because the operator vouches for it or has granted its host. Once it is, a new
URL waits as `pending_endpoint` with its own credentials, method and body, and runs still go to the old one as before.
A failed challenge never takes a verification away. What only a grant verifies is revoked when the grant is withdrawn.
The operator vouches for a URL together with its method and body, so a tenant cannot change those on that word alone.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NewType

from scheduler.ids import new_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.target_credentials import encrypt_credentials, with_checked_credentials
from scheduler.operations.target_secrets import decrypt_secret, encrypt_endpoint, has_url, previous_secrets
from scheduler.operations.transactions import TenantTransaction
from scheduler.recurrence.effort import checkpoint
from scheduler.storage import targets, tenants
from scheduler.storage.database import Connection
from scheduler.storage.targets import StoredEndpoint, Target
from scheduler.storage.wakeups import Lane
from scheduler.targets.hosts import is_granted
from scheduler.targets.registry import KINDS
from scheduler.targets.signing import new_secret
from schemas.api.targets import MAX_SIGNING_SECRETS, TargetBody
from schemas.errors import Conflict, Forbidden, InvalidInput, NotFound
from schemas.kafka import Topics
from schemas.placement import partition_of
from schemas.times import format_time

MAX_TARGETS = 10_000
_WEBHOOK_FIELDS = ("method", "content_type", "auth", "tls", "retry_statuses")

ValidTargetBody = NewType("ValidTargetBody", TargetBody)


async def get(conn: Connection, tenant_id: str, name: str, *, lock: bool = False) -> Target:
    stored = await targets.find(conn, tenant_id, name, lock=lock)
    if stored is None:
        raise NotFound(f"there is no target {name}")
    return stored


def validate(body: TargetBody, own_topics: Topics, *, by_operator: bool) -> ValidTargetBody:
    """Make the checks that need no database, and return the body that `save` takes."""
    if body.verified and not by_operator:
        raise Forbidden("verified: only the operator may vouch for a target; call its /verify instead")
    kind = KINDS[body.kind]
    kind.validate(body.endpoint, body.headers or {}, own_topics)
    for field in _WEBHOOK_FIELDS:
        if getattr(body, field) and not kind.is_webhook:
            raise InvalidInput(field, f"is only for an http target, and this one's kind is {kind.name}")
    if body.body not in kind.bodies:
        raise InvalidInput("body", f"must be {' or '.join(kind.bodies)} for the kind {kind.name}")
    return ValidTargetBody(with_checked_credentials(body))


async def save(
    tx: TenantTransaction, name: str, body: ValidTargetBody, stored: Target | None, *, by_operator: bool = False
) -> tuple[Target, str | None]:
    """Create the target, or replace the locked `stored` one. Return it, and its signing secret if that is new."""
    kind, secret = KINDS[body.kind], None
    timeout_s = body.timeout_s or kind.default_timeout_s
    if timeout_s > kind.max_timeout_s:
        raise InvalidInput("timeout_s", f"must be at most {kind.max_timeout_s} for the kind {kind.name}")
    now = await tx.now()
    target = Target(new_id(), tx.tenant_id, name, body.kind, body.endpoint, timeout_s, now, now)
    if stored is None:
        if await targets.count(tx.conn, tx.tenant_id) >= MAX_TARGETS:
            raise Conflict(f"a tenant has at most {MAX_TARGETS:,} targets; delete one first", cause="too_many_targets")
    elif stored.kind == body.kind:
        target = replace(stored, timeout_s=timeout_s)
    else:
        await _refuse_if_in_use(tx, stored, "change its kind")
        target = replace(target, target_id=stored.target_id, created_at=stored.created_at)
        target = replace(target, held=stored.held, held_until_verified=stored.held_until_verified)
    statuses = sorted(set(body.retry_statuses or ()))
    target = replace(target, rate_per_s=body.rate_per_s, max_inflight=body.max_inflight, retry_statuses=statuses)

    tenant = await tenants.get(tx.conn, tx.tenant_id)
    if kind.is_webhook:
        key_ring = tx.resources.key_ring
        if not target.secret:
            secret = new_secret()
            target = replace(target, secret=key_ring.encrypt(target.tenant_id, secret.encode()))
        wanted = _under_granted_hosts(_with_url(key_ring, target, body, now), tenant.granted_hosts, now)
        target = wanted if by_operator else _within_vouching(target, wanted, tenant.granted_hosts)
    elif kind.grant and body.endpoint not in tenant.grants[kind.grant]:
        raise InvalidInput("endpoint", f"the operator has not granted this tenant the {kind.grant} {body.endpoint}")
    else:
        target = _verified(target, StoredEndpoint(body.endpoint, body=body.body), now)
    action = "target.update" if stored else "target.create"
    return await _store(tx, action, stored, target, now, **({"vouched": True} if body.verified else {})), secret


def _with_url(key_ring: KeyRing, target: Target, body: TargetBody, now: datetime) -> Target:
    wanted = encrypt_endpoint(key_ring, target, body.endpoint, body.headers)
    wanted = encrypt_credentials(key_ring, target.tenant_id, wanted, body)
    wanted = wanted._replace(method=body.method or "POST", body=body.body, content_type=body.content_type)
    if body.verified:
        return _verified(target, wanted, now)
    if not has_url(key_ring, target, target.newest, body.endpoint):
        target = replace(target, verification_error=None)  # it was about another URL
    if has_url(key_ring, target, target.current, body.endpoint):
        return target.sending_to(wanted)
    if target.verification_state != "verified":
        return replace(target.sending_to(wanted), verification_state="pending")
    return target.with_pending(wanted)


def _within_vouching(before: Target, wanted: Target, hosts: Collection[str]) -> Target:
    """Return the webhook after its tenant's edit, or refuse a method or a body that nothing verifies."""
    changed = [field for field in ("method", "body") if getattr(before, field) != getattr(wanted, field)]
    if not changed or wanted.verification_state != "verified" or wanted.passed_challenge:
        return wanted
    if is_granted(wanted.endpoint, hosts):
        return replace(wanted, verified_by_grant=True)
    raise Forbidden(
        f"{changed[0]}: only the operator may change it, because the target is not known to have passed a challenge; "
        "if the endpoint can answer one, call its /verify first"
    )


def _under_granted_hosts(target: Target, hosts: Collection[str], now: datetime) -> Target:
    """Return the webhook verified if its host is granted, and revoked if a grant that is gone was all that it had."""
    if target.pending and is_granted(target.pending.address, hosts):
        return replace(_verified(target, target.pending, now), verified_by_grant=True)
    if not is_granted(target.endpoint, hosts):
        return _revoked(target) if target.verified_by_grant else target
    if target.verification_state == "verified":
        return target
    return replace(_verified(target, target.current, now).with_pending(target.pending), verified_by_grant=True)


def _revoked(target: Target) -> Target:
    why = "the operator withdrew the grant"
    return replace(
        target, verification_state="revoked", verified_at=None, verified_by_grant=False, verification_error=why
    )


def _verified(target: Target, endpoint: StoredEndpoint, now: datetime) -> Target:
    same = (target.endpoint, target.url) == (endpoint.address, endpoint.url)
    return replace(
        target.sending_to(endpoint),
        verification_state="verified",
        verified_at=target.verified_at if same and target.verification_state == "verified" else now,
        verified_by_grant=False,
        passed_challenge=same and target.passed_challenge,
        held=target.held and not target.held_until_verified,
        held_until_verified=False,
        verification_error=None,
    )


async def record_verification(tx: TenantTransaction, stored: Target, error: str | None) -> Target:
    """Store the result of a challenge to the target's newest endpoint."""
    now = await tx.now()
    if error is None:
        target = replace(_verified(stored, stored.newest, now), verified_at=now, passed_challenge=True)
    elif stored.verification_state == "verified":
        target = replace(stored, verification_error=error)
    else:
        target = replace(stored, verification_state="failed", verification_error=error)
    return await _store(tx, "target.verify", stored, target, now)


async def rotate(tx: TenantTransaction, stored: Target, overlap_s: int) -> tuple[Target, str]:
    """Give the target a new signing secret, and return both.

    Earlier secrets keep their own overlaps, unless `overlap_s` is 0, which revokes them all.
    """
    if stored.secret is None:
        why = f"only an http target has a secret, and this one's kind is {stored.kind}"
        raise Conflict(why, cause="target_has_no_secret")
    key_ring, tenant_id, now = tx.resources.key_ring, tx.tenant_id, await tx.now()
    previous: dict[str, datetime] = {}
    if overlap_s:
        try:
            earlier = previous_secrets(key_ring, stored, now)
            previous = {
                decrypt_secret(key_ring, stored): now + timedelta(seconds=overlap_s),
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
    secret = new_secret()
    target = replace(
        stored,
        secret=key_ring.encrypt(tenant_id, secret.encode()),
        previous_secrets=key_ring.encrypt(tenant_id, "\n".join(previous).encode()) if previous else None,
        previous_secrets_until=list(previous.values()),
    )
    return await _store(tx, "target.rotate", stored, target, now, overlap_s=overlap_s), secret


async def set_held(tx: TenantTransaction, stored: Target, held: bool, *, until_verified: bool = False) -> Target:
    """Hold the target, or release it, which also ends a slowdown."""
    now = await tx.now()
    target = replace(stored if held else _not_slowed(stored), held=held, held_until_verified=until_verified)
    return await _store(tx, "target.hold" if held else "target.release", stored, target, now)


def _not_slowed(target: Target) -> Target:
    return replace(target, slowed_until=None, slowdown_cause=None)


async def delete(tx: TenantTransaction, stored: Target) -> None:
    await _refuse_if_in_use(tx, stored, "be deleted")
    await targets.delete(tx.conn, stored.target_id)
    tx.audit("target.delete", await tx.now(), stored.name, prior_value=_for_audit(stored))


async def follow_grants(tx: TenantTransaction) -> None:
    """Revoke the targets whose grant is gone, and restore those whose grant is back."""
    grants = (await tenants.get(tx.conn, tx.tenant_id)).grants
    granted = {name: grants[kind.grant] for name, kind in KINDS.items() if kind.grant}
    now = await tx.now()
    async for stored in targets.lock_of_kinds(tx.conn, tx.tenant_id, list(granted)):
        if stored.endpoint in granted[stored.kind]:
            await _store(tx, "target.restore", stored, _verified(stored, stored.current, now), now)
        else:
            await _store(tx, "target.revoke", stored, _revoked(stored), now)


async def follow_host_grants(tx: TenantTransaction, hosts: Collection[str]) -> None:
    """Verify the webhooks on the granted hosts, and revoke those that relied on a host that is no longer granted."""
    now, granted = await tx.now(), frozenset(hosts)
    async for stored in targets.lock_of_kinds(tx.conn, tx.tenant_id, ["http"]):
        checkpoint()
        target = _under_granted_hosts(stored, granted, now)
        await _store(tx, "target.grant" if target.verified_by_grant else "target.revoke", stored, target, now)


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
        if (stored.url, stored.auth, stored.tls) != (target.url, target.auth, target.tls):
            target = _not_slowed(target)  # the slowdown was about another URL, or other credentials
        if stored.held and not target.held:
            for paced in (False, True):
                lane = Lane(partition_of(tx.tenant_id), tx.tenant_id, stored.target_id, paced)
                tx.wakeups.run_ready(lane, stored.created_at)  # its runs may have been ready since long ago
    await targets.save(tx.conn, target)
    detail = _for_audit(target) | noted
    if stored and (stored.url, stored.pending_url) != (target.url, target.pending_url):
        detail["url_changed"] = True  # which two equal origins would hide
    if stored and (stored.newest.auth, stored.newest.tls) != (target.newest.auth, target.newest.tls):
        detail["credentials_changed"] = True
    tx.audit(action, now, target.name, prior_value=stored and _for_audit(stored), detail=detail)
    return target


def _for_audit(target: Target) -> dict[str, Any]:
    """Describe the target without anything that may be a secret."""
    public = KINDS[target.kind].public_endpoint
    return {
        "kind": target.kind,
        "endpoint": public(target.endpoint),
        "pending_endpoint": target.pending_endpoint and public(target.pending_endpoint),
        "verification_state": target.verification_state,
        "verification_error": target.verification_error,
        "method": target.newest.method if KINDS[target.kind].is_webhook else None,
        "body": target.newest.body,
        "content_type": target.newest.content_type,
        "verified_by_grant": target.verified_by_grant,
        "has_auth": target.newest.auth is not None,
        "has_tls": target.newest.tls is not None,
        "rate_per_s": target.rate_per_s,
        "max_inflight": target.max_inflight,
        "retry_statuses": target.retry_statuses,
        "timeout_s": target.timeout_s,
        "held": target.held,
        "revision": target.revision,
    }
