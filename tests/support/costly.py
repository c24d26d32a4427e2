"""Definitions within the documented limits that cost as much as we know how to make them."""

from datetime import date, datetime, timedelta

_YEAR_ONE = datetime(1, 1, 5)
_COUNTED = "DTSTART:0001{:%m%dT%H%M%S} RRULE:FREQ=SECONDLY;INTERVAL=1351;BYMINUTE={};BYSECOND={};COUNT={}"


def full_calendar(number=0):
    """The most dates and ranges that a calendar can have, none of them before 2100. Each number gives another."""
    first = date(2100, 1, 1) + timedelta(number)
    return {
        "dates": [str(first + timedelta(2 * day)) for day in range(5000)],
        "ranges": [{"from": f"{year}-01-01T10:00", "to": f"{year}-01-01T11:00"} for year in range(2200, 3200)],
    }


def counted_rule(number=0):
    """Its COUNT has to be spent over two thousand years. It fires about once a week."""
    return _COUNTED.format(_YEAR_ONE, 34, "39,40,41,42,43,44,45", 99_961 - number)


def counted_rule_due_at(instant, number=0):
    """The same, moved so that it fires at this UTC time."""
    start = _YEAR_ONE + (instant.replace(tzinfo=None) - _YEAR_ONE) % timedelta(seconds=1351)
    seconds = ",".join(str((instant.second + later) % 60) for later in range(7))
    return _COUNTED.format(start, instant.minute, seconds, 99_961 - number)


def rule_behind_exdates(last, number=0):
    """It fires each second through the UTC day of `last`, and then has 7,000 excluded days to pass. Each number gives
    another text."""
    days = ",".join(f"{last + timedelta(day):%Y%m%d}" for day in range(1, 7001))
    return f"DTSTART:{date(2000, 1, 1) + timedelta(number):%Y%m%d}T000000 RRULE:FREQ=SECONDLY EXDATE:{days}"
