"""The interface that every kind of recurrence has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import offset_at, offsets_of_wall
from scheduler.recurrence.effort import checkpoint
from scheduler.recurrence.epoch_seconds import END_INSTANT, FIRST_INSTANT, instant_of, naive_datetime, utc_datetime
from scheduler.recurrence.wording import long_date, time_of
from schemas.errors import InvalidInput

MAX_FOOTPRINT = 8_000_000  # No single rule reaches it.


class Series(ABC):
    """The instants of one recurrence in one zone. Its answers never change, so threads may share it."""

    follows_wall_clock: bool = True
    """Whether the zone's clock, and so a tzdata update, can move the instants."""
    fires_in_both_passes: bool = False
    """Whether a wall time that is lived twice fires twice."""
    only_instant: datetime | None = None
    """The one fire of an `at`."""
    footprint: int = 1_000
    """About how many bytes the series can come to take."""

    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        # The last search: where it started, and the fire that it found or END_INSTANT. Nothing fires in between.
        self._searched = (END_INSTANT, END_INSTANT)

    def next_after(self, after: datetime) -> datetime | None:
        """Return the first fire strictly after an aware time, in UTC, or None if there is no more."""
        fire = self._bounded_first_from(instant_of(after) + 1)
        return None if fire is None else utc_datetime(fire)

    def last_before(self, before: datetime, *, floor: datetime) -> datetime | None:
        """Return the latest fire strictly between `floor` and `before`, found by halving the span."""
        low = instant_of(floor) + 1
        high = instant_of(before) + (1 if before.microsecond else 0)
        latest = None
        probe = low
        while low < high:
            fire = self._bounded_first_from(probe)
            if fire is None or fire >= high:
                high = probe
            else:
                latest, low = fire, fire + 1
            probe = (low + high) // 2
        return None if latest is None else utc_datetime(latest)

    def fires_at(self, instant: datetime) -> bool:
        return self._bounded_first_from(instant_of(instant)) == instant_of(instant)

    def makes_up_for_gap(self, instant: datetime) -> bool:
        """Tell whether this fire replaces a wall time that a clock change skipped."""
        return self._skipped_wall(instant_of(instant)) is not None

    def clock_note(self, instant: datetime) -> str | None:
        """Return a clause that says how a clock change affects this fire, if one does."""
        if not self.follows_wall_clock:
            return None
        fire = instant_of(instant)
        if not FIRST_INSTANT <= fire < END_INSTANT:
            return None
        offset = offset_at(fire, self.zone)
        local = naive_datetime(fire + offset)
        if (wall := self._skipped_wall(fire)) is not None:
            skipped = naive_datetime(wall)
            moved_to = time_of(local) + ("" if local.date() == skipped.date() else f" on {long_date(local)}")
            return (
                f"{time_of(skipped)} does not exist on {long_date(skipped)} in {self.zone.key}, "
                f"so it is made up at {moved_to}"
            )
        before, after = offsets_of_wall(fire + offset, self.zone)
        if before == after:
            return None
        which = "first" if offset == before else "second"
        return f"{time_of(local)} happens twice on {long_date(local)} in {self.zone.key}, and this is the {which} pass"

    @abstractmethod
    def describe(self) -> str:
        """Return the rule in plain English."""

    @abstractmethod
    def _first_from(self, instant: int) -> int | None:
        """Return the first fire at or after the instant."""

    def _skipped_wall(self, fire: int) -> int | None:
        """Return the wall time in a gap that this fire replaces."""
        return None

    def _bounded_first_from(self, instant: int) -> int | None:
        if instant >= END_INSTANT:
            return None
        checkpoint()
        start, fire = self._searched
        if not start <= instant <= fire:
            found = self._first_from(max(instant, FIRST_INSTANT))
            fire = END_INSTANT if found is None else found
            self._searched = (instant, fire)
        return fire if fire < END_INSTANT else None


def first_of(sources: Iterable[Series], instant: int) -> int | None:
    """Return the first fire of any of them at or after the instant."""
    fires = [fire for source in sources if (fire := source._bounded_first_from(instant)) is not None]
    return min(fires, default=None)


def skipped_wall_of(sources: Iterable[Series], fire: int) -> int | None:
    """Return the wall time in a gap that this fire replaces in any of them."""
    return next((wall for source in sources if (wall := source._skipped_wall(fire)) is not None), None)


def check_footprint(footprint: int, field: str) -> None:
    """Refuse rules that together would take too much of the cache that all tenants share."""
    if footprint > MAX_FOOTPRINT:
        limit = f"{MAX_FOOTPRINT // 10**6} MB"
        raise InvalidInput(field, f"these rules need over {limit} to evaluate together; give them separate schedules")
