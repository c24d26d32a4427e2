"""Redriving and dismissing dead letters."""

from collections.abc import Awaitable, Callable

from scheduler.api.context import RequestContext, Response
from scheduler.api.idempotency import change_once
from scheduler.api.run_views import run_view
from scheduler.ids import parse_run_id
from scheduler.operations import dead_letters
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage.dead_letters import Selection
from schemas.api.runs import (
    DeadLetterFilter,
    DismissBody,
    DismissedView,
    DismissManyBody,
    RedriveBody,
    RedrivenView,
    RefusalView,
)


async def redrive_run(context: RequestContext) -> Response:
    key = parse_run_id(context.tenant_id, context.id)

    async def redrive(tx: TenantTransaction) -> Response:
        await dead_letters.redrive(tx, key)
        return Response(await run_view(tx.conn, key))

    return await change_once(context, None, redrive)


async def redrive_dead_letters(context: RequestContext, body: RedriveBody) -> Response:
    async def redrive(tx: TenantTransaction) -> Response:
        selection = await _select(tx, body, include_paused=body.include_paused)
        done = await dead_letters.redrive_many(tx, selection, dry_run=body.dry_run)
        refused = [
            RefusalView(cause=obstacle.cause, detail=obstacle.detail, count=count) for obstacle, count in done.refused
        ]
        return Response(RedrivenView(dry_run=body.dry_run, count=done.runs, more=done.more, refused=refused))

    return await _in_bulk(context, body, redrive)


async def dismiss_run(context: RequestContext, body: DismissBody) -> Response:
    key = parse_run_id(context.tenant_id, context.id)
    async with context.tenant_transaction() as tx:
        await dead_letters.dismiss(tx, key, body.reason)
        return Response(await run_view(tx.conn, key))


async def dismiss_dead_letters(context: RequestContext, body: DismissManyBody) -> Response:
    async def dismiss(tx: TenantTransaction) -> Response:
        done = await dead_letters.dismiss_many(tx, await _select(tx, body), body.reason, dry_run=body.dry_run)
        return Response(DismissedView(dry_run=body.dry_run, count=done.runs, more=done.more))

    return await _in_bulk(context, body, dismiss)


async def _select(tx: TenantTransaction, body: DeadLetterFilter, *, include_paused: bool = False) -> Selection:
    filters = {"target": body.target, "schedule": body.schedule}
    return await dead_letters.select(tx, **filters, since=body.since, until=body.until, include_paused=include_paused)


async def _in_bulk(
    context: RequestContext, body: DeadLetterFilter, act: Callable[[TenantTransaction], Awaitable[Response]]
) -> Response:
    """Run a bulk action once for each `Idempotency-Key`. A dry run does not use up its key."""
    if not body.dry_run:
        return await change_once(context, body, act)
    async with context.tenant_transaction() as tx:
        return await act(tx)
