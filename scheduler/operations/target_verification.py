"""Verifying a webhook by a challenge: prepare it, send it, and record the result.

These are separate steps so that the caller has no connection and no lock while it waits for the endpoint.
"""

import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from scheduler.ids import new_id
from scheduler.operations import targets
from scheduler.operations.target_secrets import ResolvedTarget, has_url, resolve
from scheduler.operations.transactions import Resources, TenantTransaction
from scheduler.storage import installation
from scheduler.storage.database import Connection
from scheduler.storage.targets import Target
from scheduler.targets.egress import ranges_that_allow, refused_addresses
from scheduler.targets.http_sender import HttpSender
from scheduler.targets.registry import KINDS
from schemas.errors import Conflict, Unavailable
from schemas.events import encode_envelope


class Challenge(NamedTuple):
    resolved: ResolvedTarget
    issued_at: datetime


class ChallengeResult(NamedTuple):
    error: str | None
    refused_addresses: list[str]


async def prepare(resources: Resources, conn: Connection, target: Target) -> Challenge | None:
    """Return a challenge for the target's newest endpoint, or None if a grant stands in for that."""
    if not KINDS[target.kind].is_webhook or (target.verified_by_grant and not target.pending):
        return None
    now = await resources.clock.now(conn)
    return Challenge(resolve(resources.key_ring, target, target.newest, now), now)


async def send(sender: HttpSender, challenge: Challenge) -> ChallengeResult:
    target, event_id, nonce = challenge.resolved.target, new_id(), secrets.token_hex(32)
    data = {"challenge": nonce, "target": target.name}
    body = encode_envelope(event_id, "target.verify", target.tenant_id, challenge.issued_at, data)
    refused_addresses.set(refused := list[str]())
    error = await sender.verify(challenge.resolved.request(event_id, body, datetime.now(UTC)), nonce)
    return ChallengeResult(error, refused)


async def record(tx: TenantTransaction, challenge: Challenge, result: ChallengeResult) -> Target:
    """Store the result, unless this process's own settings caused the failure, or the URL has changed meanwhile."""
    if result.error and result.refused_addresses:
        recorded = await installation.settings(tx.conn)
        if ranges_that_allow(result.refused_addresses, recorded.get("egress_allow", ())):
            raise Unavailable("this process's DUECOURSE_EGRESS_ALLOW lacks the target's range; tell the operator")
    challenged, url = challenge.resolved.target, challenge.resolved.endpoint
    stored = await targets.get(tx.conn, tx.tenant_id, challenged.name, lock=True)
    if stored.target_id != challenged.target_id or not has_url(tx.resources.key_ring, stored, stored.newest, url):
        raise Conflict("the target's URL changed while it was being verified; verify it again", cause="target_changed")
    return await targets.record_verification(tx, stored, result.error)
