"""Adding the changes of usage to the days' totals. The owner of partition 0 does it for all."""

from scheduler.storage import uncounted_days, usage
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

_BATCH = 20_000


class UsageTotals(Loop):
    name = "usage"
    idle_ratio = 1
    pass_within_s = None  # One tenant's day from before the upgrade is counted in one statement, however large.

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context

    async def run_once(self) -> float:
        if 0 not in self._context.partitions:
            return 10
        async with self._context.resources.database.connection() as conn:
            more = await usage.fold(conn, _BATCH) == _BATCH
            if days := await uncounted_days.between(conn):
                more |= await uncounted_days.count_some(conn, days[-1])
        return 0 if more else 10
