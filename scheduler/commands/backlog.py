"""One partition's records that are fetched and not yet applied, and the position that follows from them. No I/O.

Each tenant has a queue, so one that must wait does not stop the others. The position names such tenants with their own
offsets. A queue that grows too long stops taking records, and they are fetched again once it has drained.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from scheduler.storage.command_positions import Position
from scheduler.storage.timer_holds import GRACE

MAX_QUEUED = 2000  # records of one tenant
_BEHIND_FROM = 200
_OTHERS_WAIT = timedelta(minutes=1)  # how long a reader that is catching up holds the timers of other partitions
MAX_BYTES = 4 * 2**20  # Beyond this, a tenant's queue takes a record only while it is empty.


@dataclass(slots=True)
class Record:
    partition: int
    offset: int
    key: str  # the tenant's id, or empty if the record names none
    value: bytes | None
    read_through: datetime  # Its tenant's records from before this time have lower offsets.
    fetched_at: datetime


class _Unread(NamedTuple):
    """Where a tenant's records start that have to be fetched again."""

    offset: int
    read_through: datetime


class _Sighting(NamedTuple):
    """Every record that was published before `at` has an offset below `end`."""

    at: datetime
    end: int
    read_through: datetime  # how far the partition had been fetched by then


class Backlog:
    def __init__(self, stored: Position, first_offset: int, end_offset: int) -> None:
        """Continue from the stored position, or from the partition's start if that lies outside of it."""
        if stored.next_offset > end_offset:
            stored = replace(stored, next_offset=0, waiting={})
        self.stored = stored
        self.expired = max(0, first_offset - self.applied_offset) if stored.next_offset else 0
        self.queues: dict[str, deque[Record]] = {}
        self.cursor = self._fetched = max(stored.next_offset, first_offset)
        self._unread = {
            key: _Unread(max(each["offset"], first_offset), datetime.fromisoformat(each["read_through"]))
            for key, each in stored.waiting.items()
        }
        self._refilling: set[str] = set()
        self._bytes = 0
        self._sightings: deque[_Sighting] = deque(maxlen=4000)  # those that fetching has not reached
        self._reached = _Sighting(stored.read_through, 0, stored.read_through)
        self._latest: _Sighting | None = None
        self._resumed_at: datetime | None = None  # when the reader came back to the partition
        self._backlog_end = 0  # where the partition ended when the reader last had a backlog

    @property
    def applied_offset(self) -> int:
        return self.stored.applied_offset

    @property
    def unfetched(self) -> int:
        return max(0, self._latest.end - self._fetched) if self._latest else 0

    def note_end(self, at: datetime, end: int) -> None:
        """Note where the partition ended when Kafka was asked, which was after `at`."""
        if self._latest is None or abs(at - self._latest.at) > GRACE:
            self._resumed_at = at
        if len(self._sightings) == self._sightings.maxlen:
            self._sightings.pop()
        self._latest = _Sighting(at, end, self._reached.at)
        self._sightings.append(self._latest)
        self.move_cursor(self.cursor)

    def add(self, offset: int, key: str, value: bytes | None, now: datetime) -> None:
        """Take the record that was fetched next, unless it is applied, queued, or left for later."""
        if offset < self.cursor:
            return
        unread = self._unread.get(key)
        if (key in self._refilling and offset >= unread.offset) if unread else offset >= self._fetched:
            read_through = unread.read_through if unread else self._reached.at
            queue = self.queues.setdefault(key, deque())
            if queue and (len(queue) >= MAX_QUEUED or self._bytes >= MAX_BYTES):
                self._unread[key] = _Unread(offset, read_through)
                self._refilling.discard(key)
            else:
                queue.append(Record(self.stored.partition, offset, key, value, read_through, now))
                self._bytes += len(value or b"")
                if unread:
                    self._unread[key] = _Unread(offset + 1, read_through)
        self.move_cursor(offset + 1)

    def move_cursor(self, offset: int) -> None:
        """Note that nothing below this offset is left to fetch. Markers and aborted records leave gaps."""
        self.cursor = max(self.cursor, offset)
        if self.cursor >= self._fetched:
            self._fetched = self.cursor
            while self._refilling:
                del self._unread[self._refilling.pop()]
            while self._sightings and self._sightings[0].end <= self._fetched:
                self._reached = self._sightings.popleft()

    def jump(self) -> bool:
        """Move the cursor back for tenants whose queues have drained, or forward again. Return whether it moved."""
        if self._refilling:
            return False
        before = self.cursor
        if self.cursor < self._fetched:
            self.cursor = self._fetched
        elif drained := {key for key in self._unread if key not in self.queues}:
            self._refilling = drained
            self.cursor = min(self._unread[key].offset for key in drained)
            self.move_cursor(self.cursor)
        return self.cursor != before

    def position(self, done: Mapping[str, int], *, busy: bool) -> Position:
        """Return the position once the first records of these tenants, as many as `done` says, are applied.

        `busy` means that the reader has a backlog, in this partition or in others.
        """
        waiting = {key: _waiting(unread, behind=True) for key, unread in self._unread.items()}
        queued = 0
        for key, queue in self.queues.items():
            if left := len(queue) - done.get(key, 0):
                waiting[key] = _waiting(queue[-left], behind=left >= _BEHIND_FROM or key in self._unread)
                queued += left
        refetch = self._fetched - min((each.offset for each in self._unread.values()), default=self._fetched)
        lag = self.unfetched + queued + refetch
        return self._with_times(replace(self.stored, next_offset=self._fetched, waiting=waiting, lag=lag), busy)

    def _with_times(self, position: Position, busy: bool) -> Position:
        """Return the position with the times by which timers are held."""
        attended = self._latest is not None and self._resumed_at is not None and self._reached.at >= self._resumed_at
        if busy:
            self._backlog_end = self._fetched + self.unfetched
        behind = not attended or self._fetched < self._backlog_end
        # In a backlog, a timer also waits for what was published while the records before its instant were being read.
        read_through = max(self._reached.read_through, position.read_through) if behind else self._reached.at
        position = replace(position, read_through=read_through, behind=behind)
        if self._latest and self._resumed_at:
            if attended or self._latest.at - self._resumed_at > _OTHERS_WAIT:
                position = replace(position, attended_at=self._latest.at)
            if position.applied_offset > self.applied_offset:
                position = replace(position, advanced_at=self._latest.at)
        return position

    def commit(self, position: Position, done: Mapping[str, int]) -> None:
        """Drop the applied records, now that their position is stored."""
        self.stored = position
        for key, count in done.items():
            queue = self.queues[key]
            self._bytes -= sum(len(queue.popleft().value or b"") for _ in range(count))
            if not queue:
                del self.queues[key]


def _waiting(first: _Unread | Record, *, behind: bool) -> dict[str, Any]:
    return {"offset": first.offset, "read_through": first.read_through, "behind": behind}
