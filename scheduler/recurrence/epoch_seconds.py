"""Time as whole numbers, which cannot overflow at the ends of the calendar as datetimes do.

An *instant* counts seconds since 1970-01-01T00:00Z. A *wall* counts seconds since a local clock showed
1970-01-01T00:00. A *day* counts days since that date.
"""

from datetime import UTC, date, datetime, timedelta

DAY = 86_400
LAST_YEAR = 9999

_WALL_EPOCH = datetime(1970, 1, 1)
_EPOCH = _WALL_EPOCH.replace(tzinfo=UTC)
_EPOCH_ORDINAL = _EPOCH.toordinal()


def seconds_of(moment: datetime) -> int:
    """Return the instant of an aware datetime or the wall time of a naive one, rounded down."""
    elapsed = moment - (_WALL_EPOCH if moment.tzinfo is None else _EPOCH)
    return elapsed.days * DAY + elapsed.seconds


def instant_of(moment: datetime) -> int:
    """Return the instant of a datetime that must be aware, rounded down."""
    elapsed = moment - _EPOCH
    return elapsed.days * DAY + elapsed.seconds


def utc_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(0, instant)


def naive_datetime(wall: int) -> datetime:
    return _WALL_EPOCH + timedelta(0, wall)


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def new_year(year: int) -> int:
    """Return the day of 1 January, also for the years just outside the calendar."""
    past = year - 1
    return past * 365 + past // 4 - past // 100 + past // 400 + 1 - _EPOCH_ORDINAL


def weekday_of(day: int) -> int:
    """Return the day of the week, where Monday is 0."""
    return (day + 3) % 7


def lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


# Fires lie in [FIRST_INSTANT, END_INSTANT), where each can be shown in any zone.
FIRST_INSTANT = (new_year(1) + 1) * DAY
END_INSTANT = new_year(LAST_YEAR) * DAY
