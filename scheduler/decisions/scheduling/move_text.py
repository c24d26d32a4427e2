"""The sentences that say how and why runs move."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from scheduler.decisions.scheduling.explain_text import clock, day
from scheduler.decisions.spec import ScheduleSpec
from scheduler.recurrence import Calendar
from scheduler.recurrence.epoch_seconds import DAY, naive_datetime, utc_datetime
from scheduler.recurrence.moves import MovedSeries, Origin
from scheduler.recurrence.wording import counted, listed
from schemas.schedule_fields import MAX_MOVE_DAYS
from schemas.times import format_instant

_ORIGINS_NAMED = 5
_ROLLS = {
    "next": "moved to the next working day",
    "previous": "moved to the previous working day",
    "modified_next": "moved to the next working day, or back at the month's end",
    "modified_previous": "moved to the previous working day, or forward at the month's start",
}


def describe(spec: ScheduleSpec) -> str:
    """Return the recurrence in plain English, with how its runs move."""
    parts = [spec.series.describe()]
    if spec.on_excluded != "skip":
        parts.append(f"if excluded, {_ROLLS[spec.on_excluded]}")
    elif spec.offset_days and spec.calendars:
        return f"{parts[0]}; if excluded, skipped; otherwise {_offset(spec.offset_days)}"
    if spec.offset_days:
        parts.append(f"then {_offset(spec.offset_days)}")
    return "; ".join(parts)


def when(instant: datetime, zone: ZoneInfo) -> str:
    wall = instant.astimezone(zone)
    return f"{clock(wall)} on {day(wall)} ({format_instant(instant)})"


def holiday(wall: datetime, name: str, calendar: Calendar) -> str | None:
    """Return a clause with the name that the calendar has for an excluded day, if it has one."""
    day_name = calendar.name_of(wall.date())
    return f"{wall.day} {wall:%B} is {day_name} in `{name}`" if day_name else None


def why_moved(series: MovedSeries, origin: Origin) -> str:
    """Return why an original's run is where it is, as a clause that follows "because"."""
    if origin.kept:
        return "an edit would have moved it into the past, so it kept the time that it had"
    rule, seconds = series.rule, series.wall_of(origin.original)
    wall, reasons = naive_datetime(seconds), []
    if name := series.days.excluded_by(seconds // DAY, series.days.band_around(seconds % DAY)[0]):
        excluded = f"`{name}` excludes {clock(wall)} on {wall:%A} {wall.day} {wall:%B}"
        reasons.append(
            f"{holiday(wall, name, series.days.calendars[name]) or excluded} (on_excluded={rule.on_excluded})"
        )
    if rule.offset_days:
        reasons.append(f"offset_days={rule.offset_days} puts it {_offset(rule.offset_days)}")
    return ", and ".join(reasons)


def arrivals(series: MovedSeries, instant: int) -> list[str]:
    """Return clauses about the originals that were moved to an instant, or kept there."""
    origins = [each for each in series.origins(instant) if not each.excluded_by]
    clauses = []
    for origin in origins[:_ORIGINS_NAMED]:
        if origin.original != instant:
            source = when(utc_datetime(origin.original), series.zone)
            subject = "it" if len(origins) == 1 else "one"
            clauses.append(f"{subject} was moved from {source}, because {why_moved(series, origin)}")
        elif origin.kept:
            clauses.append(why_moved(series, origin))
    return [*together(origins), *clauses]


def together(origins: Sequence[Origin]) -> list[str]:
    """Return a clause that says that several originals share one run, if they do."""
    if len(origins) < 2:
        return []
    named = [format_instant(utc_datetime(each.original)) for each in origins[:_ORIGINS_NAMED]]
    more = [f"{len(origins) - len(named):,} more"] if len(origins) > len(named) else []
    return [f"the instants {listed([*named, *more])} land together, and are one run"]


def no_day(name: str) -> str:
    return f"`{name}` leaves it no day to move to within {MAX_MOVE_DAYS} days"


def _offset(offset_days: int) -> str:
    return f"{counted(abs(offset_days), 'working day')} {'later' if offset_days > 0 else 'earlier'}"
