"""Which slices of the outbox the next batch comes from, and how large it is."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from relay.clients import MIB
from relay.low_water_marks import Slice

# Half of the shards, so that a second relay finds work.
SLICES_PER_BATCH = 16
BATCH_ROWS = 4096
BATCH_BYTES = 4 * MIB
RETRY_REFUSED_S = 5.0
# A refusal uses up a producer, and the next one takes half a second to start.
BETWEEN_REFUSALS_S = 1.0
_MAX_HALVINGS = 12
_GROWTH = 4


class Share(NamedTuple):
    """What one slice may add to a batch. Its first row goes in whatever its size."""

    rows: int
    size: int


class BatchRotation:
    """Serves the slices round-robin. One whose record Kafka refuses is skipped for a while, so that the others go on.

    Kafka refuses a whole request, so each slice of a refused batch is a suspect. A suspect is sent alone, starting with
    one row and growing to its usual share. That way all rows ahead of the refused one leave.
    """

    def __init__(self) -> None:
        self._batches = 0
        self._served_in: dict[Slice, int] = {}
        self._halvings = 0
        self._suspects: dict[Slice, int] = {}  # the rows to try next
        self._skipped_until: dict[Slice, float] = {}
        self._no_retry_before = 0.0
        self.refusals: dict[Slice, str] = {}  # the cause, for each slice whose first row is refused

    def choose(self, waiting: Collection[Slice], now: float) -> tuple[list[Slice], int]:
        """Return the slices to try, the longest unserved first, and how many of them to take."""
        for drained in self._served_in.keys() - waiting:
            self._clear(drained)
            if drained.tenant_id:
                del self._served_in[drained]
        ready = [each for each in waiting if self._skipped_until.get(each, 0) <= now]
        if now < self._no_retry_before:
            ready = [each for each in ready if each not in self.refusals]
        ready.sort(key=lambda each: self._served_in.get(each, 0))
        if ready and ready[0] in self._suspects:
            return ready, 1
        return [each for each in ready if each not in self._suspects], SLICES_PER_BATCH

    def share(self, slices: Sequence[Slice]) -> Share:
        parts = len(slices) << self._halvings
        rows = max(1, BATCH_ROWS // parts)
        return Share(min(rows, self._suspects.get(slices[0], rows)), max(1, BATCH_BYTES // parts))

    def delivered(self, slices: Sequence[Slice]) -> None:
        self._served(slices)
        for each in self._suspects.keys() & slices:
            self.refusals.pop(each, None)
            self._suspects[each] *= _GROWTH
            if self._suspects[each] >= BATCH_ROWS // SLICES_PER_BATCH:
                self._clear(each)
        self._halvings = max(0, self._halvings - 1)

    def timed_out(self, slices: Sequence[Slice]) -> None:
        """Shrink the next batches, so that a slow cluster still makes progress and a failing one gets few repeats."""
        self._served(slices)
        self._halvings = min(_MAX_HALVINGS, self._halvings + 2)

    def batch_refused(self, slices: Sequence[Slice], likeliest: Slice, now: float) -> None:
        """Note that Kafka refused a batch of several rows, most likely for a row of that slice."""
        self._suspect([*slices, likeliest], now)
        self._skipped_until[likeliest] = now + BETWEEN_REFUSALS_S

    def row_refused(self, owner: Slice, cause: str, now: float) -> None:
        """Note that Kafka refused the first row of that slice, which was sent alone."""
        self._suspect([owner], now)
        self._skipped_until[owner] = now + RETRY_REFUSED_S
        self.refusals[owner] = cause

    def _suspect(self, slices: Sequence[Slice], now: float) -> None:
        self._served(slices)
        self._suspects |= dict.fromkeys(slices, 1)
        self._no_retry_before = now + BETWEEN_REFUSALS_S

    def _served(self, slices: Sequence[Slice]) -> None:
        self._batches += 1
        self._served_in.update(dict.fromkeys(slices, self._batches))

    def _clear(self, suspect: Slice) -> None:
        self._suspects.pop(suspect, None)
        self._skipped_until.pop(suspect, None)
        self.refusals.pop(suspect, None)
