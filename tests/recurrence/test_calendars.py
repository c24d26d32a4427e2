from datetime import date, datetime, timedelta
from random import Random

import pytest

from scheduler.recurrence import load_zone, parse_calendar
from schemas.errors import InvalidInput
from tests.recurrence.brute_force import CHANGES, shown

NEW_YORK = load_zone("America/New_York")
SECOND = timedelta(seconds=1)
QUARTER = timedelta(minutes=15)


def ranges(start, end):
    return {"ranges": [{"from": start, "to": end}]}


def weekly(days, start=None, end=None):
    return {"weekly": [{"days": days, "from": start, "to": end}]}


@pytest.mark.parametrize(
    ("content", "start", "end"),
    [
        ({"dates": ["2027-12-25"]}, "2027-12-25T05:00Z", "2027-12-26T05:00Z"),
        ({"dates": ["2026-03-08"]}, "2026-03-08T05:00Z", "2026-03-09T04:00Z"),
        (ranges("2027-12-24", "2027-12-26"), "2027-12-24T05:00Z", "2027-12-27T05:00Z"),
        (ranges("2027-12-24", "2027-12-24"), "2027-12-24T05:00Z", "2027-12-25T05:00Z"),
        (ranges("2027-12-24T18:00", "2027-12-24T20:00"), "2027-12-24T23:00Z", "2027-12-25T01:00Z"),
        (ranges("2027-12-24T18:00", "2027-12-24"), "2027-12-24T23:00Z", "2027-12-25T05:00Z"),
        (ranges("2027-12-24T18:00Z", "2027-12-24T20:00+01:00"), "2027-12-24T18:00Z", "2027-12-24T19:00Z"),
        (ranges("2026-11-01T01:00", "2026-11-01T02:00"), "2026-11-01T05:00Z", "2026-11-01T07:00Z"),
        (ranges("2026-03-08T01:00", "2026-03-08T02:30"), "2026-03-08T06:00Z", "2026-03-08T07:00Z"),
        (weekly(["sat", "Sunday"]), "2027-01-02T05:00Z", "2027-01-04T05:00Z"),
        (weekly(["sun"], "22:00", "06:00"), "2027-01-04T03:00Z", "2027-01-04T11:00Z"),
        (weekly(["mon"], "22:00", "24:00"), "2027-01-05T03:00Z", "2027-01-05T05:00Z"),
        (weekly(["mon"], "09:00", "09:00"), "2027-01-04T14:00Z", "2027-01-05T14:00Z"),
        (weekly(["sat", "sun"]) | {"dates": ["2027-01-01", "2027-01-04"]}, "2027-01-01T05:00Z", "2027-01-05T05:00Z"),
    ],
)
def test_a_calendar_excludes_from_one_instant_up_to_another(content, start, end):
    calendar = parse_calendar(content)
    start, end = datetime.fromisoformat(start), datetime.fromisoformat(end)
    edges = [start - SECOND, start, end - SECOND / 2, end]
    assert [calendar.excludes(instant, NEW_YORK) for instant in edges] == [False, True, True, False]
    assert [calendar.excluded_until(instant, NEW_YORK) for instant in edges] == [None, end, end, None]


@pytest.mark.parametrize(
    "content",
    [
        {"dates": ["2027-03-12", "2027-03-13", "2027-03-14", "2027-03-15"]},
        {"holiday_data": [{"dates": {"Long weekend": ["2027-03-12", "2027-03-13", "2027-03-14", "2027-03-15"]}}]},
        ranges("2027-03-12", "2027-03-15"),
        ranges("2027-03-12T05:00Z", "2027-03-16T04:00Z"),
        weekly(["fri", "sat", "sun", "mon"]),
    ],
)
def test_a_working_date_wins_over_every_kind_of_exclusion(content):
    calendar = parse_calendar(content | {"working_dates": ["2027-03-14"]})
    start, opens, closes, end = map(
        datetime.fromisoformat, ["2027-03-12T05:00Z", "2027-03-14T05:00Z", "2027-03-15T04:00Z", "2027-03-16T04:00Z"]
    )
    instants = [start, opens - SECOND, opens, closes - SECOND, closes]
    assert [calendar.excludes(instant, NEW_YORK) for instant in instants] == [True, True, False, False, True]
    assert [calendar.excluded_until(instant, NEW_YORK) for instant in instants] == [opens, opens, None, None, end]


def test_a_calendar_may_allow_only_its_working_dates():
    calendar = parse_calendar(
        weekly(["mon", "tue", "wed", "thu", "fri", "sat", "sun"]) | {"working_dates": ["2027-06-01"]}
    )
    first = calendar.excluded_until(datetime.fromisoformat("2027-01-01T00:00Z"), NEW_YORK)
    assert first == datetime.fromisoformat("2027-06-01T04:00Z")
    assert calendar.excluded_until(first + timedelta(days=1), NEW_YORK).year == 9999


def test_the_owner_s_name_for_a_day_wins_over_the_holiday_s():
    data = {"dates": {"Christmas Day": ["2027-12-25", "2028-12-25"]}}
    calendar = parse_calendar({"holiday_data": [data], "names": {"2028-12-25": "Yule"}})
    assert [calendar.name_of(date(year, 12, 25)) for year in (2027, 2028, 2029)] == ["Christmas Day", "Yule", None]


def test_a_calendar_that_excludes_every_day_is_jumped_at_once():
    calendar = parse_calendar(weekly(["mon", "tue", "wed", "thu", "fri", "sat", "sun"]))
    assert calendar.excluded_until(datetime.fromisoformat("2027-01-01T00:00Z"), NEW_YORK).year == 9999


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_a_jump_across_a_clock_change_lands_on_the_first_instant_that_is_not_excluded(name, change):
    random = Random(f"{name}{change}")
    zone = load_zone(name)
    instants = [change + n * QUARTER for n in range(-16, 130)]
    for _ in range(20):
        start = shown(change, zone) + random.randint(-12, 6) * QUARTER
        end = start + random.randint(1, 12) * QUARTER
        calendar = parse_calendar(ranges(start.isoformat(), end.isoformat()))
        free = [instant for instant in instants if not start <= shown(instant, zone) < end]
        for instant in instants[:30]:
            expected = None if instant in free else min(later for later in free if later > instant)
            assert calendar.excluded_until(instant, zone) == expected


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ([], "calendar"),
        ({"days": []}, "calendar"),
        ({"working_dates": ["2027-02-29"]}, "working_dates[0]"),
        ({"names": {"Christmas": "2027-12-25"}}, "names"),
        ({"holiday_data": {"dates": ["2027-12-25"]}}, "holiday_data"),
        ({"dates": "2027-12-25"}, "dates"),
        ({"dates": ["2027-12-25"] * 5001}, "dates"),
        ({"ranges": [{}] * 1001}, "ranges"),
        ({"weekly": [{}] * 101}, "weekly"),
        ({"dates": ["2027-12-25", "2027-02-29"]}, "dates[1]"),
        ({"ranges": [{"from": "2027-01-01", "until": "2027-01-02"}]}, "ranges[0]"),
        (ranges(None, "2027-01-01"), "ranges[0].from"),
        (ranges("2027-01-02", "2027-01-01"), "ranges[0].to"),
        (ranges("2027-01-01T09:00", "2027-01-01T09:00"), "ranges[0].to"),
        (ranges("2027-01-01T09:00Z", "2027-01-02T09:00"), "ranges[0].to"),
        (weekly([]), "weekly[0].days"),
        (weekly(["mon", "funday"]), "weekly[0].days[1]"),
        (weekly(["mon"], 1320), "weekly[0].from"),
        (weekly(["mon"], "09:00", "24:01"), "weekly[0].to"),
    ],
)
def test_a_bad_item_is_named(content, field):
    with pytest.raises(InvalidInput) as refusal:
        parse_calendar(content)
    assert refusal.value.faults[0][0] == field
