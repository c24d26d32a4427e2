import json
import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from scheduler.recurrence import parse
from scheduler.recurrence.surprises import surprises

NOW, END = datetime(2027, 1, 1, tzinfo=UTC), datetime(2030, 1, 1, tzinfo=UTC)
ZONE = "Europe/Paris"
DAYS = [date(2027, 1, 1) + timedelta(n) for n in range((END - NOW).days)]
NINE = "2026-12-28T08:00:00Z"  # a Monday, at 09:00 in Paris


def rrule(rule, start="20270101"):
    return {"rrule": f"DTSTART:{start}T090000 RRULE:{rule}"}


def on_or_last(number):
    return lambda day: day.day == min(number, monthrange(day.year, day.month)[1])


def is_last_weekday(day):
    return day.weekday() < 5 and (day + timedelta(3 if day.weekday() == 4 else 1)).month != day.month


def local_fires(recurrence):
    series, fire, found = parse(recurrence, ZONE), NOW, []
    while (fire := series.next_after(fire)) and fire < END:
        found.append(f"{fire.astimezone(ZoneInfo(ZONE)):%F %T}")
    return found


def suggested(warning):
    return [json.loads(text) for text in re.findall(r"use (\{.*?\})(?=; |$)", warning)]


@pytest.mark.parametrize(
    ("recurrence", "words", "is_meant"),
    [
        ({"cron": "0 9 31 * *"}, "day 31 are skipped, such as February 2027", on_or_last(31)),
        ({"cron": "0 9 30 * *"}, "day 30", on_or_last(30)),
        ({"cron": "TZ=Europe/Paris 0 9 29 * *"}, "keep the zone Europe/Paris", on_or_last(29)),
        ({"cron": "0 9 15,31 * *"}, "day 31", lambda day: day.day == 15 or on_or_last(31)(day)),
        ({"cron": "0 9 31W * *"}, "day 31", is_last_weekday),
        ({"cron": "0 9 29 2 *"}, "leap day", lambda day: day.month == 2 and on_or_last(29)(day)),
        ({"cron": "*-*-30 09:00", "dialect": "systemd"}, "day 30", on_or_last(30)),
        (
            {"cron": "cron(0 9 30 * ? 2028)", "dialect": "aws"},
            "February 2028",
            lambda day: day.year == 2028 and on_or_last(30)(day),
        ),
        (rrule("FREQ=MONTHLY", "20261231"), "day 31", on_or_last(31)),
        (rrule("FREQ=DAILY;BYMONTHDAY=30"), "day 30", on_or_last(30)),
        (rrule("FREQ=YEARLY", "20240229"), "leap day", lambda day: day.month == 2 and on_or_last(29)(day)),
        ({"every": "P1D", "anchor": NINE}, "09:00 or 10:00", lambda day: True),
        ({"every": "PT168H", "anchor": NINE}, "24 hours", lambda day: day.weekday() == 0),
        ({"every": "P3D", "anchor": NINE}, "24 hours", lambda day: (day - date(2026, 12, 28)).days % 3 == 0),
        ({"every": "P1D", "anchor": "2027-07-01T09:00"}, "24 hours", lambda day: day >= date(2027, 7, 1)),
        ({"cron": "rate(1 day)", "dialect": "aws", "anchor": NINE}, "24 hours", lambda day: True),
        ({"cron": "0 9 8-14 * SUN"}, "SUN#2", lambda day: 8 <= day.day <= 14 and day.weekday() == 6),
        (
            {"cron": "0 9 13,L * FRI"},
            "either",
            lambda day: day.weekday() == 4 and (day.day == 13 or on_or_last(31)(day)),
        ),
        ({"cron": "0 9 1-31 * MON"}, "either", lambda day: day.weekday() == 0),
        ({"cron": "0 9 */2 * 1", "dialect": "robfig"}, "either", lambda day: day.day % 2 and day.weekday() == 0),
    ],
)
def test_a_surprising_rule_comes_with_one_that_means_what_was_meant(recurrence, words, is_meant):
    (warning,) = surprises(recurrence, ZONE, NOW)
    assert words in warning
    instead, *unchanged = suggested(warning)
    assert local_fires(instead) == [f"{day} 09:00:00" for day in DAYS if is_meant(day)]
    assert all(local_fires(each) == local_fires(recurrence) for each in unchanged)
    assert not [again for each in (instead, *unchanged) for again in surprises(each, ZONE, NOW)]


def test_a_suggestion_keeps_seconds_and_the_real_clock():
    (warning,) = surprises({"cron": "5,35 */20 1-3 31 * *"}, ZONE, NOW)
    assert suggested(warning) == [{"cron": "5,35 */20 1-3 L * *"}]


def test_a_warning_names_its_member_and_its_line():
    several = {"rrule": "DTSTART:20270130T100000 RRULE:FREQ=WEEKLY RRULE:FREQ=MONTHLY"}
    first, second = surprises({"any": [{"cron": "@daily"}, {"cron": "0 9 30 * *"}, several]}, ZONE, NOW)
    assert first.startswith("recurrence.any[1]: ") and first.endswith('{"cron": "0 9 30 * *"}, {"cron": "0 9 L 2 *"}')
    assert second.startswith("recurrence.any[2]: ")
    assert second.endswith("line as RRULE:FREQ=MONTHLY;RSCALE=GREGORIAN;SKIP=BACKWARD")


@pytest.mark.parametrize(
    "recurrence",
    [
        *({"cron": f"0 9 {days} * *"} for days in ("28", "28-31", "30,L", "*/2", "*/15", "2-30/2", "1-31", "LW")),
        {"cron": "0 9 31 3,12 *"},
        {"cron": "0 9 30 3-12 *"},
        {"cron": "0 9 1-31 * 0-6"},
        {"cron": "0 9 */2 * MON"},
        {"cron": "0 0 9 25-31 * FRI", "dialect": "spring"},
        {"cron": "0 0 9 29 2 ? 2028", "dialect": "quartz"},
        {"any": [{"cron": "0 9 30 * *"}, rrule("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=-1")]},
        rrule("FREQ=MONTHLY;BYMONTHDAY=28,29,30;BYSETPOS=-1"),
        rrule("FREQ=MONTHLY;RSCALE=GREGORIAN;SKIP=FORWARD", "20270131"),
        rrule("FREQ=MONTHLY;RSCALE=GREGORIAN;SKIP=OMIT", "20270131"),
        rrule("FREQ=MONTHLY;INTERVAL=6", "20270131"),
        rrule("FREQ=MONTHLY;COUNT=5", "20270330"),
        rrule("FREQ=YEARLY", "20270131"),
        {"every": "PT12H", "anchor": NINE},
        {"every": "P1D", "anchor": "9998-12-20T00:00:00Z"},
        {"at": "2028-02-29T09:00"},
    ],
    ids=str,
)
def test_a_rule_that_holds_no_surprise_has_no_warning(recurrence):
    assert list(surprises(recurrence, ZONE, NOW)) == []


def test_there_is_no_warning_where_clocks_do_not_change_or_the_schedule_ends_first():
    daily = {"every": "P1D", "anchor": NINE}
    assert not list(surprises(daily, "Asia/Tokyo", NOW))
    assert not list(surprises({"any": [daily, {"cron": "0 9 31 * *"}]}, ZONE, NOW, NOW + timedelta(40)))
