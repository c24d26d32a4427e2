"""The fires of a recurrence after they have moved to working days.

The recurrence's own fires are the *originals*. Moving does not keep their order: Saturday's 18:00 can land after
Monday's 09:00. So a search looks at every original near enough to land first. It takes them in *shifts*, which are
ranges of originals that all move by the same number of seconds, so a dense rule costs little more than a sparse one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from cachetools import LRUCache

from scheduler.recurrence.any_of import AnySeries
from scheduler.recurrence.clock_changes import first_instant_from, offset_at, offsets_of_wall, rfc_instant
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, FIRST_INSTANT, instant_of, utc_datetime
from scheduler.recurrence.series import Series, first_of, skipped_wall_of
from scheduler.recurrence.working_days import WorkingDays
from schemas.schedule_fields import MAX_MOVE_DAYS
from schemas.vocabulary import OnExcluded

_REMEMBERED = 16
_OWN_BYTES = 12_000
_SHIFT_BYTES = 400


class Shift(NamedTuple):
    """The originals from `first` up to but not including `end` fire `seconds` later."""

    first: int
    end: int
    seconds: int | None  # None if they have had their run already
    excluded_by: str | None = None  # They stay where they are, and this calendar excludes them.


class MoveRule(NamedTuple):
    on_excluded: OnExcluded = "skip"
    offset_days: int = 0
    to_end_of_gap: bool = False  # A time that the new day lacks follows cron's rule, and not that of RFC 5545.
    first: int = FIRST_INSTANT  # The originals outside these bounds are left out.
    last: int = END_INSTANT


class Origin(NamedTuple):
    """An original that lands on a given fire."""

    original: int
    excluded_by: str | None
    kept: bool  # It is carried over from before an edit.


class MovedSeries(Series):
    """`carried` has the originals that an edit left to an earlier plan, in order. They are not moved again."""

    def __init__(self, originals: Series, days: WorkingDays, rule: MoveRule, carried: Sequence[Shift] = ()) -> None:
        super().__init__(originals.zone)
        self.originals, self.days, self.rule, self.carried = originals, days, rule, carried
        # Successive searches look at mostly the same originals, and a longer offset has more of them.
        self._shifts = LRUCache[int, Shift](shifts := _REMEMBERED + 4 * abs(rule.offset_days))
        self.footprint = _OWN_BYTES + originals.footprint + days.footprint + _SHIFT_BYTES * (shifts + len(carried))
        members = originals.members if isinstance(originals, AnySeries) else [originals]
        self._makes_up = any(each.follows_wall_clock and not each.fires_in_both_passes for each in members)
        self._windows = LRUCache[int, tuple[int, int]](_REMEMBERED)
        self._origins = LRUCache[int, list[Origin]](_REMEMBERED)
        if originals.only_instant:
            only = next(self.shifts(FIRST_INSTANT, END_INSTANT), None)
            self.only_instant = utc_datetime(only.first + only.seconds) if only and only.seconds is not None else None

    def describe(self) -> str:
        return self.originals.describe()

    def original_from(self, instant: int) -> int | None:
        """Return the first original at or after the instant."""
        found = first_of([self.originals], max(instant, self.rule.first))
        return found if found is not None and found <= self.rule.last else None

    def last_original(self, first: int, end: int) -> int:
        """Return the last original before `end`, given one that is."""
        following = self.original_from(first + 1)
        if following is None or following >= end:
            return first
        last = self.originals.last_before(utc_datetime(min(end, self.rule.last + 1)), floor=utc_datetime(first))
        return instant_of(last) if last else first

    def wall_of(self, original: int) -> int:
        """Return the wall time that an original stands for. It is one in a gap, if the original makes up for that."""
        skipped = skipped_wall_of([self.originals], original) if self._follows_gap(original) else None
        return original + offset_at(original, self.zone) if skipped is None else skipped

    def shifts(self, first: int, end: int) -> Iterator[Shift]:
        """Yield in order the shifts of the originals in a range. Each starts with an original."""
        while (original := self.original_from(first)) is not None and original < end:
            yield (shift := self.shift_from(original))
            first = shift.end

    def shift_from(self, original: int) -> Shift:
        """Return how this original moves, with the later ones that move alike."""
        index = bisect_right(self.carried, original, key=attrgetter("end"))
        carried = self.carried[index] if index < len(self.carried) else None
        if carried and carried.first <= original:
            return carried._replace(first=original)
        if (shift := self._shifts.get(original)) is None:
            shift = self._shifts[original] = self._move(original)
        return shift._replace(end=min(shift.end, carried.first)) if carried else shift

    def window(self, instant: int) -> tuple[int, int]:
        """Return the range of the originals that a move can take to this instant, or from one side to the other."""
        day = (instant + offset_at(instant, self.zone)) // DAY
        if (window := self._windows.get(day)) is None:
            # The day on each side allows for a clock change at midnight.
            first = self.days.furthest_source(day - 1, self.rule.offset_days, -1)
            last = self.days.furthest_source(day + 1, self.rule.offset_days, 1)
            window = first_instant_from(first * DAY, self.zone), first_instant_from((last + 1) * DAY, self.zone)
            self._windows[day] = window
        return window

    def origins(self, fire: int) -> list[Origin]:
        """Return in order the originals that land on this fire."""
        if (known := self._origins.get(fire)) is None:
            found: dict[int, Origin] = {}
            for kept, shifts in (True, with_checkpoints(self.carried)), (False, self.shifts(*self.window(fire))):
                for first, end, seconds, excluded_by in shifts:
                    if seconds is not None and first <= fire - seconds < end:
                        found.setdefault(fire - seconds, Origin(fire - seconds, excluded_by, kept))
            known = [found[original] for original in sorted(found) if self.original_from(original) == original]
            self._origins[fire] = known
        return known

    def finds_no_day(self, shift: Shift) -> bool:
        """Return whether the shift is excluded for lack of a day to move to, and not by `skip`."""
        if not shift.excluded_by or self.rule.on_excluded != "skip":
            return bool(shift.excluded_by)
        day, time_of_day = divmod(self.wall_of(shift.first), DAY)
        return self.days.is_working(day, self.days.band_around(time_of_day)[0])

    def is_carried(self, original: int) -> bool:
        index = bisect_right(self.carried, original, key=attrgetter("end"))
        return index < len(self.carried) and self.carried[index].first <= original

    def keeps_any_after(self, instant: int) -> bool:
        """Return whether a carried original may fire after the instant."""
        return any(each.seconds is not None and each.end + each.seconds > instant for each in self.carried)

    def _first_from(self, instant: int) -> int | None:
        kept = (self._first_landing(shift, instant) for shift in with_checkpoints(self.carried))
        best = min(kept, default=END_INSTANT)
        end = END_INSTANT if best == END_INSTANT else self.window(best)[1]
        for shift in self.shifts(self.window(instant)[0], END_INSTANT):
            if shift.first >= end or best == instant:
                break
            if (landing := self._first_landing(shift, instant)) < best:
                best, end = landing, self.window(landing)[1]
        return best

    def _first_landing(self, shift: Shift, instant: int) -> int:
        """Return where the shift's first original lands at or after the instant, or `END_INSTANT`."""
        if shift.seconds is None or instant - shift.seconds >= shift.end:
            return END_INSTANT
        original = self.original_from(max(shift.first, instant - shift.seconds))
        return original + shift.seconds if original is not None and original < shift.end else END_INSTANT

    def _move(self, original: int) -> Shift:
        rule, zone, wall = self.rule, self.zone, self.wall_of(original)
        day, time_of_day = divmod(wall, DAY)
        band, band_end = self.days.band_around(time_of_day)
        moved = self.days.move(day, band, rule.on_excluded, rule.offset_days)
        days = 0 if moved is None else moved - day
        end = self._end_of_shift(original, original + band_end - time_of_day, days)
        if moved is None:
            # If it is the offset that finds no day, the calendar to name is the one that excludes the days on its way.
            step = -1 if rule.offset_days < 0 else 1
            names = (self.days.excluded_by(day + step * n, band) for n in range(MAX_MOVE_DAYS + 1))
            return Shift(original, end, 0, next(filter(None, names), None))
        if not days:
            return Shift(original, end, 0)
        resolve = first_instant_from if rule.to_end_of_gap else rfc_instant
        return Shift(original, end, resolve(wall + days * DAY, zone) - original)

    def _end_of_shift(self, original: int, end: int, days: int) -> int:
        """Return the first instant, `end` at the latest, at which a clock change on either day alters the shift."""

        def offsets(instant: int) -> tuple[int, int, int]:
            offset = offset_at(instant, self.zone)
            return offset, *offsets_of_wall(instant + offset + days * DAY, self.zone)

        first = _, before, after = offsets(original)
        if self._follows_gap(original) or (before < after and self.rule.to_end_of_gap):
            return original + 1
        if offsets(end - 1) == first:
            return end
        return original + bisect_left(range(original, end), True, key=lambda instant: offsets(instant) != first)

    def _follows_gap(self, instant: int) -> bool:
        """Return whether a fire at this instant may make up for a wall time that the clock skipped."""
        if not self._makes_up:
            return False
        before, after = offsets_of_wall(instant + offset_at(instant - DAY, self.zone), self.zone)
        return before < after
