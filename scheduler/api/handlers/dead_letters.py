"""Redriving and dismissing dead letters."""

from collections.abc import Awaitable, Callable

from scheduler.api.call import Answer, Call
from scheduler.api.idempotency import change_once
from scheduler.api.run_views import run_view
from scheduler.ids import parse_run_id
from scheduler.operations import dead_letters
from scheduler.operations.context import Change
from scheduler.storage.dead_letters import Selection
from schemas.api.runs import DeadLetterFilter, DismissBody, DismissManyBody, RedriveBody


async def redrive_run(call: Call) -> Answer:
    key = parse_run_id(call.tenant_id, call.id)

    async def redrive(change: Change) -> Answer:
        await dead_letters.redrive(change, key)
        return Answer(await run_view(change.conn, key))

    return await change_once(call, None, redrive)


async def redrive_dead_letters(call: Call, body: RedriveBody) -> Answer:
    async def redrive(change: Change) -> Answer:
        selection = await _select(change, body, include_paused=body.include_paused)
        done = await dead_letters.redrive_many(change, selection, dry_run=body.dry_run)
        refused = [{**obstacle._asdict(), "count": count} for obstacle, count in done.refused]
        return Answer({"dry_run": body.dry_run, "count": done.runs, "more": done.more, "refused": refused})

    return await _in_bulk(call, body, redrive)


async def dismiss_run(call: Call, body: DismissBody) -> Answer:
    key = parse_run_id(call.tenant_id, call.id)
    async with call.changing() as change:
        await dead_letters.dismiss(change, key, body.reason)
        return Answer(await run_view(change.conn, key))


async def dismiss_dead_letters(call: Call, body: DismissManyBody) -> Answer:
    async def dismiss(change: Change) -> Answer:
        done = await dead_letters.dismiss_many(change, await _select(change, body), body.reason, dry_run=body.dry_run)
        return Answer({"dry_run": body.dry_run, "count": done.runs, "more": done.more})

    return await _in_bulk(call, body, dismiss)


async def _select(change: Change, body: DeadLetterFilter, *, include_paused: bool = False) -> Selection:
    filters = {"target": body.target, "schedule": body.schedule}
    return await dead_letters.select(
        change, **filters, since=body.since, until=body.until, include_paused=include_paused
    )


async def _in_bulk(call: Call, body: DeadLetterFilter, act: Callable[[Change], Awaitable[Answer]]) -> Answer:
    """A dry run does not use up its `Idempotency-Key`."""
    if not body.dry_run:
        return await change_once(call, body, act)
    async with call.changing() as change:
        return await act(change)
