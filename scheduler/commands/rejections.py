"""Which rejected commands may be tried again.

A command that is sent again is ignored if it was applied, and tried again if it was rejected. That alone would undo the
order of a schedule's commands: a rejected put would outlast the delete that followed it. So a rejected command is
*superseded* once a later one for its schedule has been applied. One that is tried again keeps its place in the order.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from scheduler.storage import rejection_order
from scheduler.storage.command_ids import digest_of
from scheduler.storage.database import Connection
from scheduler.storage.rejection_order import RejectionCount


class SentCommand(NamedTuple):
    """What identifies a command for a schedule. With another `occurred_at`, an id stands for a new command."""

    tenant_id: str
    name: str
    id: str
    occurred_at: datetime

    @property
    def schedule_digest(self) -> str:
        return digest_of(self.tenant_id, self.name)

    @property
    def digest(self) -> str:
        return digest_of(self.tenant_id, f"{self.name} {self.occurred_at.timestamp()} {self.id}")


class Rejections:
    """The earlier rejections for one batch's schedules. Call `load`, note each result in order, and `store`."""

    def __init__(self) -> None:
        self._counts: dict[str, RejectionCount] = {}
        self._numbers: dict[str, int] = {}
        self._changed: set[str] = set()
        self._new: list[str] = []

    async def load(self, conn: Connection, commands: Collection[SentCommand]) -> None:
        self._counts = await rejection_order.counts(conn, {each.schedule_digest for each in commands})
        if self._counts:
            wanted = {each.digest for each in commands if each.schedule_digest in self._counts}
            self._numbers = await rejection_order.numbers(conn, wanted)

    def is_superseded(self, command: SentCommand) -> bool:
        count = self._count_of(command)
        return count is not None and 0 < self._numbers.get(command.digest, 0) <= count.superseded

    def note_applied(self, command: SentCommand) -> None:
        if (count := self._count_of(command)) is not None:
            earlier = self._numbers.get(command.digest, count.rejected + 1) - 1
            if earlier > count.superseded:
                self._set_count(command, count._replace(superseded=earlier))

    def note_rejected(self, command: SentCommand) -> None:
        if (digest := command.digest) not in self._numbers:
            count = self._count_of(command) or RejectionCount()
            self._numbers[digest] = count.rejected + 1
            self._new.append(digest)
            self._set_count(command, count._replace(rejected=count.rejected + 1))

    async def store(self, conn: Connection, now: datetime) -> None:
        await rejection_order.save_counts(conn, {each: self._counts[each] for each in self._changed}, now)
        await rejection_order.add_numbers(conn, {each: self._numbers[each] for each in self._new}, now)

    def _count_of(self, command: SentCommand) -> RejectionCount | None:
        return self._counts.get(command.schedule_digest) if self._counts else None

    def _set_count(self, command: SentCommand, count: RejectionCount) -> None:
        self._counts[command.schedule_digest] = count
        self._changed.add(command.schedule_digest)
