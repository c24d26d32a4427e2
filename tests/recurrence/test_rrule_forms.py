"""The forms of RFC 5545 and RFC 7529 text that calendars and libraries write."""

import random
from calendar import monthrange
from datetime import UTC, datetime, timedelta

import pytest
from tzlocal.windows_tz import win_tz

from scheduler.recurrence import parse, zone_names
from schemas.errors import InvalidInput

START = "DTSTART:20270104T090000"
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


def fires(text, zone="Europe/Paris", limit=40):
    series, fire, found = parse({"rrule": text}, zone), datetime(2000, 1, 1, tzinfo=UTC), []
    while len(found) < limit and (fire := series.next_after(fire)):
        found.append(fire.replace(tzinfo=None))
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{START} RDATE:20270301T100000,20270102T100000", "01-02 09:00, 01-04 08:00, 03-01 09:00"),
        (f"{START} RDATE;VALUE=DATE:20270701 EXDATE:20270104T090000", "07-01 07:00"),
        (f"{START} RRULE:FREQ=DAILY;COUNT=2 RDATE:20270105T080000Z", "01-04 08:00, 01-05 08:00"),
        (f"{START} RRULE:FREQ=DAILY;UNTIL=20270101 RDATE:20270328T023000", "03-28 01:30"),
        (
            f"{START} RDATE;VALUE=PERIOD;TZID=Europe/Paris:20270105T120000/PT1H,20270106T120000/20270106T130000",
            "01-04 08:00, 01-05 11:00, 01-06 11:00",
        ),
        (f"{START} RDATE:20270105T120000,20270106T120000 EXDATE;VALUE=DATE:20270104,20270105", "01-06 11:00"),
        (
            f"{START} RRULE:FREQ=DAILY;COUNT=2 RRULE:FREQ=WEEKLY;COUNT=3 EXDATE:20270111T090000",
            "01-04 08:00, 01-05 08:00, 01-18 08:00",
        ),
        ('DTSTART;X-NOTE="a: b;TZID=c";X-É=1:20270104T090000 RRULE;X-A=1:FREQ=DAILY;X-B=2;COUNT=1', "01-04 08:00"),
        (
            "EXDATE;TZID=Asia/Tokyo:20270105T170000 EXDATE;TZID=UTC:20270106T080000 EXDATE:20270107T080000Z "
            "DTSTART;TZID=Europe/Paris:20270104T090000 RRULE:FREQ=DAILY;COUNT=5 EXDATE;TZID=Asia/Tokyo:20270108 "
            'RDATE;TZID="Eastern Standard Time":20270314T023000,20271107T013000',
            "01-04 08:00, 03-14 07:30, 11-07 05:30",
        ),
        ("FREQ=DAILY;COUNT=1;DTSTART=20270104T090000", "01-04 08:00"),
        ("dtstart=20270104T090000;tzid=Europe/Paris;freq=daily;count=1", "01-04 08:00"),
        (f"{START}\nFREQ=DAILY;COUNT=1", "01-04 08:00"),
        ("DTSTART;TZID=Romance Sta\r\n ndard Time:20270104T090000\r\nRRULE:FREQ=DAILY;COUNT=1", "01-04 08:00"),
        (
            "DTSTART:20270131T090000 RRULE:RSCALE=GREGORIAN;FREQ=MONTHLY;BYMONTHDAY=1,31;SKIP=FORWARD;COUNT=4",
            "01-31 08:00, 02-01 08:00, 03-01 08:00, 03-31 07:00",
        ),
        (
            "DTSTART:20270301T090000 RRULE:RSCALE=GREGORIAN;FREQ=MONTHLY;BYMONTHDAY=31;SKIP=FORWARD;COUNT=2",
            "03-31 07:00, 05-01 07:00",
        ),
        ("DTSTART:20270131T090000 RRULE:RSCALE=GREGORIAN;FREQ=MONTHLY;COUNT=2", "01-31 08:00, 03-31 07:00"),
    ],
)
def test_a_text_has_just_these_fires(text, expected):
    assert ", ".join(f"{fire:%m-%d %H:%M}" for fire in fires(text)) == expected


def test_a_windows_name_gives_its_principal_zone_and_agrees_with_its_others():
    def zone_of(name, zone=None):
        return parse({"rrule": f'DTSTART;TZID="{name}":20270104T090000 RRULE:FREQ=DAILY'}, zone).zone.key

    assert zone_of("india standard time") == "Asia/Kolkata"
    assert zone_of("W. Europe Standard Time", "Europe/Rome") == "Europe/Rome"
    assert {zone_of(name) for name in win_tz} <= set(zone_names())
    with pytest.raises(InvalidInput, match=r"GMT Standard Time.*Europe/London.* is UTC"):
        zone_of("GMT Standard Time", "UTC")


@pytest.mark.parametrize(
    ("label", "zone"),
    [
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna", "Europe/Berlin"),
        ("(GMT+01.00) Amsterdam / Berlin / Bern / Rome / Stockholm / Vienna", "Europe/Berlin"),
        ("(UTC) Dublin, Edinburgh, Lisbon, London", "Europe/London"),
        ("(GMT) Greenwich Mean Time : Dublin, Edinburgh, Lisbon, London", "Europe/London"),
        ("(UTC-05:00) Eastern Time (US & Canada)", "America/New_York"),
        ("(UTC-08:00) Pacific Time (US & Canada)", "America/Los_Angeles"),
        ("(UTC-07:00) Arizona", "America/Phoenix"),
        ("(UTC-07:00) Chihuahua, La Paz, Mazatlan", "America/Mazatlan"),
        ("(UTC+05:30) Chennai, Kolkata, Mumbai, New Delhi", "Asia/Kolkata"),
        ("(UTC+10:00) Canberra, Melbourne, Sydney", "Australia/Sydney"),
        ("(UTC+08:00) Beijing, Chongqing, Hong Kong, Urumqi", "Asia/Shanghai"),
    ],
)
def test_outlook_s_label_for_a_zone_stands_for_that_zone(label, zone):
    text = f'RDATE;TZID=Asia/Tokyo:20270105T090000 DTSTART;TZID="{label}":20270104T090000'
    assert parse({"rrule": text}).zone.key == zone


def test_an_rdate_in_a_gap_says_that_it_is_made_up():
    series = parse({"rrule": f"{START} RDATE:20270328T023000"}, "Europe/Paris")
    assert "02:30 does not exist" in series.clock_note(datetime(2027, 3, 28, 1, 30, tzinfo=UTC))
    assert series.describe() == "On 4 January 2027 at 09:00 and 28 March 2027 at 02:30 (Europe/Paris)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RDATE:20270104T090000", "one DTSTART"),
        (f"{START} RRULE:FREQ=DAILY;DTSTART=20270105T090000", "one DTSTART"),
        (f"{START} RDATE:20270105T090000/soon", "end of an RDATE period"),
        (f"{START} RDATE;TZID=Asia/Tokyo:20270105T090000", "Asia/Tokyo"),
        (f"{START} RRULE:FREQ=MONTHLY;SKIP=BACKWARD", "SKIP needs RSCALE"),
        (f"{START} RRULE:FREQ=YEARLY;RSCALE=HEBREW", "HEBREW"),
        (f"{START} RRULE:FREQ=YEARLY;RSCALE=GREGORIAN;SKIP=YES", "SKIP takes"),
        (f"{START} RRULE:FREQ=YEARLY;RSCALE=GREGORIAN;SKIP=FORWARD;BYYEARDAY=366", "BYYEARDAY=-1"),
        (f"{START} RRULE;LANGUAGE=en:FREQ=DAILY", "LANGUAGE"),
        (START + " RRULE:FREQ=DAILY" * 21, "limit is 20"),
        ('DTSTART;TZID="(UTC+07:00) Brussels, Paris":20270104T090000 RRULE:FREQ=DAILY', "Brussels.*not an IANA"),
        ("DTSTART;TZID=Europe/Paris:20270104T090000 RDATE;TZID=Mars:20270105T090000", "RDATE names 'Mars'"),
        ("DTSTART;TZID=Europe/Paris:20270104T090000 RDATE;TZID=Asia/Tokyo:00010101T000000", "RDATE.*out of range"),
        ("RRULE; " * 9000, "cannot read"),
    ],
    ids=lambda value: value[:70],
)
def test_a_bad_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse({"rrule": text}, "Europe/Paris")


def walked(start, yearly, interval, forward, days, months, weekdays, hours, positions):
    """Expand a rule with SKIP period by period, for twelve years."""
    found = set()
    first_month = start.year * 12 + (0 if yearly else start.month - 1)
    size = 12 if yearly else 1
    for period in range(first_month, (start.year + 13) * 12, interval * size):
        times = set()
        for year, month in (divmod(period + n, 12) for n in range(size)):
            first, length = datetime(year, month + 1, 1), monthrange(year, month + 1)[1]
            for day in days if month + 1 in months else ():
                index = day - 1 if day > 0 else length + day
                if index >= length:
                    index = length if forward else length - 1
                elif index < 0:
                    index = 0 if forward else -1
                times |= {first + timedelta(index, hours=hour) for hour in hours}
        times = sorted(time for time in times if WEEKDAYS[time.weekday()] in weekdays)
        found.update([times[n - (n > 0)] for n in positions if abs(n) <= len(times)] if positions else times)
    return sorted(time for time in found if start <= time and time.year < start.year + 12)


def test_random_rules_with_skip_agree_with_a_walk_through_each_period():
    rng = random.Random(7529)

    def some(values, most):
        return rng.sample(list(values), rng.randint(1, most))

    for _ in range(300):
        start = datetime(2027, 1, 1, 9) + timedelta(rng.randrange(800))
        yearly, interval, forward = rng.random() < 0.3, rng.choice([1, 1, 2, 5, 14]), rng.random() < 0.5
        parts = {
            "BYMONTHDAY": some([1, 28, 29, 30, 31, -1, -29, -31], 3),
            "BYMONTH": some(range(1, 13), 12),
            "BYDAY": rng.choice([WEEKDAYS, some(WEEKDAYS, 6)]),
            "BYHOUR": some([3, 9, 17], 2),
            "BYSETPOS": rng.choice([[], some([1, 2, -1, -3], 2)]),
        }
        count = rng.randint(1, 30)
        text = (
            f"DTSTART:{start:%Y%m%dT%H%M%S} RRULE:RSCALE=GREGORIAN;FREQ={'YEARLY' if yearly else 'MONTHLY'};"
            f"INTERVAL={interval};COUNT={count};SKIP={'FORWARD' if forward else 'BACKWARD'}"
        ) + "".join(f";{name}={','.join(map(str, values))}" for name, values in parts.items() if values)
        if expected := walked(start, yearly, interval, forward, *parts.values())[:count]:
            assert [fire for fire in fires(text, "UTC") if fire.year < start.year + 12] == expected, text


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (r"DTSTART;TZID=Europe/London:20270131T090000\nRRULE:FREQ=MONTHLY", "a real line break"),
        ("DTSTART:2027-01-04T09:00:00Z RRULE:FREQ=DAILY", "as in DTSTART:20270105T090000"),
    ],
)
def test_a_rule_copied_from_source_code_is_refused_with_what_to_write(text, advice):
    with pytest.raises(InvalidInput, match=advice):
        parse({"rrule": text}, None)
