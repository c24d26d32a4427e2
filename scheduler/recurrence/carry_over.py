"""What an edit carries over, so that it neither repeats nor loses an original's run.

After an edit, a `MovedSeries` places every original afresh, and only what lands after the edit fires. That alone
would be wrong for the originals that the edit moves across the present, so the new series is told of two kinds:

- One that has had its run does not fire again, wherever it would now land.
- One that still awaits its run, and would now land in the past, keeps the time that it had.

The result depends only on the series just before the edit and, after a backfill of the time before the schedule's
creation, on its first series and the runs that the backfill made. No number of edits calls for any other.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import offset_at
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY
from scheduler.recurrence.moves import MovedSeries, Shift

_MAX_LISTED = 3000


class Decided(NamedTuple):
    """The fires of a series in these seconds have had their runs."""

    series: MovedSeries
    seconds: range


def carry_over(
    old: MovedSeries, new: MovedSeries, since: int, edited: int, backfilled: Sequence[Decided] = ()
) -> list[Shift]:
    """Return in order what `new` must carry.

    `old` gave the fires after `since`, up to and including `edited`. The `backfilled` have the same recurrence.
    """
    decided = [Decided(old, range(since + 1, edited + 1)), *backfilled]
    windows = [old.window(edited), new.window(edited), *((each.first, each.end) for each in old.carried)]
    first, end = min(window[0] for window in windows), max(window[1] for window in windows)
    # An original that ran ahead of its time is remembered until that time, because a later edit may put it there.
    early = [each._replace(first=max(each.first, edited + 1)) for each in old.carried if each.seconds is None]
    carried = [each for each in early if each.first < each.end]
    carried = sorted([*carried, *_joined(_crossing(old, new, first, end, decided, edited))])
    return carried if old.originals is new.originals else list(_one_by_one(carried, old))


def with_backfilled(
    carried: Sequence[Shift], old: MovedSeries, new: MovedSeries, edited: int, first: MovedSeries, fires: Sequence[int]
) -> list[Shift]:
    """Return what `carry_over` did, with the originals that a backfill has run and that `new` could run again.

    `fires` are those runs, latest first. `first` placed them, so it may have originals that `old` lacks.
    """
    known, earliest, ran = MovedSeries(new.originals, new.days, new.rule, carried), new.window(edited)[0], set()
    for fire in takewhile(lambda fire: first.window(fire)[1] > earliest, with_checkpoints(fires)):
        for original, excluded_by, _ in first.origins(fire):
            if excluded_by or known.is_carried(original) or new.original_from(original) != original:
                continue
            # A run that it shared with another original is not its own, if an edit had given it a later time.
            if not _lands_after(old, original, edited) and (original > edited or _lands_after(new, original, edited)):
                ran.add(Shift(original, original + 1, None))
    return sorted([*carried, *ran])


def _lands_after(series: MovedSeries, original: int, instant: int) -> bool:
    seconds = series.shift_from(original).seconds if series.original_from(original) == original else None
    return seconds is not None and original + seconds > instant


def offsets_of(shift: Shift, zone: ZoneInfo) -> tuple[int, int]:
    """Return the zone's offsets at a shift's first original, and at its fire."""
    return offset_at(shift.first, zone), offset_at(shift.first + (shift.seconds or 0), zone)


def at_same_wall_times(shift: Shift, offsets: Sequence[int], zone: ZoneInfo) -> Shift:
    """Return a shift that had these offsets when it was stored, where the installed zone rules put its wall times."""
    original_s, fire_s = (then - now for then, now in zip(offsets, offsets_of(shift, zone), strict=True))
    seconds = None if shift.seconds is None else shift.seconds + fire_s - original_s
    return Shift(shift.first + original_s, shift.end + original_s, seconds)


def _crossing(
    old: MovedSeries, new: MovedSeries, first: int, end: int, decided: Sequence[Decided], edited: int
) -> Iterator[Shift]:
    """Yield what to carry of the originals in a range, and an empty shift in place of the others."""
    while (original := old.original_from(first)) is not None and original < end:
        before, after = old.shift_from(original), new.shift_from(original)
        old_s, new_s = before.seconds or 0, after.seconds or 0
        # No comparison below may change its result within one shift.
        past = [(series.shift_from(original), fires) for series, fires in decided]
        edges = (edge - (shift.seconds or 0) for shift, fires in past for edge in (fires.start, fires.stop))
        limits = (edited + 1, edited + 1 - new_s, *edges, *(shift.end for shift, _ in past))
        first = min(before.end, after.end, *(limit for limit in limits if limit > original))
        lands_in_the_past = original + new_s <= edited
        if before.seconds is not None and original + old_s > edited:
            seconds, carries = old_s, lands_in_the_past
        elif original > edited:
            ran = any(shift.seconds is not None and original + shift.seconds in fires for shift, fires in past)
            seconds, carries = None, before.seconds is not None and ran
        else:
            seconds, carries = None, not lands_in_the_past
        yield Shift(original, old.last_original(original, first) + 1 if carries else original, seconds)


def _joined(shifts: Iterable[Shift]) -> list[Shift]:
    """Return the shifts that are not empty, with neighbours that agree joined, up to a day's length."""
    joined: list[Shift] = []
    previous = None
    for shift in shifts:
        if shift.first == shift.end:
            previous = None
        elif previous and previous.seconds == shift.seconds and shift.end - previous.first <= DAY:
            previous = joined[-1] = previous._replace(end=shift.end)
        else:
            joined.append(previous := shift)
    return joined


def _one_by_one(carried: Iterable[Shift], old: MovedSeries) -> Iterator[Shift]:
    """Yield a shift for each original, so that none covers an instant that only a new recurrence has.

    Beyond the first few thousand the shifts stay whole, and count for the new recurrence's instants among them too.
    """
    left = _MAX_LISTED
    for shift in carried:
        first = shift.first
        if shift.end > first + 1:
            while left and (original := old.original_from(first)) is not None and original < shift.end:
                left, first = left - 1, original + 1
                yield shift._replace(first=original, end=first)
        if first < shift.end and (not left or shift.end == shift.first + 1):
            yield shift._replace(first=first)
