"""The type of a route, and the steps from a request to its response."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

import psycopg
from aiohttp import web
from pydantic import BaseModel

from scheduler.api.access import Access, authorize
from scheduler.api.bodies import BufferReservation, read_body, reserve_parsing_memory, send_response
from scheduler.api.caller import ANONYMOUS
from scheduler.api.context import ApiContext, RequestContext, Response
from scheduler.api.inputs import check_path, read_document, read_query
from scheduler.api.metering import RequestMeter
from scheduler.api.request_slots import Preempted
from scheduler.operations.json_limits import parse_json
from scheduler.operations.validation import validated
from schemas.api.base import Body
from schemas.api.queries import Query
from schemas.errors import Unavailable

# Room for a payload of 256 KiB in which every character is escaped.
MAX_BODY_BYTES = 2 * 2**20
MAX_LARGE_BODY_BYTES = 16 * 2**20
MAX_PUBLIC_BODY_BYTES = 32 * 2**10
ANSWER_WITHIN_S = 90
DEADLOCK_RETRIES = 4


@dataclass(frozen=True)
class Route:
    """One row of the route table. The types of the handler's `body` and `query` parameters validate those inputs."""

    method: str
    path: str
    access: Access
    handler: Callable[..., Awaitable[Response]]
    summary: str
    responses: Mapping[int, Any]  # by status: a view, a union of views, or None
    conditional: bool = False  # honours If-Match and If-None-Match
    idempotent: bool = False  # honours Idempotency-Key
    max_body_bytes: int = MAX_BODY_BYTES
    parse: Callable[[bytes], Any] = parse_json

    @cached_property
    def body(self) -> type[BaseModel] | None:
        return get_type_hints(self.handler).get("body")

    @cached_property
    def query(self) -> type[BaseModel] | None:
        return get_type_hints(self.handler).get("query")


async def respond(route: Route, api: ApiContext, request: web.Request) -> web.Response:
    caller = ANONYMOUS
    if route.access is not Access.PUBLIC:
        caller = await api.authenticator.identify(request.headers.get("Authorization", ""))
        caller = authorize(caller, route.access, request.match_info)
    check_path(request)
    query = read_query(request, route.query or Query)
    # A caller with no single tenant must not spend the operator's share. No tenant's id has brackets.
    tenant_id = caller.tenant_id or request.match_info.get("tenant", "" if caller.is_operator else f"({caller.actor})")
    # Jobs' reports have an account of their own, so that they never wait behind the tenant's other requests.
    account = f"{tenant_id} reports" if route.access is Access.REPORT else tenant_id
    meter = RequestMeter(api.debts, api.cpu_queue, tenant_id, account, f"{route.method} {route.path}")
    return await meter.run(_receive_and_send(route, RequestContext(api, request, caller, meter), query))


async def _receive_and_send(route: Route, context: RequestContext, query: BaseModel) -> web.Response:
    memory, request = context.api.memory, context.request
    with BufferReservation(memory, context.meter) as buffer:
        response = await _handle(route, context, query, await read_body(request, route.max_body_bytes, buffer))
        await send_response(request, response, buffer, may_refuse=route.access is Access.READ)
    return response


async def _handle(route: Route, context: RequestContext, query: BaseModel, raw: bytes) -> web.Response:
    context.meter.body_bytes = len(raw)
    try:
        async with asyncio.timeout(ANSWER_WITHIN_S), reserve_parsing_memory(context.api.memory, context.meter, raw):
            body = validated(route.body or Body, read_document(raw, route.parse))
            arguments = {"query": query} if route.query else {}
            if route.body:
                arguments["body"] = body
            response = await _retry_deadlocks(lambda: _retry_long_waits(lambda: route.handler(context, **arguments)))
    except TimeoutError:
        detail = f"the request did not finish within {ANSWER_WITHIN_S} seconds; try again"
        raise Unavailable(detail, cause="timed_out") from None
    return response.to_http()


async def _retry_long_waits(attempt: Callable[[], Awaitable[Response]]) -> Response:
    while True:
        with suppress(psycopg.errors.LockNotAvailable, Preempted):
            return await attempt()


async def _retry_deadlocks(attempt: Callable[[], Awaitable[Response]]) -> Response:
    for _ in range(DEADLOCK_RETRIES):
        try:
            return await attempt()
        except (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure):
            await asyncio.sleep(random.uniform(0, 0.05))
    return await attempt()
