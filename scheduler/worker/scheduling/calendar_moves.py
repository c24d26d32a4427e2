"""Moving the runs of schedules whose calendars were edited: a batch for each tenant in turn."""

from contextlib import suppress

from scheduler.operations.calendar_moves import move_batch
from scheduler.storage import calendar_revisions
from scheduler.storage.keep_alive import pacer_for
from scheduler.worker.context import LeaseLost, WorkerContext
from schemas.loop import Loop
from schemas.placement import partition_of

_BATCH_S = 0.1


class CalendarMoves(Loop):
    name = "calendar_moves"
    idle_ratio = 1
    pass_within_s = 3600

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._round: list[str] = []  # the tenants that have yet to get a batch in this round

    async def run_once(self) -> float:
        context = self._context
        if not self._round:
            async with context.resources.database.connection() as conn:
                self._round = await calendar_revisions.tenants_to_move(conn, context.partitions)
        if not self._round:
            return 5
        tenant_id, moved = self._round.pop(), None
        with suppress(LeaseLost):
            async with context.long_transaction(partition_of(tenant_id)) as tx:
                moved = await move_batch(tx, tenant_id, pacer_for(tx.conn, tenant_id), _BATCH_S)
                if moved is None:
                    await calendar_revisions.mark_vacated(tx.conn, tenant_id)
        return 0.1 if moved == 0 else 0
