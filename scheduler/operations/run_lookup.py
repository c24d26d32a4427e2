"""Finding runs: by filters, or by an id alone."""

from collections.abc import Sequence

from scheduler.ids import RunKey, parse_run_id
from scheduler.operations.runs import check_period
from scheduler.storage import triggers
from scheduler.storage.database import Connection
from scheduler.storage.listings.run_search import Found, search
from scheduler.storage.listings.runs import RunFilter, page_of_keys


async def list_runs(
    conn: Connection, wanted: RunFilter, labels: Sequence[str], before: RunKey | None, limit: int
) -> Found:
    """Return matching runs, newest first."""
    check_period(wanted.since, wanted.until)
    if (labels or wanted.schedule or wanted.target) and not wanted.dead_letters:
        return await search(conn, wanted, labels, before, limit)
    return Found(await page_of_keys(conn, wanted, before, limit))


async def tenant_of(conn: Connection, run_id: str) -> str | None:
    """Return the tenant of the schedule that a run's id names. A schedule is kept for as long as its runs."""
    trigger_id = parse_run_id("", run_id).trigger_id
    trigger = (await triggers.by_ids(conn, [trigger_id])).get(trigger_id)
    return trigger.tenant_id if trigger else None
