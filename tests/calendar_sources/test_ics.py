from datetime import date

import pytest

from scheduler.calendar_sources.ics import read_ics
from schemas.errors import InvalidInput
from tests.support.calendar_files import ics

BERLIN = 'TZID="W. Europe Standard Time"'


def read(*events, **more):
    return read_ics(ics(*events, **more), date(2027, 1, 4)).to_json()


@pytest.mark.parametrize(
    "times",
    [
        "DTSTART;VALUE=DATE:20270802 DTEND;VALUE=DATE:20270804",
        "DTSTART;VALUE=DATE:20270802 DURATION:P2D",
        "DTSTART;VALUE=DATE:20270802  DTEND;VALUE=DATE:20270804 ",
        "DTSTART:20270802 RDATE;VALUE=DATE:20270803",
        "DTSTART:20270802 DTEND:20270802 RRULE:FREQ=DAILY;UNTIL=20270804T000000Z EXDATE;VALUE=DATE:20270804",
        f"DTSTART;{BERLIN}:20270802T000000 DTEND;{BERLIN}:20270804T000000",
        f"DTSTART;{BERLIN}:20270802T000000 DTEND;{BERLIN}:20270803T000000 RRULE:FREQ=DAILY;UNTIL=20270802T220000Z",
        "DTSTART;TZID=Customized:20270802T000000 DTEND;TZID=Customized:20270803T235900",
        "DTSTART:20270801T220000Z DTEND:20270803T220000Z X-MICROSOFT-CDO-ALLDAYEVENT:TRUE",
    ],
)
def test_an_event_of_two_whole_days_is_read_however_it_is_written(times):
    found = read(f"{times} SUMMARY;LANGUAGE=en:Works\\, clo\r\n\tsed")
    assert (found["dates"], found["ranges"]) == (["2027-08-02", "2027-08-03"], [])
    assert set(found["names"].values()) == {"Works, closed"}


def test_moved_and_cancelled_occurrences_leave_their_days():
    found = read(
        "UID:a DTSTART;VALUE=DATE:20270301 RRULE:FREQ=MONTHLY;BYDAY=1MO;COUNT=3 SUMMARY:Stocktaking",
        "UID:a RECURRENCE-ID;VALUE=DATE:20270405 DTSTART;VALUE=DATE:20270409 SUMMARY:Late",
        "UID:a RECURRENCE-ID;VALUE=DATE:20270503 DTSTART;VALUE=DATE:20270503 STATUS:CANCELLED",
        "UID:b DTSTART;VALUE=DATE:20270601 STATUS:CANCELLED",
    )
    assert found["names"] == {"2027-03-01": "Stocktaking", "2027-04-09": "Late"}
    assert (found["dates"], found["notes"][-1]) == (list(found["names"]), "left out 1 event: cancelled")


@pytest.mark.parametrize(("day", "time"), [(-1, "T230000Z"), (0, "T050000Z"), (0, "T000000"), (0, "")])
def test_a_local_midnight_stands_for_the_day_of_an_all_day_event(day, time):
    second, third, fourth, added = (f"202703{number + day:02}{time}" for number in (8, 15, 22, 25))
    found = read(
        f"UID:a DTSTART;VALUE=DATE:20270301 RRULE:FREQ=WEEKLY;UNTIL={fourth} EXDATE:{second} RDATE:{added}",
        f"UID:a RECURRENCE-ID:{third} STATUS:CANCELLED",
    )
    assert found["dates"] == ["2027-03-01", "2027-03-22", "2027-03-25"]


def test_events_that_share_an_id_are_all_read_unless_one_is_a_later_version():
    events = ["UID:a DTSTART:20270301", "UID:a DTSTART:20270302"]
    assert read(*events)["dates"] == ["2027-03-01", "2027-03-02"]
    assert read(*events, "UID:a SEQUENCE:1 DTSTART:20270303")["dates"] == ["2027-03-03"]


def test_a_rule_without_end_stops_at_the_horizon_and_says_so():
    found = read("DTSTART;VALUE=DATE:19761231 RRULE:FREQ=YEARLY")
    assert found["dates"] == [f"{year}-12-31" for year in range(2026, 2038)]
    assert found["notes"] == ["repeated 1 event from 2026-01-01 through 2037-12-31, and no further"]


def test_a_timed_event_is_a_range_in_its_own_zone():
    weekly = "DTSTART:20270321T210000Z DTEND:20270321T220000Z RRULE:FREQ=WEEKLY;COUNT=2 SUMMARY:Patching"
    found = read(weekly, head="X-WR-TIMEZONE:Europe/Berlin")
    assert found["ranges"] == [
        {"from": "2027-03-21T22:00:00+01:00", "to": "2027-03-21T23:00:00+01:00"},
        {"from": "2027-03-28T22:00:00+02:00", "to": "2027-03-28T23:00:00+02:00"},
    ]
    assert (found["dates"], found["names"]) == ([], {"2027-03-21": "Patching", "2027-03-28": "Patching"})


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("LOCATION:here", "has no DTSTART"),
        ("DTSTART:20270230", "has a DTSTART that cannot be read"),
        ("DTSTART:20270302 DTEND:20270301", "ends before it starts"),
        ("DTSTART:20270302 RRULE:FREQ=DAILY;INTERVAL=0", "INTERVAL"),
        ("DTSTART:20270302 RRULE:FREQ=SOMETIMES", "cannot be read"),
        ("DTSTART;TZID=Nowhere:20270302T090000 DURATION:PT1H", "the zone 'Nowhere'"),
        ("DTSTART:20270302 DTEND:29990101", "limit of 5,000"),
    ],
)
def test_a_bad_event_is_named(event, cause):
    with pytest.raises(InvalidInput, match=f"the event 'Bad' .*{cause}"):
        read("DTSTART:20270101", f"{event} SUMMARY:Bad")


def test_a_file_that_is_cut_short_is_refused():
    with pytest.raises(InvalidInput, match="cut short"):
        read_ics(ics("DTSTART:20270101").removesuffix("END:VCALENDAR\r\n"), date(2027, 1, 4))
