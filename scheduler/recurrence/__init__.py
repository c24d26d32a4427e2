"""When a schedule fires: the four kinds of recurrence, time zones and exclusion calendars. No I/O, no clock."""

from scheduler.recurrence.calendars import Calendar, parse_calendar
from scheduler.recurrence.clock_changes import WallTime, resolve_wall
from scheduler.recurrence.moments import parse_moment
from scheduler.recurrence.parsing import parse, zone_for
from scheduler.recurrence.series import Series
from scheduler.recurrence.zones import TZDATA_VERSION, load_zone, zone_names

__all__ = [
    "TZDATA_VERSION",
    "Calendar",
    "Series",
    "WallTime",
    "load_zone",
    "parse",
    "parse_calendar",
    "parse_moment",
    "resolve_wall",
    "zone_for",
    "zone_names",
]
