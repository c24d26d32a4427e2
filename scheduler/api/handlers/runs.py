"""Listing and reading runs, and explaining what happened at an instant."""

from collections.abc import Sequence
from dataclasses import replace

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response, instant_or_null
from scheduler.api.run_views import run_view, run_views
from scheduler.api.schedule_lookup import history_id
from scheduler.ids import RunKey, parse_run_id
from scheduler.operations import dead_letters, run_lookup
from scheduler.operations.explain import explain
from scheduler.operations.transactions import existing_tenant
from scheduler.storage.database import Connection
from scheduler.storage.listings.runs import RunFilter
from schemas.api.queries import DeadLettersQuery, ExplainQuery, PeriodQuery
from schemas.api.runs import ExplanationView
from schemas.api.search import FoundRunView, ScheduleRunsQuery, TenantRunsQuery
from schemas.errors import InvalidInput, NotFound

# About what a run and an attempt take in a response.
_RUN_BYTES = 1000
_ATTEMPT_BYTES = 1500


async def list_runs(context: RequestContext, query: TenantRunsQuery) -> Response:
    async with context.read_connection() as conn:
        wanted = replace(_filter(context, query, None), schedule=query.schedule)
        return await _page(conn, context, wanted, query, query.label)


async def list_schedule_runs(context: RequestContext, query: ScheduleRunsQuery) -> Response:
    async with context.read_connection() as conn:
        return await _page(conn, context, _filter(context, query, await history_id(conn, context)), query)


async def list_dead_letters(context: RequestContext, query: DeadLettersQuery) -> Response:
    async with context.read_connection() as conn:
        wanted = await dead_letters.listing_filter(conn, context.resources, context.tenant_id, query)
        return await _page(conn, context, wanted, query)


async def get_run(context: RequestContext) -> Response:
    async with context.read_connection() as conn:
        return Response(await run_view(conn, parse_run_id(context.tenant_id, context.id), context))


async def find_run(context: RequestContext) -> Response:
    """Answer for a run of any tenant that the caller may see. Another's run and no run get the same answer."""
    caller = context.caller
    async with (
        context.api.reads.take(context.meter.tenant_id),
        context.slot() as slot,
        context.resources.database.connection() as conn,
        slot.restartable(),
    ):
        tenant_id = await run_lookup.tenant_of(conn, context.id)
        if tenant_id is None or not caller.may_see(tenant_id):
            raise NotFound("there is no run with that id")
        await existing_tenant(conn, tenant_id)
        reader = replace(context, caller=caller.within(tenant_id))
        run = await run_view(conn, parse_run_id(tenant_id, context.id), reader)
    return Response(FoundRunView(**vars(run), tenant=tenant_id))


async def explain_instant(context: RequestContext, query: ExplainQuery) -> Response:
    async with context.read_connection() as conn:
        found = await explain(conn, context.resources, context.tenant_id, context.name, query.at)
        run = await run_view(conn, found.run, context) if found.run else None
    return Response(
        ExplanationView(
            verdict=found.verdict,
            summary=found.summary,
            in_pause=found.in_pause,
            zone=found.zone,
            run=run,
            before=instant_or_null(found.before),
            after=instant_or_null(found.after),
            moved_to=instant_or_null(found.moved_to),
        )
    )


def _filter(context: RequestContext, query: ScheduleRunsQuery, trigger_id: str | None) -> RunFilter:
    causes = [query.cause] if query.cause else []
    return RunFilter(
        context.tenant_id, trigger_id, query.since, query.until, query.state, causes, query.origin, query.target
    )


async def _page(
    conn: Connection, context: RequestContext, wanted: RunFilter, query: PeriodQuery, labels: Sequence[str] = ()
) -> Response:
    rows, stopped_at = await run_lookup.list_runs(
        conn, wanted, labels, _position(wanted.tenant_id, query), query.limit + 1
    )
    page = paging.page_of(
        rows, query.limit, lambda run: run.key.run_id, lambda run: _RUN_BYTES + run.attempt_count * _ATTEMPT_BYTES
    )
    if stopped_at and not page.next:
        page = replace(page, next=paging.cursor_of(stopped_at.run_id))
    views = await run_views(conn, [run.key for run in page.rows], context)
    # An open run may have moved on between the two reads.
    return page.response([view for view in views if wanted.state in (None, view.state)])


def _position(tenant_id: str, query: PeriodQuery) -> RunKey | None:
    last_id = paging.position(query, r"run_\w+")
    try:
        return parse_run_id(tenant_id, last_id) if last_id else None
    except NotFound:
        raise InvalidInput("cursor", paging.FOREIGN_CURSOR) from None
