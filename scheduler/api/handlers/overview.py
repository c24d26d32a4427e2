"""The service as a whole, for its operator."""

import logging
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response, time_or_null
from scheduler.operations.inspection import step_view
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import clock_state, overview, service_switches
from scheduler.storage.database import Connection
from scheduler.storage.listings import rejected_events
from schemas.api.queries import PageQuery
from schemas.placement import PARTITIONS
from schemas.times import format_instant, format_time

log = logging.getLogger(__name__)

MINUTES = 60


async def get_overview(context: RequestContext) -> Response:
    async with context.resources.database.connection() as conn:
        clock, _ = await clock_state.read(conn)
        now = await context.resources.clock.now(conn) + timedelta(seconds=clock.step_s or 0)
        owners = await overview.lease_owners(conn, now)
        return Response(
            {
                "version": version("duecourse"),
                "database_time": format_time(now),
                "schema_revision": await overview.schema_revision(conn),
                "tzdata_version": TZDATA_VERSION,
                "workers": [_worker(row) for row in await overview.live_workers(conn, now)],
                "lease_owners": owners,
                "unowned_partitions": PARTITIONS - sum(len(owner["partitions"]) for owner in owners),
                "oldest_due_age_s": await overview.oldest_due_age_s(conn, now),
                "outbox": await overview.outbox_figures(conn),
                "projections": [_projection(row) for row in await overview.projections(conn)],
                "dispatch_held": await service_switches.held_by_operator(conn),
                "clock_step": step_view(clock),
                "series": await _series(conn, now),
            }
        )


def _worker(row: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": row["owner_id"],
        "tzdata_version": row["tzdata_version"],
        "started_at": format_time(row["started_at"]),
        "expires_at": format_time(row["expires_at"]),
    }


def _projection(row: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: row[name] for name in ("consumer_group", "lag", "expired_records")},
        "current_at": time_or_null(row["current_at"]),
        "checked_at": format_time(row["checked_at"]),
    }


async def _series(conn: Connection, now: datetime) -> list[dict[str, Any]]:
    first = now.replace(second=0, microsecond=0) - timedelta(minutes=MINUTES - 1)
    rows, share = await overview.runs_by_minute(conn, first, now)
    by_minute = {row["minute"]: row for row in rows}
    series = []
    for minute in (first + timedelta(minutes=step) for step in range(MINUTES)):
        row = by_minute.get(minute, {"runs": 0, "lateness": None})
        median, slowest = row["lateness"] or (None, None)
        series.append(
            {
                "minute": format_instant(minute),
                "runs": round(row["runs"] / share),
                "sampled": share < 1,
                "lateness_p50_s": median,
                "lateness_p99_s": slowest,
            }
        )
    return series


async def hold_dispatch(context: RequestContext) -> Response:
    return await _set_held(context, True)


async def release_dispatch(context: RequestContext) -> Response:
    return await _set_held(context, False)


async def _set_held(context: RequestContext, held: bool) -> Response:
    async with context.resources.database.transaction() as conn:
        await service_switches.set_dispatch_held(conn, held)
    log.warning("the operator held all dispatch" if held else "the operator released dispatch")
    return Response({"held": held})


async def list_rejected_events(context: RequestContext, query: PageQuery) -> Response:
    async with context.resources.database.connection() as conn:
        rows = await rejected_events.page(conn, paging.numeric_position(query), query.limit + 1)
    views = [
        {
            **row,
            "value": None if row["value"] is None else row["value"].decode(errors="backslashreplace"),
            "rejected_at": format_time(row["rejected_at"]),
        }
        for row in rows
    ]
    page = paging.page_of(views, query.limit, lambda view: view["id"], lambda view: len(view["value"] or ""))
    return page.answer(page.rows)
