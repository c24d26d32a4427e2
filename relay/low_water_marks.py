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

A long transaction that does not write the outbox delays nothing. One that does stops the marks until it ends,
which costs time and never order. Marks live in one relay's memory and go with its connection, since a crash or a
restore of the database can bring rows back and turn the sequence back.

A tenant whose rows would delay the others in its shard is *separated*: it gets a mark of its own, and the shard's
mark moves on over its rows. Each of the two is a slice, and all that is said above of a shard is true of a slice.
"""

from collections.abc import Mapping
from typing import NamedTuple

from schemas.placement import OUTBOX_SHARDS


class SettledIds:
    """Tracks the highest outbox id at or below which every transaction has ended."""

    def __init__(self) -> None:
        self.settled = 0
        self._candidate = 0
        self._awaited: frozenset[str] = frozenset()

    def observe(self, last_id: int, writers: frozenset[str]) -> None:
        """Advance `settled`. `writers` are the open transactions that had drawn ids, read after `last_id`."""
        if self._awaited & writers:
            return
        self.settled = min(self._candidate, last_id) if writers else last_id
        self._candidate, self._awaited = last_id, writers


class Slice(NamedTuple):
    """One separated tenant's rows of a shard, or, without a tenant, all its other rows."""

    shard: int
    tenant_id: str | None = None


class LowWaterMarks:
    """For each slice, an id at or below which it has no row and never will."""

    def __init__(self) -> None:
        self.by_slice = {Slice(shard): 0 for shard in range(OUTBOX_SHARDS)}

    def separated_tenants(self) -> list[str]:
        return [each.tenant_id for each in self.by_slice if each.tenant_id]

    def separate(self, shard: int, tenant_id: str, most: int) -> Slice:
        """Give the tenant a slice of its own, unless `most` tenants have one. Return the slice that has its rows."""
        own = Slice(shard, tenant_id)
        if own not in self.by_slice and len(self.by_slice) - OUTBOX_SHARDS < most:
            self.by_slice[own] = self.by_slice[Slice(shard)]
        return own if own in self.by_slice else Slice(shard)

    def advance(self, settled: int, oldest: Mapping[Slice, int]) -> None:
        """Move the marks up, given each slice's first id above its mark from a scan begun after `settled` was known.

        A tenant with no row rejoins its shard, whose mark is at most `settled` and so is valid for that tenant too.
        """
        self.by_slice = {
            each: min(settled, oldest[each] - 1) if each in oldest else settled
            for each in self.by_slice
            if each in oldest or each.tenant_id is None
        }

    def forget(self, shard: int) -> None:
        self.by_slice |= {each: 0 for each in self.by_slice if each.shard == shard}
