"""Which shards the next batch comes from, and how large it is."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from relay.clients import MIB

# Half of the shards, so that a second relay finds work.
SHARDS_PER_BATCH = 16
BATCH_ROWS = 4096
BATCH_BYTES = 4 * MIB
REST_S = 5.0
_MOST_HALVINGS = 12


class Share(NamedTuple):
    """What one shard may add to a batch. Its first row goes in whatever its size."""

    rows: int
    size: int


class Rota:
    """Shards take turns. One whose record Kafka refuses is found out and rested, so that the others go on."""

    def __init__(self) -> None:
        self._turn = 0
        self._served_in: dict[int, int] = {}
        self._halvings = 0
        self._suspects: set[int] = set()
        self._resting_until: dict[int, float] = {}
        self.refusals: dict[int, str] = {}

    def choose(self, waiting: Collection[int], now: float) -> tuple[list[int], int]:
        """The shards to try, the longest unserved first, and how many of them to take."""
        self._clear([shard for shard in self._suspects if shard not in waiting])
        ready = [shard for shard in waiting if self._resting_until.get(shard, 0) <= now]
        ready.sort(key=lambda shard: self._served_in.get(shard, 0))
        if ready and ready[0] in self._suspects:
            return ready, 1
        return [shard for shard in ready if shard not in self._suspects], SHARDS_PER_BATCH

    def share(self, shards: Sequence[int]) -> Share:
        if shards[0] in self.refusals:
            # One row at a time, so that all rows ahead of the refused one leave.
            return Share(1, 1)
        parts = len(shards) << self._halvings
        return Share(max(1, BATCH_ROWS // parts), max(1, BATCH_BYTES // parts))

    def delivered(self, shards: Sequence[int]) -> None:
        self._served(shards)
        self._clear(shards)
        self._halvings = max(0, self._halvings - 1)

    def timed_out(self, shards: Sequence[int]) -> None:
        """Batches shrink, so that a slow cluster still makes progress and a sick one gets few repeats."""
        self._served(shards)
        self._halvings = min(_MOST_HALVINGS, self._halvings + 2)

    def refused(self, shards: Sequence[int], cause: str, now: float) -> None:
        self._served(shards)
        self._suspects.update(shards)
        if len(shards) == 1:
            if shards[0] in self.refusals:
                self._resting_until[shards[0]] = now + REST_S
            self.refusals[shards[0]] = cause

    def _served(self, shards: Sequence[int]) -> None:
        self._turn += 1
        self._served_in.update(dict.fromkeys(shards, self._turn))

    def _clear(self, shards: Sequence[int]) -> None:
        for shard in shards:
            self._suspects.discard(shard)
            self._resting_until.pop(shard, None)
            self.refusals.pop(shard, None)
