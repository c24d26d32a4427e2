"""Targets. A secret is shown when it is made, and never again. A read key sees only the origin of a URL."""

import hashlib
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import orjson
from pydantic import BaseModel

from scheduler.api import idempotency, paging
from scheduler.api.context import NO_CONTENT, RequestContext, Response, time_or_null, to_json
from scheduler.api.preconditions import check_preconditions, etag_of
from scheduler.key_ring import Undecryptable
from scheduler.operations import target_verification, targets
from scheduler.operations.target_credentials import decrypt_credentials
from scheduler.operations.target_secrets import decrypt_headers, decrypt_secret, decrypt_url
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import target_health
from scheduler.storage import targets as stored_targets
from scheduler.storage.database import Connection
from scheduler.storage.target_health import TargetHealth
from scheduler.storage.targets import StoredEndpoint, Target
from scheduler.targets.credentials import Credentials
from scheduler.targets.registry import KINDS
from schemas.api.queries import PageQuery
from schemas.api.targets import Credential, RotateBody, TargetBody, TargetView
from schemas.errors import Conflict
from schemas.times import format_time


async def list_targets(context: RequestContext, query: PageQuery) -> Response:
    async with context.read_connection() as conn:
        found = await stored_targets.page(conn, context.tenant_id, paging.position(query, paging.NAME), query.limit + 1)
        now = await context.resources.clock.now(conn)
        health = await target_health.of_targets(conn, context.tenant_id, [target.target_id for target in found])
    views = [_view(context, target, health[target.target_id], now) for target in found]
    page = paging.page_of(views, query.limit, lambda view: view.name, lambda view: len(to_json(view)))
    return page.response(page.rows)


async def get_target(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return await _respond(conn, context, await targets.get(conn, context.tenant_id, context.name))


async def put_target(context: RequestContext, body: TargetBody) -> Response:
    valid = targets.validate(body, context.api.settings.topics(), by_operator=context.caller.is_operator)

    async def put(tx: TenantTransaction) -> Response:
        stored = await stored_targets.find(tx.conn, context.tenant_id, context.name, lock=True)
        check_preconditions(context.request, _etag(stored) if stored else None)
        saved, secret = await targets.save(tx, context.name, valid, stored, by_operator=context.caller.is_operator)
        return await _respond(tx.conn, context, saved, 200 if stored else 201, secret)

    return await _change_once(context, body, put)


async def delete_target(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        await targets.delete(tx, await _matching(tx.conn, context))
    return NO_CONTENT


async def verify_target(context: RequestContext) -> Response:
    async with context.api.verifications.take(context.tenant_id):
        async with context.read_connection() as conn:
            target = await _matching(conn, context, lock=False)
            challenge = await target_verification.prepare(context.resources, conn, target)
            if challenge is None:
                return await _respond(conn, context, target)
        result = await target_verification.send(context.api.sender, challenge)
    async with context.tenant_transaction() as tx:
        return await _respond(tx.conn, context, await target_verification.record(tx, challenge, result))


async def rotate_secret(context: RequestContext, body: RotateBody) -> Response:
    async def rotate(tx: TenantTransaction) -> Response:
        rotated, secret = await targets.rotate(tx, await _matching(tx.conn, context), body.overlap_s)
        return await _respond(tx.conn, context, rotated, secret=secret)

    return await _change_once(context, body, rotate)


async def _change_once(context: RequestContext, body: BaseModel, act: idempotency.Action) -> Response:
    """Make a change that may show a secret. A repeat shows the same one, although only a mark of it is stored."""
    first: Response | None = None

    async def act_and_mark(tx: TenantTransaction) -> Response:
        nonlocal first
        first = await act(tx)
        assert isinstance(first.body, TargetView)
        mark = first.body.secret and _mark_of(context, first.body.secret)
        return Response(orjson.Fragment(orjson.dumps({"secret_mark": mark or None})), first.status)

    stored = await idempotency.change_once(context, idempotency.keyed_digest(context, body), act_and_mark)
    if idempotency.REPLAYED_HEADER not in stored.headers:
        assert first
        return first
    async with context.read_connection() as conn:
        target, secret = await targets.get(conn, context.tenant_id, context.name), None
        if mark := orjson.loads(to_json(stored.body))["secret_mark"]:
            secret = decrypt_secret(context.resources.key_ring, target) if target.secret else ""
            if _mark_of(context, secret) != mark:
                why = "the secret that this Idempotency-Key made was replaced, or was made by someone else"
                raise Conflict(why, cause="key_not_repeatable")
        return replace(await _respond(conn, context, target, stored.status, secret), headers=stored.headers)


def _mark_of(context: RequestContext, secret: str) -> str:
    return hashlib.sha256(f"{context.caller.actor} {secret}".encode()).hexdigest()


async def hold_target(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        return await _respond(tx.conn, context, await targets.set_held(tx, await _matching(tx.conn, context), True))


async def release_target(context: RequestContext) -> Response:
    async with context.tenant_transaction() as tx:
        return await _respond(tx.conn, context, await targets.set_held(tx, await _matching(tx.conn, context), False))


async def _matching(conn: Connection, context: RequestContext, *, lock: bool = True) -> Target:
    """Return the target that the path names, if it meets the request's preconditions."""
    stored = await targets.get(conn, context.tenant_id, context.name, lock=lock)
    check_preconditions(context.request, _etag(stored))
    return stored


def _etag(target: Target) -> str:
    return etag_of(target.revision, target.target_id)


async def _respond(
    conn: Connection, context: RequestContext, target: Target, status: int = 200, secret: str | None = None
) -> Response:
    health = await target_health.of_targets(conn, context.tenant_id, [target.target_id])
    view = _view(context, target, health[target.target_id], await context.resources.clock.now(conn))
    if secret:
        view.secret = secret
    return Response(view, status, _etag(target))


class _VisibleEndpoint(NamedTuple):
    address: str
    header_names: list[str]
    credentials: list[Credential]
    error: str | None = None


def _visible(context: RequestContext, target: Target, endpoint: StoredEndpoint) -> _VisibleEndpoint:
    """Return as much of an endpoint as the caller may see."""
    key_ring, address = context.resources.key_ring, KINDS[target.kind].public_endpoint(endpoint.address)
    try:
        if context.caller.scope == "write":
            address = decrypt_url(key_ring, target, endpoint)
        credentials = _names_of(decrypt_credentials(key_ring, target, endpoint))
        return _VisibleEndpoint(address, list(decrypt_headers(key_ring, target, endpoint)), credentials)
    except Undecryptable as error:
        return _VisibleEndpoint(address, [], [], f"the URL, the headers or the credentials cannot be read: {error}")


def _names_of(credentials: Credentials | None) -> list[Credential]:
    auth, tls = (credentials.auth, credentials.tls) if credentials else (None, None)
    parts: dict[Credential, object] = {"oauth2": auth, "ca": tls and tls.ca, "client_cert": tls and tls.client_cert}
    return [name for name, part in parts.items() if part]


def _view(context: RequestContext, target: Target, health: TargetHealth, now: datetime) -> TargetView:
    slowed = target.slowed_until is not None and target.slowed_until > now
    current = _visible(context, target, target.current)
    pending = _visible(context, target, target.pending) if target.pending else None
    return TargetView(
        id=target.target_id,
        name=target.name,
        kind=target.kind,
        endpoint=current.address,
        pending_endpoint=pending.address if pending else None,
        verification_state=target.verification_state,
        verified_at=time_or_null(target.verified_at),
        verified_by_grant=target.verified_by_grant,
        verification_error=current.error or (pending.error if pending else None) or target.verification_error,
        header_names=current.header_names,
        pending_header_names=pending.header_names if pending else [],
        method=target.method if KINDS[target.kind].is_webhook else None,
        body=target.body,
        content_type=target.content_type,
        pending_method=target.pending_method,
        pending_body=target.pending_body,
        pending_content_type=target.pending_content_type,
        credentials=current.credentials,
        pending_credentials=pending.credentials if pending else [],
        rate_per_s=target.rate_per_s,
        max_inflight=target.max_inflight,
        retry_statuses=target.retry_statuses,
        slowed_until=time_or_null(target.slowed_until if slowed else None),
        slowdown_cause=target.slowdown_cause if slowed else None,
        timeout_s=target.timeout_s,
        held=target.held,
        failing_schedules=health.failing_schedules,
        runs_in_retry=health.runs_in_retry,
        previous_secret_until=time_or_null(max(target.previous_secrets_until, default=None)),
        previous_secrets_until=[format_time(end) for end in target.previous_secrets_until],
        revision=target.revision,
        created_at=format_time(target.created_at),
        updated_at=format_time(target.updated_at),
    )
