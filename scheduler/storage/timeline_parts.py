"""Reading a schedule's timeline a few versions at a time, because it can have any number of them."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from scheduler.decisions.scheduling.occurrences import Occurrence, next_occurrence, previous_occurrence
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND, Pause, Span, Timeline
from scheduler.decisions.spec import Version
from scheduler.storage import placements, versions
from scheduler.storage.database import Connection
from scheduler.storage.triggers import Trigger

VERSIONS_PER_PART = 64


@dataclass(frozen=True)
class TimelineParts:
    """Each part is a `Timeline` that ends where a later version takes effect. Versions lack labels and descriptions."""

    conn: Connection
    trigger: Trigger
    pauses: Sequence[Pause] = ()
    _last_asked: dict[datetime, Version] = field(default_factory=dict)  # `explain` asks about one instant many times

    async def version_at(self, instant: datetime) -> Version:
        if instant not in self._last_asked:
            number = await self._number_at(instant)
            (version,) = await versions.load_numbered(self.conn, self.trigger.trigger_id, number, number)
            self._last_asked.clear()
            self._last_asked[instant] = version
        return self._last_asked[instant]

    async def span_at(self, instant: datetime) -> Span:
        """Return the version and the placement that govern the instant, as a span of all time."""
        version = await self.version_at(instant)
        found = (await placements.load(self.conn, [version], instant, 1)).get(version.version_id)
        return Span(version, LONG_AGO, NEVER, found[0] if found else None)

    async def between(self, after: datetime, through: datetime) -> AsyncIterator[tuple[Timeline, datetime]]:
        """Yield in order the parts that govern this range, each with the time after which it does."""
        first = await self._number_at(after + ONE_MICROSECOND)
        while True:
            part, replaced_at = await self._part(first, first + VERSIONS_PER_PART - 1, after)
            yield part, after
            if replaced_at is None or replaced_at >= through:
                return
            first, after = first + VERSIONS_PER_PART, max(after, replaced_at)

    async def next_after(self, moment: datetime, runs_counted: int) -> Occurrence | None:
        async for part, _ in self.between(moment, NEVER):
            if found := next_occurrence(part.spans, moment, runs_counted):
                return found
        return None

    async def last_before(self, moment: datetime) -> Occurrence | None:
        for last in range(await self._number_at(moment), 0, -VERSIONS_PER_PART):
            part, _ = await self._part(last - VERSIONS_PER_PART + 1, last, LONG_AGO)
            if found := previous_occurrence(part.spans, moment):
                return found
        return None

    async def _number_at(self, instant: datetime) -> int:
        return await versions.number_at(self.conn, self.trigger.trigger_id, instant)

    async def _part(self, first: int, last: int, since: datetime) -> tuple[Timeline, datetime | None]:
        """Return the part with these version numbers, from `since` on, and when a later one takes effect."""
        replaced_at = await versions.first_effect_after(self.conn, self.trigger.trigger_id, last)
        found = await versions.load_numbered(self.conn, self.trigger.trigger_id, first, last)
        ends_at = min(replaced_at or NEVER, self.trigger.deleted_at or NEVER)
        return Timeline(found, self.pauses, ends_at, await placements.load(self.conn, found, since)), replaced_at
