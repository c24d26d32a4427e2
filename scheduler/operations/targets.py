"""A target's life.

An http target is verified by a challenge or by the operator's word. Once it is, a new URL waits as `pending_endpoint`
and runs go on to the old one. A queue or exec target is verified for as long as the tenant has its grant.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import orjson

from scheduler.ids import new_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.context import Change
from scheduler.storage import targets, tenants
from scheduler.storage.targets import StoredTarget
from scheduler.storage.wakeups import Lane
from schemas.api.targets import TargetBody
from schemas.errors import Conflict, InvalidInput
from schemas.placement import partition_of

MAX_TARGETS = 10_000
_DEFAULT_TIMEOUT_S = {"http": 10, "queue": 10, "exec": 3600}
_MAX_TIMEOUT_S = {"http": 60, "queue": 60, "exec": 3600}
_GRANTS = {"queue": "granted_topics", "exec": "granted_commands"}


def headers_of(key_ring: KeyRing, target: StoredTarget) -> dict[str, str]:
    return orjson.loads(key_ring.open(target.tenant_id, target.headers)) if target.headers else {}


async def save(change: Change, name: str, body: TargetBody, stored: StoredTarget | None, secret: str) -> StoredTarget:
    """`secret` is used if the target is an http one that has none yet."""
    timeout_s = body.timeout_s or _DEFAULT_TIMEOUT_S[body.kind]
    if timeout_s > _MAX_TIMEOUT_S[body.kind]:
        raise InvalidInput("timeout_s", f"must be at most {_MAX_TIMEOUT_S[body.kind]} for the kind {body.kind}")
    now = await change.now()
    target = StoredTarget(new_id(), change.tenant_id, name, body.kind, body.endpoint, timeout_s, now, now)
    if stored is None:
        if await targets.count(change.conn, change.tenant_id) >= MAX_TARGETS:
            raise Conflict(f"a tenant has at most {MAX_TARGETS:,} targets; delete one first")
    elif stored.kind == body.kind:
        target = replace(stored, timeout_s=timeout_s)
    else:
        await _refuse_if_in_use(change, stored, "change its kind")
        target = replace(target, target_id=stored.target_id, created_at=stored.created_at, held=stored.held)

    if body.kind == "http":
        target = _with_secrets(change.resources.key_ring, _with_url(target, body, now), secret, body.headers)
    elif body.endpoint in (await tenants.get(change.conn, change.tenant_id))[_GRANTS[body.kind]]:
        target = _verified(target, body.endpoint, now)
    else:
        what = "topic" if body.kind == "queue" else "command"
        raise InvalidInput("endpoint", f"the operator has not granted this tenant the {what} {body.endpoint}")
    action = "target.update" if stored else "target.create"
    return await _store(change, action, stored, target, now, vouched=body.verified)


def _with_url(target: StoredTarget, body: TargetBody, now: datetime) -> StoredTarget:
    if body.verified:
        return _verified(target, body.endpoint, now)
    if body.endpoint == (target.pending_endpoint or target.endpoint):
        return target
    if target.verification_state != "verified":
        return replace(target, endpoint=body.endpoint, verification_state="pending", verification_error=None)
    pending = None if body.endpoint == target.endpoint else body.endpoint
    return replace(target, pending_endpoint=pending, verification_error=None)


def _with_secrets(key_ring: KeyRing, target: StoredTarget, secret: str, headers: dict[str, str] | None) -> StoredTarget:
    if target.secret is None:
        target = replace(target, secret=key_ring.seal(target.tenant_id, secret.encode()))
    try:
        if headers is None or headers == headers_of(key_ring, target):
            return target
    except Undecryptable:
        pass  # new headers are the cure
    return replace(target, headers=key_ring.seal(target.tenant_id, orjson.dumps(headers)) if headers else None)


def _verified(target: StoredTarget, endpoint: str, now: datetime) -> StoredTarget:
    as_before = (target.verification_state, target.endpoint) == ("verified", endpoint)
    return replace(
        target,
        endpoint=endpoint,
        pending_endpoint=None,
        verification_state="verified",
        verified_at=target.verified_at if as_before else now,
        verification_error=None,
    )


async def record_verification(
    change: Change, stored: StoredTarget, challenged: StoredTarget, error: str | None
) -> StoredTarget:
    """`challenged` is the target as it was read before its endpoint was called, with no lock held."""
    url = challenged.pending_endpoint or challenged.endpoint
    if (stored.target_id, stored.pending_endpoint or stored.endpoint) != (challenged.target_id, url):
        raise Conflict("the target's URL changed while it was being verified; verify it again")
    now = await change.now()
    if error is None:
        target = replace(_verified(stored, url, now), verified_at=now)
    elif stored.pending_endpoint:
        target = replace(stored, verification_error=error)
    else:
        target = replace(stored, verification_state="failed", verified_at=None, verification_error=error)
    return await _store(change, "target.verify", stored, target, now)


async def rotate(change: Change, stored: StoredTarget, secret: str, overlap_s: int) -> StoredTarget:
    if stored.kind != "http":
        raise Conflict(f"only an http target has a secret, and this one's kind is {stored.kind}")
    now = await change.now()
    target = replace(
        stored,
        secret=change.resources.key_ring.seal(change.tenant_id, secret.encode()),
        previous_secret=stored.secret if overlap_s else None,
        previous_secret_until=now + timedelta(seconds=overlap_s) if overlap_s else None,
    )
    return await _store(change, "target.rotate", stored, target, now)


async def set_held(change: Change, stored: StoredTarget, held: bool) -> StoredTarget:
    now = await change.now()
    if stored.held and not held:
        for paced in (False, True):
            lane = Lane(partition_of(change.tenant_id), change.tenant_id, stored.target_id, paced)
            change.wakeups.run_ready(lane, stored.created_at)  # its runs may have been ready since long ago
    return await _store(change, "target.hold" if held else "target.release", stored, replace(stored, held=held), now)


async def delete(change: Change, stored: StoredTarget) -> None:
    await _refuse_if_in_use(change, stored, "be deleted")
    await targets.delete(change.conn, stored.target_id)
    change.audit("target.delete", await change.now(), stored.name, prior_value=_for_audit(stored))


async def follow_grants(change: Change) -> None:
    """Revokes the targets whose grant is gone, and restores those whose grant is back."""
    tenant = await tenants.get(change.conn, change.tenant_id)
    now = await change.now()
    for stored in await targets.needing_grants(change.conn, change.tenant_id):
        if stored.endpoint in tenant[_GRANTS[stored.kind]]:
            await _store(change, "target.restore", stored, _verified(stored, stored.endpoint, now), now)
        else:
            why = "the operator withdrew the grant"
            revoked = replace(stored, verification_state="revoked", verified_at=None, verification_error=why)
            await _store(change, "target.revoke", stored, revoked, now)


async def _refuse_if_in_use(change: Change, target: StoredTarget, what: str) -> None:
    if users := await targets.schedules_using(change.conn, target.target_id, 5):
        raise Conflict(f"the target {target.name} cannot {what}: it is in use by schedules such as {', '.join(users)}")
    if await targets.has_open_runs(change.conn, target):
        raise Conflict(f"the target {target.name} cannot {what}: it is in use by runs that are still open")


async def _store(
    change: Change,
    action: str,
    stored: StoredTarget | None,
    target: StoredTarget,
    now: datetime,
    *,
    vouched: bool = False,
) -> StoredTarget:
    """Writes and audits nothing if nothing has changed."""
    if target == stored:
        return target
    if stored:
        target = replace(target, revision=stored.revision + 1, updated_at=now)
    await targets.save(change.conn, target)
    detail = _for_audit(target) | ({"vouched": True} if vouched else {})
    change.audit(action, now, target.name, prior_value=stored and _for_audit(stored), detail=detail)
    return target


def _for_audit(target: StoredTarget) -> dict[str, Any]:
    """Without a URL's query, where receivers often put a secret."""
    return {
        "kind": target.kind,
        "endpoint": target.endpoint.partition("?")[0],
        "pending_endpoint": target.pending_endpoint and target.pending_endpoint.partition("?")[0],
        "verification_state": target.verification_state,
        "timeout_s": target.timeout_s,
        "held": target.held,
        "revision": target.revision,
    }
