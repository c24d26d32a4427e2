"""Which part of a partition's due rows the tick reads next.

The index runs by instant, and within an instant by tenant. A cursor goes round it, and after each full read it steps
over the last tenant's remaining rows, so a tenant with 100,000 due gets one read like any other. Rows that have
just come due have a cursor of their own, which keeps them ahead of a backlog. No read starts before `head`, the first
live row: that avoids the dead rows that every burst leaves behind, which a long transaction keeps from being vacuumed.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND
from scheduler.ids import FIRST_ID, last_id_of_tenant

FRESH = timedelta(seconds=5)


class IndexKey(NamedTuple):
    """A position in one partition's part of the due index."""

    instant: datetime
    trigger_id: str = FIRST_ID


START = IndexKey(LONG_AGO)
END = IndexKey(NEVER)


@dataclass(slots=True)
class Cursor:
    key: IndexKey | None = None  # None: at the start of its range
    idle_until: float = 0  # after a read that led to nothing, as when an edit has locked the rows

    def move(self, last: IndexKey | None, *, progressed: bool, found: bool, idle_until: float) -> None:
        """Move on after a read. `last` is its last row, or None if it did not reach its limit."""
        if not progressed and (found or self.key is None):
            self.idle_until = idle_until
        # Rows that could not move must not hide their tenant's other rows.
        self.key = IndexKey(last.instant, last_id_of_tenant(last.trigger_id)) if last and progressed else last


class ScanRange(NamedTuple):
    cursor: Cursor
    start: IndexKey
    through: datetime


@dataclass(slots=True)
class DueScanner:
    head: IndexKey = END
    fresh: Cursor = field(default_factory=Cursor)
    backlog: Cursor = field(default_factory=Cursor)

    def ranges(self, now: datetime) -> list[ScanRange]:
        """Return the ranges of the index that may have due rows."""
        if self.head.instant > now:
            self.fresh.key = self.backlog.key = None
            return []
        border = IndexKey(now - FRESH)
        ranges = [ScanRange(self.fresh, max(self.head, border, self.fresh.key or START), now)]
        if self.head < border:
            ranges.append(
                ScanRange(self.backlog, max(self.head, self.backlog.key or START), border.instant - ONE_MICROSECOND)
            )
        return ranges
