"""Pages of the items that `apply` takes, without their secrets."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar, cast

import orjson

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response
from scheduler.api.handlers.schedules import list_schedules
from scheduler.exports import exported_schedule, without_nulls, without_target_secrets
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.target_credentials import decrypt_credentials
from scheduler.operations.target_secrets import decrypt_headers, decrypt_url
from scheduler.recurrence.effort import checkpoint
from scheduler.storage import calendars, targets
from scheduler.storage.calendars import StoredCalendar
from scheduler.storage.database import Connection
from scheduler.storage.targets import Target
from scheduler.targets.registry import KINDS
from schemas.api.calendars import CalendarBody
from schemas.api.queries import PageQuery, SchedulesQuery
from schemas.api.schedules import ScheduleView
from schemas.api.views import Page
from schemas.errors import Conflict

Stored = TypeVar("Stored", Target, StoredCalendar)


async def export_targets(context: RequestContext, query: PageQuery) -> Response:
    return await _page(context, query, targets.page, lambda target: _target(context.resources.key_ring, target))


async def export_calendars(context: RequestContext, query: PageQuery) -> Response:
    return await _page(context, query, calendars.page, _calendar)


async def export_schedules(context: RequestContext, query: PageQuery) -> Response:
    listed = await list_schedules(context, SchedulesQuery(limit=query.limit, cursor=query.cursor))
    page = cast("Page[ScheduleView]", listed.body)
    items = [orjson.Fragment(orjson.dumps(_schedule(view))) for view in page.items]
    return paging.PageOfRows(items, page.next).response(items)


async def _page(
    context: RequestContext,
    query: PageQuery,
    read_page: Callable[[Connection, str, str | None, int], Awaitable[Sequence[Stored]]],
    item_of: Callable[[Stored], dict[str, Any]],
) -> Response:
    after = paging.position(query, paging.NAME)

    async def read(conn: Connection, last: tuple[str, bytes] | None, count: int) -> list[tuple[str, bytes]]:
        found = await read_page(conn, context.tenant_id, last[0] if last else after, count)
        return [(each.name, orjson.dumps(item_of(each))) for each in found]

    async with context.read_connection() as conn:
        steps = partial(read, conn)
        page = await paging.page_in_steps(steps, query.limit, lambda item: item[0], lambda item: len(item[1]))
    return page.response([orjson.Fragment(text) for _, text in page.rows])


def _target(key_ring: KeyRing, target: Target) -> dict[str, Any]:
    """Return the target as it was last saved, so with a new URL that is not verified yet."""
    endpoint = target.newest
    try:
        url, headers = decrypt_url(key_ring, target, endpoint), decrypt_headers(key_ring, target, endpoint)
        credentials = decrypt_credentials(key_ring, target, endpoint)
    except Undecryptable as error:
        raise Conflict(f"cannot export the target {target.name}: {error}", cause="secret_unreadable") from None
    auth, tls = (credentials.auth, credentials.tls) if credentials else (None, None)
    item = {
        "name": target.name,
        "kind": target.kind,
        "endpoint": url,
        "method": endpoint.method != "POST" and endpoint.method,
        "body": endpoint.body != "envelope" and endpoint.body,
        "content_type": endpoint.content_type,
        "headers": headers,
        "auth": auth and {"type": "oauth2", **without_nulls(asdict(auth))},
        "tls": tls and without_nulls({"ca": tls.ca, "client_cert": tls.client_cert, "client_key": tls.client_key}),
        "timeout_s": target.timeout_s != KINDS[target.kind].default_timeout_s and target.timeout_s,
        "rate_per_s": target.rate_per_s,
        "max_inflight": target.max_inflight,
        "retry_statuses": target.retry_statuses,
        "held": target.held and not target.held_until_verified,
    }
    return without_target_secrets({field: value for field, value in item.items() if value})


def _calendar(calendar: StoredCalendar) -> dict[str, Any]:
    content = {field: value for field in CalendarBody.model_fields if (value := calendar.content.get(field))}
    return without_nulls({"name": calendar.name, "description": calendar.description, **content})


def _schedule(view: ScheduleView) -> dict[str, Any]:
    checkpoint()
    if unreadable := [each for each in view.warnings if each.startswith(("the payload cannot", "the delivery cannot"))]:
        raise Conflict(f"cannot export the schedule {view.name}: {unreadable[0]}", cause="secret_unreadable")
    shown = vars(view) | {
        "pause": view.pause and vars(view.pause),
        "delivery": orjson.loads(orjson.dumps(view.delivery)),
    }
    return exported_schedule(shown, all_headers=True)
