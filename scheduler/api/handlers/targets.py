"""Targets. A secret is shown when it is made, and never again. A read key sees only the origin of a URL."""

import secrets
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from scheduler.api import paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response, time_or_null
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.api.problems import Forbidden
from scheduler.ids import new_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations import destinations, targets
from scheduler.operations.destinations import Destination
from scheduler.storage import installation
from scheduler.storage import targets as stored_targets
from scheduler.storage.database import Connection
from scheduler.storage.targets import Target
from scheduler.target_secrets import open_headers, open_url, origin_of, overlapping_secrets
from scheduler.targets.checks import check_headers, check_topic, check_url
from scheduler.targets.delivery import Delivery
from scheduler.targets.egress import ranges_that_allow
from scheduler.targets.resolver import refused_addresses
from scheduler.targets.signing import new_secret
from schemas.api.queries import PageQuery
from schemas.api.targets import RotateBody, TargetBody
from schemas.errors import InvalidInput, NotFound, Unavailable
from schemas.events import encode_envelope
from schemas.times import format_time


async def list_targets(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        found = await stored_targets.page(conn, context.tenant_id, paging.position(query, paging.NAME), query.limit + 1)
    views = [_view(context, target) for target in found]
    page = paging.page_of(views, query.limit, lambda view: view["name"], lambda view: len(orjson.dumps(view)))
    return page.answer(page.rows)


async def get_target(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return _answer(context, await _named(conn, context))


async def put_target(context: RequestContext, body: TargetBody) -> Response:
    if body.verified and not context.caller.is_operator:
        raise Forbidden("verified: only the operator may vouch for a target; call its /verify instead")
    if body.kind == "http":
        check_url(body.endpoint)
        check_headers(body.headers or {})
    elif body.headers:
        raise InvalidInput("headers", "only an http target has headers")
    elif body.kind == "queue":
        check_topic(body.endpoint, context.shared.settings.topics())
    secret = new_secret()
    async with context.tenant_transaction() as tx:
        stored = await stored_targets.find(tx.conn, context.tenant_id, context.name, lock=True)
        check_preconditions(context.request, _etag(stored) if stored else None)
        saved = await targets.save(tx, context.name, body, stored, secret)
    got_secret = saved.secret and not (stored and stored.secret)
    return _answer(context, saved, 200 if stored else 201, secret if got_secret else None)


async def delete_target(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await targets.delete(tx, await _matching(tx.conn, context))
    return NO_CONTENT


async def verify_target(context: RequestContext) -> Response:
    """Holds no connection and no lock while it waits for the endpoint."""
    async with context.shared.verifications.take(context.tenant_id):
        async with context.read_connection() as conn:
            challenged = await _named(conn, context)
            check_preconditions(context.request, _etag(challenged))
            now = await context.resources.clock.now(conn)
        if challenged.kind != "http":
            return _answer(context, challenged)
        challenge = secrets.token_hex(32)
        delivery = _challenge_delivery(context.resources.key_ring, challenged, challenge, now)
        refused_addresses.set(refused := list[str]())
        error = await context.shared.sender.verify(delivery, challenge)
    if error and refused:
        await _require_recorded_ranges(context, refused)
    async with context.tenant_transaction() as tx:
        stored = await _named(tx.conn, context, lock=True)
        recorded = await targets.record_verification(tx, stored, challenged.target_id, delivery.endpoint, error)
    return _answer(context, recorded)


async def _require_recorded_ranges(context: RequestContext, refused: list[str]) -> None:
    """Raise if only this process may not call these addresses, which is no failure of the target."""
    async with context.read_connection() as conn:
        recorded = await installation.settings(conn)
    if ranges_that_allow(refused, recorded.get("egress_allow", ())):
        raise Unavailable("this process's DUECOURSE_EGRESS_ALLOW lacks the target's range; tell the operator")


def _challenge_delivery(key_ring: KeyRing, target: Target, challenge: str, now: datetime) -> Delivery:
    tenant_id, destination = target.tenant_id, destinations.to_verify(target)
    previous = overlapping_secrets(key_ring, tenant_id, target.previous_secrets, target.previous_secrets_until, now)
    event_id = new_id()
    data = {"challenge": challenge, "target": target.name}
    return Delivery(
        message_id=event_id,
        tenant_id=target.tenant_id,
        endpoint=open_url(key_ring, tenant_id, destination.endpoint, destination.url),
        body=encode_envelope(event_id, "target.verify", target.tenant_id, now, data),
        sent_at=datetime.now(UTC),
        timeout_s=target.timeout_s,
        secrets=(key_ring.decrypt(tenant_id, target.secret or b"").decode(), *previous),
        headers=tuple(open_headers(key_ring, tenant_id, destination.headers).items()),
    )


async def rotate_secret(context: RequestContext, body: RotateBody) -> Response:
    secret = new_secret()
    async with context.tenant_transaction() as tx:
        rotated = await targets.rotate(tx, await _matching(tx.conn, context), secret, body.overlap_s)
    return _answer(context, rotated, secret=secret)


async def hold_target(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        return _answer(context, await targets.set_held(tx, await _matching(tx.conn, context), True))


async def release_target(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        return _answer(context, await targets.set_held(tx, await _matching(tx.conn, context), False))


async def _named(conn: Connection, context: RequestContext, *, lock: bool = False) -> Target:
    stored = await stored_targets.find(conn, context.tenant_id, context.name, lock=lock)
    if stored is None:
        raise NotFound(f"there is no target {context.name}")
    return stored


async def _matching(conn: Connection, context: RequestContext) -> Target:
    """Lock the target for a write, and check the request's preconditions."""
    stored = await _named(conn, context, lock=True)
    check_preconditions(context.request, _etag(stored))
    return stored


def _etag(target: Target) -> str:
    return etag_of(target.revision, target.target_id)


def _answer(context: RequestContext, target: Target, status: int = 200, secret: str | None = None) -> Response:
    view = _view(context, target)
    return Response({**view, "secret": secret} if secret else view, status, _etag(target))


class _Shown(NamedTuple):
    endpoint: str | None = None
    header_names: tuple[str, ...] = ()
    fault: str | None = None


def _shown(context: RequestContext, target: Target, destination: Destination | None) -> _Shown:
    """Return as much of a destination as the caller may see."""
    if destination is None or target.kind != "http":
        return _Shown(destination.endpoint if destination else None)
    key_ring, endpoint = context.resources.key_ring, origin_of(destination.endpoint)
    try:
        if context.caller.scope == "write":
            endpoint = open_url(key_ring, target.tenant_id, destination.endpoint, destination.url)
        return _Shown(endpoint, tuple(open_headers(key_ring, target.tenant_id, destination.headers)))
    except Undecryptable as fault:
        return _Shown(endpoint, fault=f"the URL or the headers cannot be read: {fault}")


def _view(context: RequestContext, target: Target) -> dict[str, Any]:
    current = _shown(context, target, destinations.current(target))
    pending = _shown(context, target, destinations.pending(target))
    return {
        "id": target.target_id,
        "name": target.name,
        "kind": target.kind,
        "endpoint": current.endpoint,
        "pending_endpoint": pending.endpoint,
        "verification_state": target.verification_state,
        "verified_at": time_or_null(target.verified_at),
        "verification_error": current.fault or pending.fault or target.verification_error,
        "header_names": current.header_names,
        "pending_header_names": pending.header_names,
        "timeout_s": target.timeout_s,
        "held": target.held,
        "previous_secret_until": time_or_null(max(target.previous_secrets_until, default=None)),
        "previous_secrets_until": [format_time(end) for end in target.previous_secrets_until],
        "revision": target.revision,
        "created_at": format_time(target.created_at),
        "updated_at": format_time(target.updated_at),
    }
