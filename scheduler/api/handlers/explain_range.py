"""Explaining a day or a range."""

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response, instant_or_null
from scheduler.decisions.scheduling.timeline import LONG_AGO, ONE_MICROSECOND
from scheduler.operations import explain_range as ranges
from scheduler.recurrence import load_zone
from schemas.api.search import ExplainedRangeView, ExplainRangeQuery, RangeEntryView
from schemas.times import format_instant


async def explain_range(context: RequestContext, query: ExplainRangeQuery) -> Response:
    position = paging.numeric_position(
        query, r"(2[0-4]|1[0-9]|[0-9])?[0-9]{1,16}"
    )  # microseconds, before the year 9999
    after = None if position is None else LONG_AGO + position * ONE_MICROSECOND
    async with context.read_connection() as conn:
        found = await ranges.explain_range(
            conn, context.resources, context.tenant_id, context.name, (query.first, query.to), after, query.limit
        )
    items = [
        RangeEntryView(
            at=format_instant(at),
            local=at.astimezone(load_zone(explanation.zone)).isoformat(),
            through=format_instant(through),
            verdict=explanation.verdict,
            summary=explanation.summary,
            run_id=explanation.run and explanation.run.run_id,
            moved_to=instant_or_null(explanation.moved_to),
        )
        for at, through, explanation in found.entries
    ]
    view = {"zone": found.zone, "from": format_instant(found.first), "to": format_instant(found.last), "items": items}
    following = found.stopped_at and paging.cursor_of((found.stopped_at - LONG_AGO) // ONE_MICROSECOND)
    return Response(ExplainedRangeView.model_validate(view | {"summary": found.summary, "next": following}))
