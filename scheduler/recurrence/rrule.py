"""The fires of an RFC 5545 rule: its wall times as instants, up to UNTIL and without the EXDATEs."""

from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import (
    change_at,
    first_instant_from,
    first_unseen_wall,
    offset_at,
    offsets_of_wall,
    rfc_instant,
)
from scheduler.recurrence.descriptions import describe_rule
from scheduler.recurrence.effort import checkpoint, with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, day_of, seconds_of
from scheduler.recurrence.rrule_text import FIELD, Stamp, read_rrule
from scheduler.recurrence.rrule_walls import RuleWalls
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import listed
from schemas.errors import InvalidInput

_LONG_RUN = 16  # EXDATEs in a row


class RruleSeries(Series):
    def __init__(self, text: str, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self._rule = rule = read_rrule(text, zone)
        self._walls = RuleWalls(rule)
        self._until = min(self._last_instant(rule.until), END_INSTANT) if rule.until else END_INSTANT
        self._excluded = {self._last_instant(stamp) for stamp in with_checkpoints(rule.exclusions) if not stamp.is_date}
        self._excluded_days = {day_of(stamp.moment) for stamp in rule.exclusions if stamp.is_date}
        self._excluded_run = (END_INSTANT, END_INSTANT)  # the last long one: from its start to the fire after it
        self.footprint = 8_000 + 30 * len(text) + self._walls.footprint
        if self._bounded_first_from(seconds_of(rule.start) - 2 * DAY) is None:
            parts = listed([*rule.given, *(["EXDATE"] if rule.exclusions else [])])
            raise InvalidInput(FIELD, f"never fires: from DTSTART to the year 9998, no time is left by {parts}")

    def describe(self) -> str:
        return f"{describe_rule(self._rule)} ({self.zone.key})"

    def _first_from(self, instant: int) -> int | None:
        if instant > self._until:
            return None
        start, passed = instant, 0
        run_start, run_end = self._excluded_run
        while (fire := run_end if run_start <= instant <= run_end else self._first_candidate(instant)) is not None:
            if fire > self._until or fire >= END_INSTANT:
                fire = None
                break
            if self._excluded_days and (day := (fire + offset_at(fire, self.zone)) // DAY) in self._excluded_days:
                instant = max(fire + 1, first_instant_from((day + 1) * DAY, self.zone))
            elif fire in self._excluded:
                instant = fire + 1
            else:
                break
            passed += 1
            checkpoint()
        if passed > _LONG_RUN:
            self._excluded_run = (start, END_INSTANT if fire is None else fire)
        return fire

    def _first_candidate(self, instant: int) -> int | None:
        """Return the earliest candidate. Wall times in a gap land among those after it, so both are compared."""
        moved = self._first_moved(instant)
        wall = self._walls.first_from(first_unseen_wall(instant, self.zone))
        candidates = [] if moved is None else [rfc_instant(moved, self.zone)]
        while wall is not None:
            before, after = offsets_of_wall(wall, self.zone)
            candidates.append(wall - before)
            if before >= after:
                break
            gap_end = change_at(wall, before, after, self.zone) + after
            wall = self._walls.first_from(gap_end)
            if wall is not None and wall > gap_end + DAY:
                break
            checkpoint()
        return min(candidates, default=None)

    def _first_moved(self, instant: int) -> int | None:
        """Return the first wall time of a past gap that lands at or after this instant."""
        earlier = offset_at(instant - DAY, self.zone)
        if earlier >= offset_at(instant, self.zone):
            return None
        wall = self._walls.first_from(instant + earlier)
        if wall is None or wall > instant + earlier + DAY:
            return None
        before, after = offsets_of_wall(wall, self.zone)
        return wall if before < after else None

    def _skipped_wall(self, fire: int) -> int | None:
        wall = self._first_moved(fire)
        return wall if wall is not None and rfc_instant(wall, self.zone) == fire else None

    def _last_instant(self, stamp: Stamp) -> int:
        """Return the instant of a date-time, or the last instant of a bare date."""
        seconds = seconds_of(stamp.moment)
        if stamp.is_date:
            return first_instant_from(seconds + DAY, self.zone) - 1
        return seconds if stamp.moment.tzinfo else rfc_instant(seconds, self.zone)
