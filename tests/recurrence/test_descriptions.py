from datetime import datetime

import pytest

from scheduler.recurrence import parse

NEW_YORK = "America/New_York"


@pytest.mark.parametrize(
    ("cron", "english"),
    [
        ("* * * * *", "Every minute"),
        ("* * * * * *", "Every second"),
        ("*/15 9-17 * * 1-5", "Every 15 minutes during hours 9 through 17, on Monday through Friday"),
        ("*/40 * * * *", "At minutes 0 and 40 of every hour"),
        ("5 * * * * *", "At second 5 of every minute"),
        ("*/10 5 * * * *", "Every 10 seconds during minute 5 of every hour"),
        ("0 9-17 * * *", "At hours 9 through 17, on the hour, every day"),
        ("30 9-17 * * *", "At minute 30 of hours 9 through 17, every day"),
        ("15 30 2 * * *", "At 02:30:15, every day"),
        ("0 9 13 * 5", "At 09:00, on the 13th day of the month and also on Friday"),
        ("0 9 */15 * 5", "At 09:00, on the 1st, 16th and 31st day of the month when that is Friday"),
        ("0 9 1-31 * 5", "At 09:00, every day"),
        ("0 9 15W 3,6 *", "At 09:00, on the weekday nearest the 15th of the month, in March and June"),
    ],
)
def test_a_cron_is_described(cron, english):
    assert parse({"cron": cron}, "utc").describe() == f"{english} (UTC)"


@pytest.mark.parametrize(
    ("recurrence", "english"),
    [
        (
            {"rrule": "DTSTART:20270101T170000 RRULE:FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;COUNT=12"},
            "Every month, on Monday through Friday, at 17:00, keeping only the last of these times in each month, "
            "from 1 January 2027 at 17:00, 12 times (Asia/Tokyo)",
        ),
        (
            {"rrule": "DTSTART:20270101T091500 RRULE:FREQ=HOURLY;INTERVAL=2;BYHOUR=9,11;UNTIL=20270201"},
            "Every 2 hours, at minute 15, only during hours 9 and 11, from 1 January 2027 at 09:15, "
            "until the end of 1 February 2027 (Asia/Tokyo)",
        ),
        (
            {"every": "P1D", "anchor": "2027-01-01T09:00+01:00"},
            "Every 24 hours of elapsed time, from 1 January 2027 at 08:00 (UTC)",
        ),
        ({"at": "2027-01-01T09:00"}, "Once, on 1 January 2027 at 09:00 (Asia/Tokyo)"),
    ],
)
def test_the_other_kinds_are_described(recurrence, english):
    assert parse(recurrence, "Asia/Tokyo").describe() == english


GAP = "02:30 does not exist on 8 March 2026 in America/New_York, so it is made up at "
REPEAT = "01:30 happens twice on 1 November 2026 in America/New_York, and this is the "


@pytest.mark.parametrize(
    ("recurrence", "instant", "note"),
    [
        ({"cron": "30 2 * * *"}, "2026-03-08T07:00Z", f"{GAP}03:00"),
        ({"rrule": "DTSTART:20260101T023000 RRULE:FREQ=DAILY"}, "2026-03-08T07:30Z", f"{GAP}03:30"),
        ({"at": "2026-03-08T02:30"}, "2026-03-08T07:30Z", f"{GAP}03:30"),
        ({"cron": "30 1 * * *"}, "2026-11-01T05:30Z", f"{REPEAT}first pass"),
        ({"cron": "30 * * * *"}, "2026-11-01T06:30Z", f"{REPEAT}second pass"),
        ({"cron": "30 2 * * *"}, "2026-03-09T06:30Z", None),
        ({"cron": "0 3 * * *"}, "2026-03-08T07:00Z", None),
        ({"cron": "0 * * * *"}, "2026-03-08T07:00Z", None),
        ({"rrule": "DTSTART:20260101T033000 RRULE:FREQ=DAILY"}, "2026-03-08T07:30Z", None),
        ({"every": "PT30M", "anchor": "2026-01-01T00:00Z"}, "2026-11-01T06:30Z", None),
    ],
)
def test_a_fire_has_a_note_only_when_a_clock_change_bears_on_it(recurrence, instant, note):
    assert parse(recurrence, NEW_YORK).clock_note(datetime.fromisoformat(instant)) == note
