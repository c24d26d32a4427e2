"""The sentences of the rules that no vector covers."""

from datetime import UTC, datetime, timedelta

import pytest

from scheduler.recurrence import parse
from schemas.errors import InvalidInput

NEW_YORK = "America/New_York"
START = "DTSTART:20260105T090000"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def fires(recurrence, zone="UTC", after="2026-01-01", count=40):
    series = parse(recurrence, zone)
    found = [utc(after)]
    while len(found) <= count and (fire := series.next_after(found[-1])):
        found.append(fire)
    return [f"{fire:%Y-%m-%d %H:%M:%S}".removesuffix(":00") for fire in found[1:]]


def assert_refused(recurrence, field, words, zone="UTC"):
    with pytest.raises(InvalidInput) as refusal:
        parse(recurrence, zone)
    [(named, cause)] = refusal.value.faults
    assert named == field
    assert all(word in cause for word in words.split()), cause


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("@yearly", "0 0 1 1 *"),
        ("@ANNUALLY", "0 0 1 1 *"),
        ("@monthly", "0 0 1 * *"),
        ("@midnight", "0 0 * * *"),
        ("@hourly", "0 * * * *"),
        ("tz=utc @daily", "0 0 * * *"),
        ("CRON_TZ=Etc/UTC 0 0 * * *", "0 0 * * *"),
        ("0000\u00a0009\r\n* * 007", "0 9 * * 0"),
        ("0 0 1 nov-FEBRUARY *", "0 0 1 1,2,11,12 *"),
        ("0 0 1 mar/3 *", "0 0 1 3,6,9,12 *"),
        ("0 0 30-2 * *", "0 0 1,2,30,31 * *"),
        ("0 0 * * FRI-mon", "0 0 * * 0,1,5,6"),
        ("0 0 * * 7-2", "0 0 * * 0,1,2"),
        ("0 0 * * 0-7", "0 0 * * *"),
        ("0 0 * * */2", "0 0 * * 0,2,4,6"),
        ("0 0 * * friL,7#02", "0 0 * * 5l,SUN#2"),
        ("0 */24 */31 */12 *", "0 0 1 1 *"),
        ("0 0 13 * ?", "0 0 13 * *"),
        ("0 0 ? * 2", "0 0 * * TUE"),
        ("0 0 0 * * 2", "0 0 * * TUE"),
        ("0 0 0 ? * MON#2", "0 0 * * 1#2"),
        ("0 0 8-14 * */7", "0 0 * * 0#2"),
        ("0 0 1-31 * MON", "0 0 * * *"),
        ("0 0 L-1 1 *", "0 0 30 1 *"),
    ],
)
def test_two_spellings_of_a_cron_fire_alike(written, plain):
    assert fires({"cron": written}) == fires({"cron": plain})


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("", "fields"),
        ("* * * * * * * *", "fields"),
        ("@daily 5", "fields"),
        ("@every 5m", "@every"),
        ("rate(5 minutes)", "AWS"),
        ("60 * * * * *", "seconds"),
        ("60 24 32 13 8", "minute"),
        ("0 24 32 13 8", "hour"),
        ("0 0 32 13 8", "day-of-month"),
        ("0 0 0 * *", "day-of-month"),
        ("0 0 32W * *", "day-of-month"),
        ("0 0 L-31 * *", "day-of-month"),
        ("0 0 1 13 8", "bad month"),
        ("0 0 1 ? *", "bad month"),
        ("0 0 1 JANU *", "bad month"),
        ("0 0 1 1 8", "day-of-week"),
        ("0 0 * * 1#6", "day-of-week"),
        ("0 0 * * 1#0", "day-of-week"),
        ("0 0 * * L", "day-of-week L"),
        ("0 0 * * MON/2", "day-of-week step"),
        ("0 0 0 ? * 6L", "day-of-week"),
        ("0 0 0 ? * 2#1", "day-of-week"),
        ("0 0 0 ? * MON-5", "day-of-week"),
        ("? * * * *", "minute"),
        ("1,,2 * * * *", "minute"),
        ("\u0663 * * * *", "minute"),
        ("*/61 * * * *", "step"),
        ("0 */25 * * *", "step"),
        ("0 0 * * SAT-SUN/2", "step"),
        ("0 0 31 4,6 *", "never"),
        ("0 0 30W 2 *", "never"),
        ("0 0 */31 * 1#2", "never"),
        ("TZ=PST 0 0 * * *", "zone"),
        ("0," * 500 + "0 * * * *", "1,000"),
    ],
)
def test_a_bad_cron_is_refused_by_name(cron, words):
    assert_refused({"cron": cron}, "recurrence.cron", words)


def test_a_wildcard_second_leaves_a_cron_fixed_time():
    assert fires({"cron": "*/30 30 2 * * *"}, NEW_YORK, "2026-03-08", 2) == ["2026-03-08 07:00", "2026-03-09 06:30"]


@pytest.mark.parametrize(
    ("rrule", "expected"),
    [
        (f"exdate:20260106t090000\trrule:count=3;freq=daily;\r\n {START}", ["01-05 14:00", "01-07 14:00"]),
        (f"{START}\n RRULE:FREQ=DA\r\n ILY;COU\n\tNT=2", ["01-05 14:00", "01-06 14:00"]),
        (f"{START} RRULE:FREQ=DAILY;UNTIL=20260106T090000", ["01-05 14:00", "01-06 14:00"]),
        (f"{START} RRULE:FREQ=DAILY;UNTIL=20260106T090000Z", ["01-05 14:00"]),
        (f"{START} RRULE:FREQ=DAILY;COUNT=3 EXDATE:20260105T140000Z,20260107T090000", ["01-06 14:00"]),
        (
            f"{START} RRULE:FREQ=HOURLY;INTERVAL=8;COUNT=6 EXDATE;VALUE=DATE:20260106",
            ["01-05 14:00", "01-05 22:00", "01-07 06:00"],
        ),
        ('DTSTART;TZID="us/eastern";VALUE=DATE-TIME:20260105T090000 RRULE:FREQ=DAILY;COUNT=1', ["01-05 14:00"]),
        ("DTSTART;VALUE=DATE:20260105 RRULE:FREQ=DAILY;COUNT=1", ["01-05 05:00"]),
        ("DTSTART:20260307T023000 RRULE:FREQ=DAILY;UNTIL=20260308T030000", ["03-07 07:30"]),
        ("DTSTART:20260307T023000 RRULE:FREQ=DAILY;COUNT=2 EXDATE:20260308T033000", ["03-07 07:30"]),
        ("DTSTART:20260308T023000 RRULE:FREQ=HOURLY;COUNT=3 EXDATE:20260308T023000", ["03-08 08:30"]),
        ("DTSTART:20261101T013000 RRULE:FREQ=DAILY;COUNT=1 EXDATE:20261101T063000Z", ["11-01 05:30"]),
        ("DTSTART:20260115T090000 RRULE:FREQ=MONTHLY;BYDAY=MO;BYSETPOS=1;COUNT=1", ["02-02 14:00"]),
        ("DTSTART:20000101T090000 RRULE:FREQ=DAILY;COUNT=5", []),
    ],
)
def test_an_rrule_has_just_these_fires(rrule, expected):
    assert fires({"rrule": rrule}, NEW_YORK) == [f"2026-{fire}" for fire in expected]


@pytest.mark.parametrize(
    ("frequency", "step"), [("SECONDLY", 1), ("MINUTELY", 60), ("DAILY", 86400), ("WEEKLY", 604800)]
)
def test_the_largest_count_ends_on_its_last_time(frequency, step):
    series = parse({"rrule": f"{START}Z RRULE:FREQ={frequency};COUNT=100000"}, "Etc/UTC")
    last = utc("2026-01-05T09:00") + timedelta(seconds=step * 99_999)
    assert series.next_after(last) is None
    assert series.last_before(utc("9000-01-01"), floor=utc("0001-01-01")) == last


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("", "RRULE"),
        (f"RRULE:FREQ=DAILY {START}", "DTSTART"),
        ("RRULE:FREQ=DAILY RDATE:20260101T0000", "RDATE"),
        ("RRULE:FREQ=DAILY\n EXRULE:FREQ=WEEKLY", "EXRULE"),
        ("RRULE:FREQ=DAILY EXDATE;TZID=Asia/Tokyo:20260106T090000", "zone"),
        ("RRULE:FREQ=DAILY EXDATE:20260230T090000", "EXDATE date"),
        ("RRULE:COUNT=2", "FREQ"),
        ("RRULE:FREQ=FORTNIGHTLY", "FREQ"),
        *[
            (f"RRULE:FREQ={rule}", words)
            for rule, words in {
                "DAILY;COUNT=0": "COUNT",
                "DAILY;COUNT=100001": "COUNT",
                "DAILY;COUNT=1;COUNT=2": "COUNT",
                "DAILY;COUNT=1;UNTIL=20270101": "COUNT UNTIL",
                "DAILY;INTERVAL=-1": "INTERVAL",
                "DAILY;UNTIL=2027": "UNTIL",
                "DAILY;WKST=XX": "WKST",
                "DAILY;BYSECOND=60": "BYSECOND",
                "DAILY;BYMINUTE=60": "BYMINUTE",
                "DAILY;BYHOUR=24": "BYHOUR",
                "DAILY;BYMONTH=13": "BYMONTH",
                "DAILY;BYMONTHDAY=0": "BYMONTHDAY",
                "DAILY;BYDAY=": "BYDAY",
                "DAILY;BYEASTER=0": "BYEASTER",
                "DAILY;BYSETPOS=1": "BYSETPOS",
                "DAILY;BYHOUR=1;BYSETPOS=0": "BYSETPOS",
                "DAILY;BYYEARDAY=1": "BYYEARDAY",
                "WEEKLY;BYYEARDAY=1": "BYYEARDAY",
                "MONTHLY;BYYEARDAY=1": "BYYEARDAY",
                "WEEKLY;BYMONTHDAY=1": "BYMONTHDAY",
                "WEEKLY;BYDAY=1MO": "BYDAY",
                "MONTHLY;BYDAY=0MO": "BYDAY",
                "YEARLY;BYYEARDAY=367": "BYYEARDAY",
                "YEARLY;BYWEEKNO=54;BYDAY=MO": "BYWEEKNO",
                "YEARLY;BYWEEKNO=1;BYDAY=1MO": "BYWEEKNO BYDAY",
                "YEARLY;BYWEEKNO=1": "BYWEEKNO BYDAY",
                "DAILY;UNTIL=20260104": "never",
                "DAILY;COUNT=1 EXDATE:20260105T090000": "never",
            }.items()
        ],
    ],
)
def test_a_bad_rrule_is_refused_by_name(rest, words):
    assert_refused({"rrule": f"{START} {rest}"}, "recurrence.rrule", words)


@pytest.mark.parametrize(("every", "seconds"), [("P2W", 1209600), ("p1w1dt1h1m1s", 694861), ("PT1.5H", 5400)])
def test_an_interval_adds_up_its_units(every, seconds):
    series = parse({"every": every, "anchor": "2026-01-01T00:00:00Z"}, "UTC")
    assert series.next_after(utc("2026-01-01")) == utc("2026-01-01") + timedelta(seconds=seconds)


@pytest.mark.parametrize("every", ["PT0S", "P0D", "P1Y", "P1MT1H", "P", "PT", "P1DT", "-PT5M", "5m", "PT0.5S"])
def test_a_bad_interval_is_refused(every):
    assert_refused({"every": every, "anchor": "2026-01-01T00:00:00Z"}, "recurrence.every", "every")


def test_an_anchor_without_an_offset_is_a_wall_time():
    recurrence = {"every": "P1D", "anchor": "2026-03-08T02:30:00"}
    assert fires(recurrence, NEW_YORK, count=2) == ["2026-03-08 07:30", "2026-03-09 07:30"]


def test_a_fraction_of_a_second_is_dropped():
    assert fires({"at": "2026-06-01T09:00:00.999999999Z"}) == ["2026-06-01 09:00"]


@pytest.mark.parametrize(
    ("recurrence", "field", "words"),
    [
        ({}, "recurrence", "exactly one"),
        ({"cron": "@daily", "at": "2026-01-01T00:00"}, "recurrence", "exactly one"),
        ({"corn": "@daily"}, "recurrence", "corn"),
        ({"cron": 5}, "recurrence.cron", "text"),
        ({"cron": "@daily", "anchor": "2026-01-01T00:00"}, "recurrence.anchor", "every"),
        ({"every": "PT1M"}, "recurrence.anchor", "anchor"),
        ({"every": "PT1M", "anchor": "2026-02-30T00:00"}, "recurrence.anchor", "date"),
        ({"at": "2026-01-01"}, "recurrence.at", "time"),
        ({"at": "2016-12-31T23:59:60Z"}, "recurrence.at", "second"),
        ({"at": "9999-01-01T00:00:00Z"}, "recurrence.at", "never"),
        ({"rrule": "FREQ=DAILY"}, "recurrence.rrule", "DTSTART"),
        ({"rrule": "DTSTART:20260105 RRULE:FREQ=DAILY;BYHOUR=9"}, "recurrence.rrule", "BYHOUR DTSTART"),
    ],
)
def test_a_misshapen_recurrence_is_refused(recurrence, field, words):
    assert_refused(recurrence, field, words)


@pytest.mark.parametrize(
    ("recurrence", "follows", "only"),
    [
        ({"cron": "@daily"}, True, None),
        ({"rrule": f"{START} RRULE:FREQ=DAILY;COUNT=1"}, True, None),
        ({"every": "PT1M", "anchor": "2026-01-01T00:00"}, False, None),
        ({"at": "2026-01-01T00:00"}, True, utc("2026-01-01T05:00")),
        ({"at": "2026-01-01T00:00+01:00"}, False, utc("2025-12-31T23:00")),
    ],
)
def test_a_series_says_what_kind_it_is(recurrence, follows, only):
    series = parse(recurrence, NEW_YORK)
    assert (series.follows_wall_clock, series.only_instant) == (follows, only)


def test_last_before_leaves_out_both_ends_to_the_microsecond():
    series = parse({"cron": "@hourly"}, "UTC")
    nine, tick = utc("2026-01-01T09:00"), timedelta(microseconds=1)
    assert series.last_before(nine + tick, floor=nine - tick) == nine
    assert series.last_before(nine, floor=nine - tick) is None
    assert series.last_before(nine + tick, floor=nine) is None
