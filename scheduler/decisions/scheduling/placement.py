"""A placement: all that decides where a version's runs land, from one edit of it or of its calendars to the next.

A version that moves runs has one placement for each set of calendar revisions that it has followed. A version that
does not has one only if an edit carried runs over into it. A placement is written under the schedule's lock, and
begins no earlier than what the tick has decided. So the tick, `explain` and `verify` agree on it, however an edit of
a calendar and the tick interleave.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from scheduler.decisions.spec import ScheduleSpec, Version
from scheduler.recurrence import Calendar
from scheduler.recurrence.carry_over import Decided, at_same_wall_times, carry_over, with_backfilled
from scheduler.recurrence.effort import current_tenant, with_checkpoints
from scheduler.recurrence.epoch_seconds import END_INSTANT, FIRST_INSTANT, instant_of
from scheduler.recurrence.fair_cache import FairCache
from scheduler.recurrence.moves import MovedSeries, MoveRule, Shift
from scheduler.recurrence.working_days import WorkingDays
from schemas.errors import DuecourseError, InvalidInput

CACHE_BYTES = 12_000_000

_series = FairCache[MovedSeries](CACHE_BYTES, attrgetter("footprint"))
_days = FairCache[WorkingDays](CACHE_BYTES, attrgetter("footprint"))
_originals_of = attrgetter("recurrence", "zone", "starts_at", "ends_at")

_Shared = TypeVar("_Shared", MovedSeries, WorkingDays)


class Backfilled(NamedTuple):
    """What backfills have run of the time before a schedule's creation."""

    first: "Placement | None"  # The schedule's first, which placed those runs. None once it has left history.
    fires: Sequence[int]  # the latest of the runs, latest first
    earlier: Sequence[range]  # the seconds that backfills cover, as far as `fires` does not tell


@dataclass(slots=True)
class Placement:
    version: Version
    effective_at: datetime | None = None  # It governs the instants after this. None if it begins with its version.
    revision_ids: Sequence[int] = ()  # of the version's calendars, in their order, if it moves runs
    carried: tuple[Shift, ...] = ()
    stored_offsets: Sequence[Sequence[int]] = ()  # for each of `carried`, under the zone rules that stored it
    outdated: bool = False  # It is the schedule's last, and one of its calendars has been edited since.
    backfilled: Backfilled | None = None  # read only for an edit
    calendars: dict[str, Calendar] = field(default_factory=dict)  # those revisions, once they have been read
    _series: MovedSeries | None = None

    @property
    def series(self) -> MovedSeries:
        if self._series is None:
            spec = self.version.spec
            if missing := [name for name in spec.calendars if spec.moves and name not in self.calendars]:
                raise InvalidInput("calendars", f"a revision of the calendar {missing[0]} is missing")
            if self.stored_offsets and spec.series.follows_wall_clock:
                stored = with_checkpoints(zip(self.carried, self.stored_offsets, strict=True))
                self.carried = tuple(at_same_wall_times(shift, each, spec.series.zone) for shift, each in stored)
                self.stored_offsets = ()
            self._series = moved_series(spec, self.calendars if spec.moves else {}, self.carried)
        return self._series

    @property
    def since(self) -> datetime:
        return self.effective_at or self.version.effective_at

    def carry_over_from(self, previous: "Placement", edited_at: datetime) -> None:
        """Take over from the placement before an edit, so that no run is repeated or lost."""
        self.backfilled = previous.backfilled
        try:
            old, new, edited = previous.series, self.series, instant_of(edited_at)
            carried = carry_over(old, new, instant_of(previous.since), edited, previous._earlier_backfills())
            if self.backfilled and self.backfilled.first:
                with suppress(DuecourseError):  # The first is damaged.
                    first = self.backfilled.first.series
                    carried = with_backfilled(carried, old, new, edited, first, self.backfilled.fires)
            self.carried = tuple(carried)
        except DuecourseError:  # One of the two is damaged, so all that is known is what was carried before.
            self.carried = previous.carried
        self._series = None

    def _earlier_backfills(self) -> list[Decided]:
        """Return the ranges whose runs are not listed. After a change of the rule, this placement stands in."""
        if self.backfilled is None:
            return []
        series, first = self.series, self.backfilled.first
        if first and _originals_of(first.version.spec) == _originals_of(self.version.spec):
            with suppress(DuecourseError):  # So it does for a damaged one.
                series = first.series
        return [Decided(series, seconds) for seconds in self.backfilled.earlier]


Placements = Mapping[str, Sequence[Placement]]
"""By version id, oldest first."""

NO_PLACEMENTS: Placements = MappingProxyType({})


def by_version(placements: Iterable[Placement]) -> dict[str, list[Placement]]:
    grouped: dict[str, list[Placement]] = {}
    for placement in placements:
        grouped.setdefault(placement.version.version_id, []).append(placement)
    return grouped


def moved_series(spec: ScheduleSpec, calendars: Mapping[str, Calendar], carried: tuple[Shift, ...] = ()) -> MovedSeries:
    """Return the spec's fires on the working days of its calendars. Schedules that are alike share the series."""
    originals = spec.series
    rule = MoveRule(
        spec.on_excluded,
        spec.offset_days,
        to_end_of_gap=all(member.kind == "cron" for member in spec.recurrence.members),
        first=instant_of(spec.starts_at - timedelta(microseconds=1)) + 1 if spec.starts_at else FIRST_INSTANT,
        last=instant_of(spec.ends_at) if spec.ends_at else END_INSTANT,
    )
    named = {name: calendars[name] for name in spec.calendars if name in calendars}
    days = _shared(_days, (*named.items(), originals.zone), lambda: WorkingDays(named, originals.zone))
    return _shared(_series, (originals, rule, days, carried), lambda: MovedSeries(originals, days, rule, carried))


def _shared(cache: FairCache[_Shared], key: Hashable, build: Callable[[], _Shared]) -> _Shared:
    if (found := cache.get(current_tenant(), key)) is None:
        found = build()
        if found.footprint <= CACHE_BYTES // 2:
            cache.put(current_tenant(), key, found)
    return found
