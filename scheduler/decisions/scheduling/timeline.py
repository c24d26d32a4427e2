"""When each version of a schedule is in force: its spans, cut by edits, bounds, pauses and a deletion.

A version governs the instants after it took effect, up to and including the moment at which a later one did. A pause
and a deletion cut the same way: an instant at the very moment of a change belongs to the time before it. A pause that
is caught up cuts nothing, and a one-off stays in the timeline through any pause, so that it gets a run.
A pause with an `until` is over at that time, whether or not its end has been recorded, so an instant right then runs.

A version that has placements has a span for each. Its instants are the times to which its runs have moved.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.owed import PauseEffect, pause_effect
from scheduler.decisions.scheduling.placement import NO_PLACEMENTS, Placement, Placements
from scheduler.decisions.spec import Version

NEVER = datetime(9999, 12, 31, tzinfo=UTC)
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
ONE_MICROSECOND = timedelta(microseconds=1)


class Pause(NamedTuple):
    paused_at: datetime
    resumed_at: datetime | None
    actor: str
    reason: str | None
    catch_up_after: datetime | None = None  # its instants after this are owed, and count as missed
    records_one_offs: bool = True  # a one-off that it drops has a cancelled run
    until: datetime | None = None  # when it ends by itself

    @property
    def lasts_through(self) -> datetime:
        return min(self.resumed_at or NEVER, self.until - ONE_MICROSECOND if self.until else NEVER)

    @property
    def drops_through(self) -> datetime:
        return min(self.catch_up_after or NEVER, self.lasts_through)

    def covers(self, instant: datetime) -> bool:
        return self.paused_at < instant <= self.lasts_through

    def drops(self, instant: datetime) -> bool:
        return self.paused_at < instant <= self.drops_through


class Span(NamedTuple):
    """A version's instants after `after`, up to and including `through`."""

    version: Version
    after: datetime
    through: datetime
    placement: Placement | None = None

    def next_after(self, moment: datetime) -> datetime | None:
        instant = (self.placement.series if self.placement else self.version.spec).next_after(max(moment, self.after))
        return instant if instant is not None and instant <= self.through else None

    def last_before(self, moment: datetime, floor: datetime = LONG_AGO) -> datetime | None:
        return (self.placement or self.version.spec).series.last_before(
            min(moment, self.through + ONE_MICROSECOND), floor=max(floor, self.after)
        )


def span_of(version: Version, after: datetime, through: datetime = NEVER, placement: Placement | None = None) -> Span:
    """Return the version's span in this range and within its bounds. Without a placement, nothing in it is moved."""
    if placement:
        return Span(version, after, through, placement)  # It applies the bounds to the instants before they move.
    spec = version.spec
    if spec.starts_at:
        after = max(after, spec.starts_at - ONE_MICROSECOND)
    if spec.ends_at:
        through = min(through, spec.ends_at)
    return Span(version, after, through)


class Timeline:
    """A schedule's versions and pauses, each oldest first, and the spans that follow from them."""

    __slots__ = ("deleted_at", "pauses", "placements", "spans", "versions")

    def __init__(
        self,
        versions: Sequence[Version],
        pauses: Sequence[Pause] = (),
        deleted_at: datetime | None = None,
        placements: Placements = NO_PLACEMENTS,
    ) -> None:
        self.placements = placements
        self.versions = versions
        self.pauses = pauses
        self.deleted_at = deleted_at
        spans = self._validity_spans(versions[0].effective_at)
        self.spans = list(_outside(spans, pauses)) if pauses else spans

    @property
    def current(self) -> Version:
        return self.versions[-1]

    @property
    def current_placement(self) -> Placement | None:
        placements = self.placements.get(self.current.version_id)
        return placements[-1] if placements else None

    def paused_at(self, moment: datetime) -> bool:
        """Return whether the last pause has not been resumed, and has not reached its `until` by that time."""
        return bool(self.pauses) and (last := self.pauses[-1]).resumed_at is None and moment < (last.until or NEVER)

    def stopped_by_owner(self, now: datetime) -> bool:
        if self.deleted_at:
            return True
        return (
            self.paused_at(now) and pause_effect(self.pauses[-1].actor, self.pauses[-1].reason) is PauseEffect.CANCELS
        )

    @property
    def suspended(self) -> bool:
        return (
            self.paused_at(LONG_AGO)
            and pause_effect(self.pauses[-1].actor, self.pauses[-1].reason) is PauseEffect.DEFERS
        )

    def was_suspended_at(self, instant: datetime) -> bool:
        return any(
            pause.covers(instant) and pause_effect(pause.actor, pause.reason) is PauseEffect.DEFERS
            for pause in self.pauses
        )

    @property
    def has_deadline(self) -> bool:
        return any(version.spec.deadline_s for version in self.versions)

    @property
    def last_change(self) -> datetime:
        moments = [version.effective_at for version in self.versions]
        moments += [pause.resumed_at or pause.paused_at for pause in self.pauses]
        return max([*moments, self.deleted_at or LONG_AGO])

    def _validity_spans(self, first_after: datetime) -> list[Span]:
        spans: list[Span] = []
        through = self.deleted_at or NEVER
        for version in reversed(self.versions):
            after = first_after if version is self.versions[0] else version.effective_at
            if version.placed:
                spans += _placed_spans(self.placements.get(version.version_id, ()), after, through)
            elif (span := span_of(version, after, through)).after < span.through:
                spans.append(span)
            through = min(through, after)
        spans.reverse()
        return spans

    def backfill_spans(self) -> list[Span]:
        """Return the spans for a backfill: it ignores pauses, and the first version also governs the time before it."""
        return self._validity_spans(LONG_AGO)

    def version_at(self, instant: datetime) -> Version:
        return next((v for v in reversed(self.versions) if v.effective_at < instant), self.versions[0])


def _placed_spans(placements: Sequence[Placement], after: datetime, through: datetime) -> Iterator[Span]:
    """Yield, latest first, the spans of one version's placements in a range."""
    for placement in reversed(placements):
        begins_after = max(after, placement.effective_at or after)
        if begins_after < through:
            yield Span(placement.version, begins_after, through, placement)
            through = begins_after


def _outside(spans: Sequence[Span], pauses: Sequence[Pause]) -> Iterator[Span]:
    """Yield the parts of the spans that no pause drops."""
    waiting = deque(sorted((p for p in pauses if p.paused_at < p.drops_through), key=lambda pause: pause.paused_at))
    for version, after, through, placement in spans:
        while waiting and waiting[0].paused_at < through:
            pause = waiting[0]
            if not (pause.records_one_offs and version.spec.is_one_off):
                if after < pause.paused_at:
                    yield Span(version, after, pause.paused_at, placement)
                after = max(after, pause.drops_through)
            if pause.drops_through >= through:
                break  # it may reach into the next span too
            waiting.popleft()
        if after < through:
            yield Span(version, after, through, placement)
