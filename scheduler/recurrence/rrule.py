"""The fires of RFC 5545 text: those of each RRULE and RDATE, without the EXDATEs."""

from bisect import bisect_left
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import (
    change_at,
    first_instant_from,
    first_unseen_wall,
    offset_at,
    offsets_of_wall,
    rfc_instant,
)
from scheduler.recurrence.descriptions import describe_rule, describe_rule_set
from scheduler.recurrence.effort import checkpoint, with_checkpoints
from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, FIRST_INSTANT, day_of, seconds_of
from scheduler.recurrence.rrule_lines import RuleSet, read_rule_set
from scheduler.recurrence.rrule_text import FIELD, Rule, Stamp
from scheduler.recurrence.rrule_walls import RuleWalls
from scheduler.recurrence.series import Series, check_footprint, first_of, skipped_wall_of
from scheduler.recurrence.wording import counted, listed
from schemas.errors import InvalidInput

_LONG_RUN = 16  # EXDATEs in a row


class RruleSeries(Series):
    def __init__(self, text: str, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self.rule_set = rule_set = read_rule_set(text, zone)
        self.footprint = 30 * len(text) + 100 * len(rule_set.dates)
        self.parts: list[OneRule] = []
        for rule in rule_set.rules:
            self.footprint += (part := OneRule(rule, zone)).footprint
            check_footprint(self.footprint, FIELD)
            if part._bounded_first_from(seconds_of(rule.start) - 2 * DAY) is not None:
                self.parts.append(part)
        self._sources: list[Series] = [*self.parts, _Dates(rule_set, zone)] if rule_set.dates else [*self.parts]
        exclusions = rule_set.exclusions
        self._excluded = {_last_instant(stamp, zone) for stamp in with_checkpoints(exclusions) if not stamp.is_date}
        self._excluded_days = {day_of(stamp.moment) for stamp in exclusions if stamp.is_date}
        self._excluded_run = (END_INSTANT, END_INSTANT)  # the last long one: from its start to the fire after it
        if self._bounded_first_from(FIRST_INSTANT) is None:
            names = [name for rule in rule_set.rules for name in rule.given]
            names += ["RDATE"] * bool(rule_set.dates) + ["EXDATE"] * bool(exclusions)
            left_by = listed(dict.fromkeys(names))
            raise InvalidInput(FIELD, f"never fires: from DTSTART to the year 9998, no time is left by {left_by}")

    def describe(self) -> str:
        return f"{describe_rule_set(self.rule_set)} ({self.zone.key})"

    def _first_from(self, instant: int) -> int | None:
        start, passed = instant, 0
        run_start, run_end = self._excluded_run
        while (fire := run_end if run_start <= instant <= run_end else first_of(self._sources, instant)) is not None:
            if fire >= END_INSTANT:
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

    def _skipped_wall(self, fire: int) -> int | None:
        return skipped_wall_of(self._sources, fire)


class _Dates(Series):
    """The RDATEs. A bare date takes DTSTART's time of day."""

    def __init__(self, rule_set: RuleSet, zone: ZoneInfo) -> None:
        super().__init__(zone)
        time_of_day = seconds_of(rule_set.start.moment) % DAY
        self._made_up: dict[int, int] = {}
        fires = set()
        for stamp in with_checkpoints(rule_set.dates):
            seconds = seconds_of(stamp.moment) + (time_of_day if stamp.is_date else 0)
            fires.add(fire := seconds if stamp.moment.tzinfo else rfc_instant(seconds, zone))
            if not stamp.moment.tzinfo and fire + offset_at(fire, zone) != seconds:
                self._made_up[fire] = seconds
        self._fires = sorted(fires)

    def describe(self) -> str:
        return counted(len(self._fires), "date")

    def _first_from(self, instant: int) -> int | None:
        index = bisect_left(self._fires, instant)
        return self._fires[index] if index < len(self._fires) else None

    def _skipped_wall(self, fire: int) -> int | None:
        return self._made_up.get(fire)


class OneRule(Series):
    """One RRULE: its wall times as instants, up to UNTIL."""

    def __init__(self, rule: Rule, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self.rule = rule
        self._walls = RuleWalls(rule)
        self._until = _last_instant(rule.until, zone) if rule.until else END_INSTANT
        self.footprint = 8_000 + self._walls.footprint

    def describe(self) -> str:
        return describe_rule(self.rule)

    def _first_from(self, instant: int) -> int | None:
        fire = None if instant > self._until else self._first_candidate(instant)
        return fire if fire is not None and fire <= self._until else None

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


def _last_instant(stamp: Stamp, zone: ZoneInfo) -> int:
    """Return the instant of a date-time, or the last instant of a bare date."""
    seconds = seconds_of(stamp.moment)
    if stamp.is_date:
        return first_instant_from(seconds + DAY, zone) - 1
    return seconds if stamp.moment.tzinfo else rfc_instant(seconds, zone)
