"""Reading runs, and what happened at a time."""

from scheduler.api import paging
from scheduler.api.call import Answer, Call, instant_or_null
from scheduler.api.run_views import run_view, run_views
from scheduler.api.schedule_lookup import history_id
from scheduler.decisions.owed import Recoverable
from scheduler.ids import RunKey, parse_run_id
from scheduler.operations import lifecycle
from scheduler.operations.explain import explain
from scheduler.storage.database import Connection
from scheduler.storage.listings import runs
from scheduler.storage.listings.runs import RunFilter
from schemas.api.queries import DeadLettersQuery, ExplainQuery, PeriodQuery, RunsQuery
from schemas.errors import InvalidInput, NotFound

# About what a run and an attempt take in an answer.
_RUN_BYTES = 1000
_ATTEMPT_BYTES = 500


async def list_runs(call: Call, query: RunsQuery) -> Answer:
    async with call.reading() as conn:
        return await _page(conn, _filter(call, query, None), query)


async def list_schedule_runs(call: Call, query: RunsQuery) -> Answer:
    async with call.reading() as conn:
        return await _page(conn, _filter(call, query, await history_id(conn, call)), query)


async def list_dead_letters(call: Call, query: DeadLettersQuery) -> Answer:
    async with call.reading() as conn:
        if query.schedule:
            await lifecycle.history_id(conn, call.tenant_id, query.schedule)  # refuses a name that was never used
        kept = Recoverable.at(await call.resources.clock.now(conn), call.resources.history)
        wanted = RunFilter(
            call.tenant_id,
            None,
            query.since,
            query.until,
            target=query.target,
            dead_letters=kept,
            schedule=query.schedule,
        )
        return await _page(conn, wanted, query)


async def get_run(call: Call) -> Answer:
    async with call.reading() as conn:
        return Answer(await run_view(conn, parse_run_id(call.tenant_id, call.id)))


async def explain_instant(call: Call, query: ExplainQuery) -> Answer:
    async with call.reading() as conn:
        found = await explain(conn, call.resources, call.tenant_id, call.name, query.at)
        run = await run_view(conn, found.run) if found.run else None
    return Answer(
        {
            "verdict": found.verdict,
            "summary": found.summary,
            "run": run,
            "before": instant_or_null(found.before),
            "after": instant_or_null(found.after),
        }
    )


def _filter(call: Call, query: RunsQuery, trigger_id: str | None) -> RunFilter:
    causes = [query.cause] if query.cause else []
    return RunFilter(call.tenant_id, trigger_id, query.since, query.until, query.state, causes, query.origin)


async def _page(conn: Connection, wanted: RunFilter, query: PeriodQuery) -> Answer:
    if query.since and query.until and query.until < query.since:
        raise InvalidInput("until", "is before since")
    rows = await runs.page_of_keys(conn, wanted, _position(wanted.tenant_id, query), query.limit + 1)
    sized = [(RunKey(*(row[name] for name in RunKey._fields)), row["attempt_count"]) for row in rows]
    page = paging.page_of(
        sized, query.limit, lambda run: run[0].run_id, lambda run: _RUN_BYTES + run[1] * _ATTEMPT_BYTES
    )
    views = await run_views(conn, [key for key, _ in page.rows])
    # An open run may have moved on between the two reads.
    return page.answer([view for view in views if wanted.state in (None, view["state"])])


def _position(tenant_id: str, query: PeriodQuery) -> RunKey | None:
    last_id = paging.position(query, r"run_\w+")
    try:
        return parse_run_id(tenant_id, last_id) if last_id else None
    except NotFound:
        raise InvalidInput("cursor", paging.FOREIGN_CURSOR) from None
