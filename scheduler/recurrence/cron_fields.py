"""The values that each field of a cron expression allows. Every dialect is read into these."""

from dataclasses import dataclass
from enum import Enum, auto

FIELD = "recurrence.cron"


class MonthEnd(Enum):
    """What `nW` does at the end of a month, where schedulers differ."""

    STAYS_WITHIN = auto()
    """A Sunday that ends the month gives the Friday before it. A month without day `n` gives nothing."""
    DROPS_SUNDAY = auto()
    """A Sunday that ends the month gives nothing."""
    ADDS_FRIDAY = auto()
    """As `STAYS_WITHIN`, but a month of `n - 1` days that ends on a Friday gives that Friday."""


@dataclass(frozen=True, slots=True)
class MonthDays:
    days: tuple[int, ...]
    """Negative days count from the end: -1 is `L`."""
    nearest_weekday_to: tuple[int, ...] = ()
    """The `n` of each `nW`, with -1 for `LW`."""
    month_end: MonthEnd = MonthEnd.STAYS_WITHIN


@dataclass(frozen=True, slots=True)
class WeekDays:
    weekdays: tuple[int, ...]
    """Monday is 0."""
    numbered: tuple[tuple[int, int], ...] = ()
    """Pairs of a position in the month (-1 is the last) and a weekday."""


@dataclass(frozen=True, slots=True)
class CronFields:
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    month_days: MonthDays
    months: tuple[int, ...]
    week_days: WeekDays
    fixed_time: bool
    either_day: bool = False
    """Whether one of the two day fields is enough for a match."""
    years: tuple[int, ...] | None = None
    """None is every year."""
