"""The counts of runs by day, for one tenant and for all."""

import csv
import io
from datetime import date
from typing import Any

from scheduler.api import paging
from scheduler.api.context import RequestContext, Response
from scheduler.operations import usage
from scheduler.storage.usage import COUNTS, DayUsage
from schemas.api.usage import AllUsagePageQuery, AllUsageQuery, DayUsageView, TenantDayUsageView, UsageQuery, UsageView
from schemas.errors import InvalidInput
from schemas.vocabulary import USAGE_COLUMNS

MAX_ROWS = 200_000
_ROWS_PER_READ = 2000


async def get_usage(context: RequestContext, query: UsageQuery) -> Response:
    async with context.read_connection() as conn:
        rows = await usage.read(conn, context.tenant_id, query.first, query.to, MAX_ROWS)
    return Response(UsageView(items=[DayUsageView(**_counts(row)) for row in rows if not row.is_empty]))


async def list_all_usage(context: RequestContext, query: AllUsagePageQuery) -> Response:
    async with context.resources.database.connection() as conn:
        rows = await usage.read(conn, query.tenant, query.first, query.to, query.limit + 1, _position(query))
    page = paging.page_of(rows, query.limit, lambda row: f"{row.day} {row.tenant_id}")
    return page.response(
        [TenantDayUsageView(tenant=row.tenant_id, **_counts(row)) for row in page.rows if not row.is_empty]
    )


async def export_all_usage(context: RequestContext, query: AllUsageQuery) -> Response:
    """Answer with the whole period or refuse, so that no bill is made from a part of it.

    A tenant's id starts with a letter or a digit, so no cell is a formula in a spreadsheet.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(USAGE_COLUMNS)
    after, count = None, 0
    async with context.resources.database.connection() as conn:
        while rows := await usage.read(conn, query.tenant, query.first, query.to, _ROWS_PER_READ, after):
            if (count := count + len(rows)) > MAX_ROWS:
                raise InvalidInput(
                    "to", f"the period has over {MAX_ROWS:,} rows; shorten it, or page through /v1/usage"
                )
            writer.writerows(row for row in rows if not row.is_empty)
            after = (rows[-1].day, rows[-1].tenant_id)
    return Response(csv=text.getvalue(), headers={"Content-Disposition": 'attachment; filename="usage.csv"'})


def _counts(row: DayUsage) -> dict[str, Any]:
    return {name: getattr(row, name) for name in ("day", *COUNTS)}


def _position(query: AllUsagePageQuery) -> tuple[date, str] | None:
    if (key := paging.position(query, f"[0-9-]{{10}} {paging.NAME}")) is None:
        return None
    try:
        return date.fromisoformat(key[:10]), key[11:]
    except ValueError:
        raise InvalidInput("cursor", paging.FOREIGN_CURSOR) from None
