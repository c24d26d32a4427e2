"""What `verify` makes of leases, positions and runs that a wrong clock left in the future."""

from datetime import datetime

from scheduler.decisions.installation.clock_steps import SMALLEST_STEP
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.verifier import Discrepancy
from scheduler.storage import future, leases
from scheduler.storage.database import Connection

NO_TENANT = "(service)"
_REMEDY = "which is in the future; a running worker repairs that"


async def allow_for_clock(
    conn: Connection, due_row: DueRow, faults: list[Discrepancy], now: datetime
) -> list[Discrepancy]:
    """Return a schedule's faults. A position from the future is its only one, and a run sent early is none."""
    if (stands_at := due_row.change_time(now)) > now + SMALLEST_STEP:
        return [Discrepancy("stray", stands_at, stands_at, f"the schedule's position is at this time, {_REMEDY}")]
    if not faults:
        return faults
    early = await future.instants_decided_after(conn, due_row.tenant_id, due_row.trigger_id, now)
    return [fault for fault in faults if fault.kind != "stray" or fault.first not in early]


async def lease_faults(conn: Connection) -> list[tuple[int, Discrepancy]]:
    """Return the faults of the leases, by partition."""
    fault = Discrepancy("stray", None, None, f"its lease was granted at a time {_REMEDY}")
    return [(number, fault) for number in await leases.from_the_future(conn)]
