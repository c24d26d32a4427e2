"""The fires of a cron expression: first the walls that match, then the rule for clock changes."""

from bisect import bisect_left
from calendar import monthrange
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import (
    change_at,
    first_instant_from,
    first_unseen_wall,
    offset_at,
    offsets_of_wall,
)
from scheduler.recurrence.cron_fields import FIELD, CronFields, MonthEnd
from scheduler.recurrence.descriptions import describe_cron
from scheduler.recurrence.effort import checkpoint
from scheduler.recurrence.epoch_seconds import DAY, LAST_YEAR, date_of, day_of, lowest_bit, new_year
from scheduler.recurrence.series import Series
from schemas.errors import InvalidInput

# From 2100 every zone follows a yearly rule, so its gaps recur with the calendar, every 400 years.
_RULES_SETTLED = new_year(2100) * DAY
_CALENDAR_CYCLE = 146_097 * DAY


class CronSeries(Series):
    footprint = 3_000

    def __init__(self, fields: CronFields, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self.fields = fields
        self.fires_in_both_passes = not self.fields.fixed_time
        self._masks: dict[int, int] = {}
        # Each month starts on each weekday in some year, and so does a leap February.
        lengths = (monthrange(year, month)[1] for month in self.fields.months for year in (2000, 2001))
        if not any(self._days_in_month(start, length) for length in lengths for start in range(7)):
            raise InvalidInput(FIELD, "never fires: no date matches its day and month fields")
        if fields.years is not None:
            self.footprint += 40 * len(fields.years)
            if self._first_day(new_year(1)) is None:
                raise InvalidInput(
                    FIELD, "never fires: no date from 1970 to 2199 matches its day, month and year fields"
                )

    def describe(self) -> str:
        return f"{describe_cron(self.fields)} ({self.zone.key})"

    def _first_from(self, instant: int) -> int | None:
        if not self.fields.fixed_time:
            return self._first_on_real_clock(instant)
        wall = self._first_wall(first_unseen_wall(instant, self.zone))
        return None if wall is None else first_instant_from(wall, self.zone)

    def _first_on_real_clock(self, instant: int) -> int | None:
        give_up = max(instant, _RULES_SETTLED) + _CALENDAR_CYCLE
        while instant < give_up:
            offset = offset_at(instant, self.zone)
            wall = self._first_wall(instant + offset)
            before, after = offsets_of_wall(instant + offset, self.zone)
            if offset != after:
                # In the first pass of a repeat: unless a match comes before the change, earlier walls come again.
                change = change_at(instant + offset, before, after, self.zone)
                if wall is not None and wall - offset < change:
                    return wall - offset
                instant = change
                continue
            if wall is None:
                return None
            before, after = offsets_of_wall(wall, self.zone)
            if before >= after:
                return wall - before if wall - before >= instant else wall - after
            instant = change_at(wall, before, after, self.zone)
            checkpoint()
        return None

    def _skipped_wall(self, fire: int) -> int | None:
        before, after = offset_at(fire - 1, self.zone), offset_at(fire, self.zone)
        if before >= after or not self.fields.fixed_time:
            return None
        wall = self._first_wall(fire + before)
        return wall if wall is not None and wall < fire + after else None

    def _first_wall(self, start: int) -> int | None:
        day, second = divmod(start, DAY)
        time = _first_time(self.fields, second)
        match = self._first_day(day if time is not None else day + 1)
        if match is None:
            return None
        if match == day and time is not None:
            return day * DAY + time
        return match * DAY + self.fields.hours[0] * 3600 + self.fields.minutes[0] * 60 + self.fields.seconds[0]

    def _first_day(self, start: int) -> int | None:
        today = date_of(start)
        months, years = self.fields.months, self.fields.years
        for year in range(today.year, LAST_YEAR + 1) if years is None else years[bisect_left(years, today.year) :]:
            for month in months[bisect_left(months, today.month) :] if year == today.year else months:
                first = today.day if (year, month) == (today.year, today.month) else 1
                if days := self._days_in_month(*monthrange(year, month)) >> first:
                    return day_of(today.replace(year, month, first + lowest_bit(days)))
        return None

    def _days_in_month(self, first_weekday: int, length: int) -> int:
        """Return a mask whose bit n is set if day n matches, in any month of this shape."""
        shape = length * 7 + first_weekday
        if shape not in self._masks:
            by_date = _days_by_date(self.fields, first_weekday, length)
            by_weekday = _days_by_weekday(self.fields, first_weekday, length)
            days = by_date | by_weekday if self.fields.either_day else by_date & by_weekday
            self._masks[shape] = sum(1 << day for day in days)
        return self._masks[shape]


def _first_time(fields: CronFields, start: int) -> int | None:
    hour, minute, second = start // 3600, start // 60 % 60, start % 60
    hours, minutes, seconds = fields.hours, fields.minutes, fields.seconds
    if hour in hours:
        if minute in minutes and second <= seconds[-1]:
            return hour * 3600 + minute * 60 + seconds[bisect_left(seconds, second)]
        if minute < minutes[-1]:
            return hour * 3600 + minutes[bisect_left(minutes, minute + 1)] * 60 + seconds[0]
    if hour < hours[-1]:
        return hours[bisect_left(hours, hour + 1)] * 3600 + minutes[0] * 60 + seconds[0]
    return None


def _days_by_date(fields: CronFields, first_weekday: int, length: int) -> set[int]:
    days = {day if day > 0 else length + 1 + day for day in fields.month_days.days if abs(day) <= length}
    month_end = fields.month_days.month_end
    for target in fields.month_days.nearest_weekday_to:
        day = target if target > 0 else length + 1 + target
        weekday = (first_weekday + day - 1) % 7
        if day > length and (month_end, day, weekday) != (MonthEnd.ADDS_FRIDAY, length + 1, 5):
            continue
        if (month_end, target, weekday) == (MonthEnd.DROPS_SUNDAY, length, 6):
            continue
        if weekday == 5:
            day += 2 if day == 1 else -1
        elif weekday == 6:
            day += -2 if day == length else 1
        days.add(day)
    return days


def _days_by_weekday(fields: CronFields, first_weekday: int, length: int) -> set[int]:
    def days_on(weekday: int) -> range:
        return range(1 + (weekday - first_weekday) % 7, length + 1, 7)

    days = {day for weekday in fields.week_days.weekdays for day in days_on(weekday)}
    for position, weekday in fields.week_days.numbered:
        days.update(days_on(weekday)[-1:] if position == -1 else days_on(weekday)[position - 1 : position])
    return days
