import gc
import tracemalloc
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from scheduler.recurrence import load_zone, parse, parse_calendar, parsing, resolve_wall
from schemas.errors import InvalidInput
from tests.recurrence.test_vectors import VECTORS

EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
NOW = datetime(2027, 1, 1, tzinfo=UTC)
ZONES = ["UTC", "Pacific/Kiritimati", "America/Adak", "Asia/Manila", "America/New_York"]
SCRAPS = [
    *"\x00\ud800\u0663\u00b2\u212a\u017f\u00a0\n\t ,-/*?#:;=+.LWZTP@0179",
    *("", "9" * 30, "9" * 5000, "0" * 900, "0001", "9999", "60", "366", "-1", "1e9", "1_0", "\n ", "+23:59", "-23:59"),
    *(";BYSETPOS=-366", ";BYDAY=53SU", ";BYWEEKNO=-53", ";COUNT=100000", ";INTERVAL=999999999999", ";UNTIL=99991231"),
    *(";UNTIL=00010101T000000", " EXDATE:99991231T235959", " EXDATE:00010101", ";TZID=", ";VALUE=DATE"),
]


def mutated(text, random):
    for _ in range(random.randint(1, 2)):
        place = random.choice([random.randrange(len(text) + 1), len(text)])
        text = text[:place] + random.choice(SCRAPS) + text[place + random.choice([0, 0, 1, 4]) :]
    return text


def exercise(series):
    assert series.describe().isprintable()
    for after in (EARLIEST, NOW, LATEST - timedelta(days=366), LATEST):
        if fire := series.next_after(after):
            assert after < fire < datetime(9999, 1, 1, tzinfo=UTC)
            assert fire.astimezone(series.zone).microsecond == 0
            series.clock_note(fire)


def test_mangled_recurrences_either_work_or_are_refused_in_printable_words():
    random = Random(7)
    accepted = 0
    for vector in random.choices(VECTORS[:95], k=6000):
        recurrence = dict(vector["recurrence"])
        key = random.choice(list(recurrence))
        recurrence[key] = mutated(recurrence[key], random)
        zone = mutated(vector["zone"], random) if random.random() < 0.05 else vector["zone"]
        try:
            series = parse(recurrence, zone)
        except InvalidInput as refusal:
            assert str(refusal).isprintable() and len(str(refusal)) < 1000
        else:
            accepted += 1
            exercise(series)
    assert accepted > 200


def test_mangled_calendars_either_work_or_are_refused_in_printable_words():
    random = Random(8)
    zone = load_zone("Pacific/Apia")

    def value(text):
        return random.choice([text] * 12 + [mutated(text, random), random.choice([None, 3, [], {}, [[]], True])])

    for _ in range(2000):
        content = {
            "dates": [value("0001-01-01"), value("9999-12-31")],
            "ranges": [{"from": value("2026-01-01T00:00"), "to": value("9999-12-31")}],
            "weekly": [{"days": [value("sat")], "to": value("06:00")}],
        }
        try:
            calendar = parse_calendar(content)
        except InvalidInput as refusal:
            assert str(refusal).isprintable()
        else:
            for instant in (EARLIEST, NOW, LATEST):
                assert calendar.excludes(instant, zone) == (calendar.excluded_until(instant, zone) is not None)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("day", ["0001-01-01", "0001-01-03", "9998-12-31", "9999-12-31"])
def test_the_ends_of_the_calendar_overflow_nothing(zone, day):
    start = f"DTSTART:{day.replace('-', '')}T000000 RRULE:FREQ="
    for recurrence in (
        {"cron": "* * * * * *"},
        {"cron": "59 23 L * *"},
        {"at": f"{day}T23:59:59"},
        {"at": f"{day}T00:00:00+14:00"},
        {"every": "P99999999999W", "anchor": f"{day}T00:00:00"},
        {"rrule": f"{start}SECONDLY;UNTIL=99991231"},
        {"rrule": f"{start}WEEKLY;WKST=SU;BYDAY=MO,FR,SU;BYSETPOS=1,-1"},
        {"rrule": f"{start}YEARLY;BYWEEKNO=1,-1;BYDAY=MO,FR"},
    ):
        try:
            exercise(parse(recurrence, zone))
        except InvalidInput as refusal:
            assert day != "0001-01-03" and ("never" in str(refusal) or "date" in str(refusal))


def test_a_wall_time_whose_instant_is_outside_the_calendar_is_refused():
    with pytest.raises(InvalidInput, match="outside the years"):
        resolve_wall(datetime.min, load_zone("Asia/Tokyo"))


@pytest.mark.parametrize(
    "rule",
    [
        "SECONDLY;INTERVAL=2;BYSECOND=1",
        "SECONDLY;INTERVAL=604800;BYDAY=TU",
        "SECONDLY;INTERVAL=86401;BYMONTH=2;BYMONTHDAY=30",
        "MINUTELY;INTERVAL=7;BYDAY=TU;BYHOUR=0;BYMINUTE=0",
        "DAILY;INTERVAL=7;BYDAY=TU",
        "WEEKLY;BYDAY=MO,TU;BYSETPOS=3",
        "MONTHLY;INTERVAL=12;BYMONTH=2",
        "MONTHLY;BYDAY=6MO",
        "YEARLY;INTERVAL=4;BYMONTH=2;BYMONTHDAY=29",
        "YEARLY;BYWEEKNO=20;BYMONTH=1;BYDAY=MO",
    ],
)
def test_a_rule_that_cannot_fire_in_ten_thousand_years_is_refused(rule):
    with pytest.raises(InvalidInput, match="never"):
        parse({"rrule": f"DTSTART:00010101T000000 RRULE:FREQ={rule}"}, "UTC")


def test_a_rule_that_fires_once_in_centuries_is_found():
    text = "DTSTART:20000101T000000 RRULE:FREQ=SECONDLY;INTERVAL=86401;BYHOUR=0;BYMINUTE=0;BYSECOND=0;COUNT=100000"
    assert parse({"rrule": text}, "UTC").next_after(NOW) == datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=86401)


def test_a_cron_that_now_always_falls_in_a_gap_is_exhausted():
    series = parse({"cron": "* 2 * 3 SUN#2"}, "America/New_York")
    assert series.next_after(NOW) is None
    assert series.next_after(datetime(2006, 1, 1, tzinfo=UTC)) == datetime(2006, 3, 12, 7, tzinfo=UTC)


def test_equal_input_shares_one_series():
    assert parse({"cron": "1 2 * * *", "at": None}, "utc") is parse({"cron": "1 2 * * *"}, "UTC")


def test_the_cache_stays_within_its_size_however_heavy_the_rules():
    tracemalloc.start()
    try:
        for number in range(100):
            rule = f"FREQ=DAILY;COUNT=100000;INTERVAL={4_000_000 + number}"
            parse({"rrule": f"DTSTART:20270101T000000 RRULE:{rule}"}, "UTC")
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < parsing.CACHE_BYTES * 1.1
