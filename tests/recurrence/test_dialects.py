"""Each dialect's rules. The cases agree with the originals, which `originals/compare.py` asks at length."""

from datetime import UTC, datetime

import pytest

from scheduler.recurrence import parse
from scheduler.recurrence.dialects import interval_of
from schemas.errors import InvalidInput
from tests.recurrence.originals.expressions import Writer

START = "2027-01-01T00:00:00Z"


def series_of(dialect, text, zone=None):
    rule = {"cron": text, "dialect": dialect}
    return parse(rule | {"anchor": START if interval_of(rule) else None}, zone)


def fires(dialect, text, count, after=START, zone=None):
    series, moment, found = series_of(dialect, text, zone), datetime.fromisoformat(after), []
    while len(found) < count and (moment := series.next_after(moment)):
        found.append(f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}")
    return found


def refusal(dialect, text, zone=None):
    with pytest.raises(InvalidInput) as raised:
        series_of(dialect, text, zone)
    [fault] = raised.value.faults
    return ": ".join(fault)


MEANINGS = [
    ("unix", "0 0 6 8-14 * TUE", "At 06:00, on the 8th through 14th day of the month and also on Tuesday"),
    ("spring", "0 0 6 8-14 * TUE", "At 06:00, on the 8th through 14th day of the month when that is Tuesday"),
    ("spring", "0 0 6 ? * 3", "At 06:00, on Wednesday"),
    ("spring", "0 0 6 * * */3", "At 06:00, on Monday, Thursday and Sunday"),
    ("spring", "0 0 6 * * 0/3", "At 06:00, on Wednesday, Saturday and Sunday"),
    ("spring", "0 0 6 * * sun-tue", "At 06:00, on Monday, Tuesday and Sunday"),
    ("spring", "0 0 6 * * 7-7", "At 06:00, every day"),
    ("spring", "0 0 6 * * 0L,TUE#3", "At 06:00, on the 3rd Tuesday of the month and the last Sunday of the month"),
    ("spring", "0 0 6 2,L-1 * ?", "At 06:00, on the 2nd and 2nd-to-last day of the month"),
    ("spring", "0 */90 6 * * *", "At 06:00, every day"),
    ("spring", "@Weekly", "At 00:00, on Sunday"),
    ("ncrontab", "0 6 2 * 1", "At 06:00, on the 2nd day of the month when that is Monday"),
    ("ncrontab", "0 0 6 * * 5-3", "At 06:00, on Wednesday through Friday"),
    ("ncrontab", "0 0 6 * * 3/1", "At 06:00, on Wednesday through Saturday"),
    ("ncrontab", "0 0 6 * * 3/2", "At 06:00, on Wednesday and Friday"),
    ("ncrontab", "0 0 6 * Ma,Sept T,Th", "At 06:00, on Tuesday and Thursday, in March and September"),
    ("quartz", "0 0 6 ? * 3", "At 06:00, on Tuesday"),
    ("quartz", "0 0 6 ? * L", "At 06:00, on Saturday"),
    ("quartz", "0 0 6 ? * 7-2", "At 06:00, on Monday, Saturday and Sunday"),
    ("quartz", "0 0 6 ? * 1#4 2030", "At 06:00, on the 4th Sunday of the month, in 2030"),
    ("quartz", "0 0 21-4/3 * * ?", "At 00:00, 03:00 and 21:00, every day"),
    ("quartz", "0 /20 * * * ?", "Every 20 minutes"),
    ("quartz", "0 5/0 6,,7, * * ?", "At 06:05 and 07:05, every day"),
    ("quartz", "0 0 6 ? FEB/3 MON-FRI/2", "At 06:00, on Monday through Friday, in February"),
    ("quartz", "0 0 6 ? JULY MONDAY-FRIDAY", "At 06:00, on Monday, in July"),
    ("quartz", "0 0 6 l-3w * ?", "At 06:00, on the weekday nearest the 4th-to-last day of the month"),
    ("quartz", "0 0 6 * * ? */4", "At 06:00, every day, in every 4th year from 1970 through 2198"),
    ("quartz", "0 0 6 * * ? 2020-2999", "At 06:00, every day, in 2020 through 2199"),
    ("aws", "cron(15 6 ? * 6L 2028,2030)", "At 06:15, on the last Friday of the month, in 2028 and 2030"),
    ("aws", "15 6 LW NOV-JAN ? *", "At 06:15, on the last weekday of the month, in January, November and December"),
    ("aws", "cron(15 6 ? * MONDAY *)", "At 06:15, on Monday"),
    ("aws", "rate(1 day)", "Every 24 hours of elapsed time, from 1 January 2027 at 00:00"),
    ("aws", "rate(90 minutes)", "Every 1 hour and 30 minutes of elapsed time, from 1 January 2027 at 00:00"),
    ("aws", "at(2027-03-04T05:06:07)", "Once, on 4 March 2027 at 05:06:07"),
    ("robfig", "0 6 */15 * 1", "At 06:00, on the 1st, 16th and 31st day of the month and also on Monday"),
    ("robfig", "0 6 2,* * 1", "At 06:00, on Monday"),
    ("robfig", "0 6 ?/1 * 1", "At 06:00, on Monday"),
    ("robfig", "30 0 6 ? ? 4/2", "At 06:00:30, on Thursday and Saturday"),
    ("robfig", "@every 1.5h1ms", "Every 1 hour and 30 minutes of elapsed time, from 1 January 2027 at 00:00"),
    ("robfig", "@every 200ms", "Every second of elapsed time, from 1 January 2027 at 00:00"),
    ("systemd", "Quarterly", "At 00:00, on the 1st day of the month, in January, April, July and October"),
    ("systemd", "minutely utc", "Every minute"),
    ("systemd", "Wednesday,Fri-Sat, 6:5", "At 06:05, on Wednesday, Friday and Saturday"),
    ("systemd", "Sun 30-*-8", "At 00:00, on the 8th day of the month when that is Sunday, in 2030"),
    ("systemd", "*~5/2", "At 00:00, on the 5th-to-last, 3rd-to-last and last day of the month"),
    ("systemd", "*~1..4/2", "At 00:00, on the 3rd-to-last and last day of the month"),
    ("systemd", "6..25/10:00:07.000", "At 06:00:07 and 16:00:07, every day"),
    ("systemd", "@1900000000 Asia/Tokyo", "Once, on 17 March 2030 at 17:46:40"),
]  # fmt: skip


@pytest.mark.parametrize(("dialect", "text", "english"), MEANINGS)
def test_an_expression_means_what_it_means_in_its_dialect(dialect, text, english):
    assert series_of(dialect, text).describe() == f"{english} (UTC)"


@pytest.mark.parametrize(
    ("dialect", "text", "words"),
    [
        ("spring", "0 6 * * *", "takes 6 fields"),
        ("spring", "0 0 22-2 * * *", "hour field: the range '22-2' runs backwards"),
        ("spring", "0 0 6 * * MONDAY", "day-of-week"),
        ("spring", "0 0 6 l * *", "capitals"),
        ("spring", "0 0 6 L-28 * *", "1 to 27"),
        ("spring", "0 0 6 1 * MON#2", "never fires"),
        ("spring", "-", "pause"),
        ("ncrontab", "0 0 6 * * 7", "0 to 6"),
        ("ncrontab", "0 0 6 ? * 1", "day-of-month"),
        ("ncrontab", "@daily", "5 fields"),
        ("quartz", "0 0 6 * * *", "must be ?"),
        ("quartz", "0 0 6 ? * ?", "must be ?"),
        ("quartz", "0 0 6 ? * 0", "1 to 7"),
        ("quartz", "0 0/60 6 * * ?", "at most 59"),
        ("quartz", "0 0 6 ? * MON-6", "two numbers or two names"),
        ("quartz", "0 0 6 1,L * ?", "one day"),
        ("quartz", "0 0 6 1W,15W * ?", "one day"),
        ("quartz", "0 0 6 L-30W * ?", "0 to 27"),
        ("quartz", "0 0 6 ? * 2#1,6", "one weekday"),
        ("quartz", "0 0 6 ? * 4L,", "one weekday"),
        ("quartz", "0 0 6 * * ? 2030-2028", "backwards"),
        ("quartz", "0 0 6 29 2 ? 2029-2031", "never fires"),
        ("quartz", "0 0 6 * * ? 30", "never fires"),
        ("aws", "cron(0 6 * * ?)", "takes 6 fields"),
        ("aws", "cron(0 6 * * ? 2200)", "1970 to 2199"),
        ("aws", "cron(0 6 1 JAN/3 ? *)", "does not say what 'jan/3' means"),
        ("aws", "cron(0 6 1 2-MAY ? *)", "two numbers or two names"),
        ("aws", "cron(0 6 * * ? *", "written just so"),
        ("aws", "rate(30 seconds)", "minutes, hours or days"),
        ("aws", "rate(0 hours)", "from 1"),
        ("aws", "at(2027-03-04T05:06:07Z)", "date and time"),
        ("aws", "at(2027-02-30T05:06:07)", "recurrence.cron: the date or time"),
        ("robfig", "0 6 * * 7", "0 to 6"),
        ("robfig", "0 6 L * *", "day-of-month"),
        ("robfig", "0 6 * * SAT-SUN", "backwards"),
        ("robfig", "@DAILY", "not a macro"),
        ("robfig", "@every 1d", "duration"),
        ("robfig", "@every 9999999h", "292 years"),
        ("robfig", "TZ=Local 0 6 * * *", "not an IANA time zone"),
        ("systemd", "*:*/5", "lone *"),
        ("systemd", "*:0/60", "too long"),
        ("systemd", "Sat..Mon", "backwards"),
        ("systemd", "*:*:1..1", "shorter than a second"),
        ("systemd", "*~29", "1 to 28"),
        ("systemd", "06:00:00.5", "whole seconds"),
        ("systemd", "06:00 *-*-*", "in that order"),
        ("systemd", "daily CEST", "not an IANA time zone"),
        ("systemd", "*-02-30", "never fires"),
        ("systemd", "nightly", "not a weekday"),
        ("vixie", "0 6 * * *", "recurrence.dialect: 'vixie' is not a dialect"),
    ],
)
def test_what_a_dialect_cannot_read_is_refused_with_the_cause(dialect, text, words):
    assert words in refusal(dialect, text)


@pytest.mark.parametrize(
    ("dialect", "text", "days", "aside"),
    [
        ("unix", "0 0 31W * *", ["01-29", "03-31", "05-31"], "of the month (UTC)"),
        ("aws", "0 0 31W * ? *", ["01-29", "03-31", "05-31"], "of the month (UTC)"),
        ("spring", "0 0 0 31W * ?", ["03-31", "05-31", "07-30"], "not for the 31st when that is a Sunday that ends"),
        ("quartz", "0 0 0 31W * ?", ["01-29", "03-31", "04-30"], "or the 30th, if it is a Friday that ends the month"),
    ],
)
def test_the_nearest_weekday_at_a_months_end_is_the_dialects_own(dialect, text, days, aside):
    assert [fire[5:10] for fire in fires(dialect, text, 3)] == days
    assert aside in series_of(dialect, text).describe()


def test_quartz_takes_a_friday_for_a_day_that_february_lacks_only_if_it_leaves_out_january():
    assert fires("quartz", "0 0 0 29W * ? 2031", 2) == ["2031-01-29 00:00", "2031-03-28 00:00"]
    assert fires("quartz", "0 0 0 29W 2,3 ? 2031", 2) == ["2031-02-28 00:00", "2031-03-28 00:00"]


def test_a_day_that_the_original_misses_by_a_fault_in_its_search_fires():
    assert fires("systemd", "*-1/11", 1, after="2026-12-24T00:00Z") == ["2027-01-01 00:00"]
    assert fires("spring", "0 0 0 1W * *", 1, after="2028-01-02T00:00Z") == ["2028-01-03 00:00"]


def test_a_rule_with_years_skips_the_others_and_ends():
    assert fires("quartz", "0 0 6 29 2 ? 2020-2033", 5) == ["2028-02-29 06:00", "2032-02-29 06:00"]
    assert fires("aws", "cron(* * * * ? 2026)", 1, zone="Europe/Paris") == []


def test_a_zone_in_the_text_serves_and_must_agree_with_a_given_one():
    assert fires("systemd", "Mon 06:00 Asia/Tokyo", 1) == ["2027-01-03 21:00"]
    assert fires("robfig", "TZ=Asia/Tokyo @monthly", 1) == ["2027-01-31 15:00"]
    assert "the schedule's zone is UTC" in refusal("systemd", "daily Asia/Tokyo", "UTC")


def test_clock_changes_follow_our_rules_in_every_dialect():
    gap, repeat = ({"after": after, "zone": "America/New_York"} for after in ("2027-03-14T05:00Z", "2027-11-07T05:00Z"))
    assert fires("quartz", "0 30 2 * * ?", 1, **gap) == ["2027-03-14 07:00"]
    assert fires("spring", "0 30 1 * * *", 2, **repeat) == ["2027-11-07 05:30", "2027-11-08 06:30"]
    assert fires("systemd", "*:30", 2, **repeat) == ["2027-11-07 05:30", "2027-11-07 06:30"]


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("0 0 6 ? * 3", 'With spring or robfig: "At 06:00, on Wednesday". With quartz: "At 06:00, on Tuesday".'),
        ("0 0 6 * * ? 2030", 'With quartz: "At 06:00, every day, in 2030".'),
        ("0 6 * * ? *", 'With aws: "At 06:00, every day". With robfig: "At minute 6 of every hour".'),
        (
            "0 6 30 2 */6",
            'With robfig: "At 06:00, on the 30th day of the month and also on Saturday and Sunday, in February".',
        ),
        ("rate(5 minutes)", 'With aws: "Every 5 minutes of elapsed time".'),
        ("TZ=UTC @every 2h", 'With robfig: "Every 2 hours of elapsed time".'),
        ("Mon 06:00 Asia/Tokyo", 'With systemd: "At 06:00, on Monday".'),
    ],
)
def test_a_refusal_without_a_dialect_names_those_that_read_the_text(text, readings):
    assert refusal(None, text).endswith(f"as another scheduler does. {readings}")


def test_a_refusal_names_no_dialect_if_none_reads_the_text():
    assert "dialect" not in refusal(None, "0 25 * * *")


@pytest.mark.parametrize(
    ("recurrence", "field"),
    [
        ({"every": "PT1H", "anchor": START, "dialect": "aws"}, "recurrence.dialect"),
        ({"cron": "0 6 * * ? *", "anchor": START, "dialect": "aws"}, "recurrence.anchor"),
    ],
)
def test_a_dialect_goes_only_with_cron_and_an_anchor_only_with_an_interval(recurrence, field):
    with pytest.raises(InvalidInput) as raised:
        parse(recurrence)
    assert raised.value.faults[0][0] == field


@pytest.mark.parametrize("dialect", [None, "spring", "ncrontab", "quartz", "aws", "robfig", "systemd"])
def test_damaged_text_is_read_or_refused_and_never_crashes(dialect):
    writer, read = Writer(dialect or "unix"), 0
    scraps = ["", " ", "\0", "²", "٣", "İ", "9" * 300, "..", *"*?/-,#LW~:@()=.0"]
    for _ in range(600):
        text = getattr(writer, dialect if dialect not in (None, "ncrontab") else "robfig")()
        at = writer.randrange(len(text) + 1)
        text = text[:at] + writer.choice(scraps) + text[at + writer.choice((0, 1, 1, 99)) :]
        try:
            series = series_of(dialect, text)
        except InvalidInput as error:
            assert error.faults[0][1].isprintable()
        else:
            read += 1
            series.next_after(datetime.fromisoformat(START))
            assert series.describe()[0].isupper()
    assert read > 10


def test_a_line_of_a_systemd_timer_is_read_with_its_key():
    assert fires("systemd", "OnCalendar=Mon..Fri 09:00 Europe/Berlin", 2) == ["2027-01-01 08:00", "2027-01-04 08:00"]
