"""Offsets in the topic, and the decisions about them."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

# An offset for each partition.
Offsets = Mapping[int, int]


class Topic(NamedTuple):
    name: str
    id: str
    partitions: int


class Record(NamedTuple):
    offset: int
    timestamp_ms: int | None
    value: bytes | None


@dataclass(frozen=True)
class RecordBatch:
    """A partition's records from `start` up to `end`. Offsets with no record are markers, aborted or compacted."""

    partition: int
    start: int
    end: int
    records: Sequence[Record]


class PartitionOffsets(NamedTuple):
    """What Kafka knows of one partition for one group."""

    first: int
    end: int
    committed: int | None


class Resumption(NamedTuple):
    offset: int
    expired: int


def plan_resumption(extent: PartitionOffsets, stored: int | None) -> Resumption:
    """Read on from the earlier of the database's position and the group's, or from the start if one is unknown."""
    # What the group has committed says nothing about what this database has seen.
    expired = max(0, extent.first - (stored or 0))
    offset = min(stored or 0, extent.committed or 0)
    return Resumption(offset if extent.first <= offset <= extent.end else extent.first, expired)


def lag(applied: Offsets, ends: Offsets) -> int:
    return sum(max(0, end - applied.get(partition, 0)) for partition, end in ends.items())


class RecentEnds:
    """Where the topic ended at recent times, so that a group that is always a little behind still advances."""

    def __init__(self) -> None:
        self._sightings: deque[tuple[datetime, Offsets]] = deque(maxlen=150)

    def note(self, at: datetime, ends: Offsets) -> None:
        """Record the `ends` that were read after `at`, and forget the times that the clock has since taken back."""
        while self._sightings and self._sightings[-1][0] > at:
            self._sightings.pop()
        self._sightings.append((at, ends))

    def current_at(self, applied: Offsets) -> datetime | None:
        return next((at for at, ends in reversed(self._sightings) if lag(applied, ends) == 0), None)


class Stalls:
    """Measures how long a partition has had records waiting without its position moving."""

    def __init__(self) -> None:
        self._since: dict[tuple[int, int], float] = {}

    def longest(self, applied: Offsets, readable: Offsets, now: float) -> float:
        places = [(partition, applied.get(partition, 0)) for partition in readable]
        behind = [(partition, offset) for partition, offset in places if offset < readable[partition]]
        self._since = {place: self._since.get(place, now) for place in behind}
        return now - min(self._since.values(), default=now)
