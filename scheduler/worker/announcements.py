"""Sending the best-effort events that the API recorded, so that one producer sends a run's start and its success."""

from scheduler.storage import outbox
from scheduler.worker.duty import Duty
from scheduler.worker.shift import Shift

_BATCH = 1000


class Announcements(Duty):
    name = "announcements"
    thrift = 1

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift

    async def run_once(self) -> float:
        async with self._shift.working() as work:
            taken = await outbox.take_announcements(work.conn, self._shift.partitions, _BATCH)
            work.events.best_effort += taken
        return 0 if len(taken) == _BATCH else 10
