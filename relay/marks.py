"""Low-water marks: where a scan of the outbox may start without missing a row.

Beside a long-open transaction Postgres keeps every deleted row, and a scan from the head of a shard steps over them
all. But "start after the last id relayed" is wrong, because ids commit out of order. If 7 is relayed while 5 is
uncommitted, such a cursor never sees 5; and a later sweep from the head finds 5 only after the tenant's next event
has overtaken it.

So a mark moves only over *settled* ids: those whose transactions have all ended. Whoever draws an id holds a lock
on the id sequence until its transaction is over and its rows are visible. We read the sequence's last value, and
then who holds that lock. Once all of those are gone, no row at or below that value can newly appear. A scan that
starts later than that, and finds a shard's oldest row, proves the shard empty for good below both that row and
the settled id. That is the shard's mark.

A long transaction that does not write the outbox holds nothing back. One that does stops the marks until it ends,
which costs time and never order. Marks live in one relay's memory and go with its connection, since a crash or a
restore of the database can bring rows back and turn the sequence back.
"""

from collections.abc import Mapping

from schemas.placement import OUTBOX_SHARDS


class Horizon:
    """The highest id up to which all are settled."""

    def __init__(self) -> None:
        self.settled = 0
        self._candidate = 0
        self._awaited: frozenset[str] = frozenset()

    def observe(self, last_id: int, writers: frozenset[str]) -> None:
        """`writers` are the transactions that had drawn ids and were still open, read after `last_id`."""
        if self._awaited & writers:
            return
        self.settled = min(self._candidate, last_id) if writers else last_id
        self._candidate, self._awaited = last_id, writers


class Marks:
    """For each shard, an id at or below which it has no row and never will."""

    def __init__(self) -> None:
        self.by_shard = [0] * OUTBOX_SHARDS

    def advance(self, settled: int, oldest: Mapping[int, int]) -> None:
        """`oldest` has each shard's first id above its mark, from a scan begun after `settled` was known."""
        for shard in range(OUTBOX_SHARDS):
            self.by_shard[shard] = min(settled, oldest[shard] - 1) if shard in oldest else settled

    def forget(self, shard: int) -> None:
        self.by_shard[shard] = 0
