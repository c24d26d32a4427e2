"""Where a calendar's dates come from, and when they run out."""

import asyncio

from tests.support.api import T
from tests.support.calendar_files import ics

UK = f"{T}/calendars/uk"
FILES = f"{T}/calendar-files"
ENGLAND = {"holidays": [{"country": "GB", "subdivision": "ENG"}], "weekly": [{"days": ["sat", "sun"]}]}


async def test_holidays_are_excluded_unless_they_are_working_dates(api):
    content = ENGLAND | {"working_dates": ["2027-03-27", "2027-03-29"]}
    saved = await api.put(UK, content)
    assert (saved["holidays"], saved["last_date"], saved["warnings"]) == (ENGLAND["holidays"], "2100-12-31", [])
    assert (saved["coming_holidays"]["2027-03-26"], saved["coming_holidays"].get("2027-03-29")) == ("Good Friday", None)
    assert (await api.put(UK, content))["revision"] == 1
    daily = {"recurrence": {"cron": "0 9 * * *"}, "after": "2027-03-26T00:00:00Z", "count": 2}
    for path, calendar in [(f"{T}/preview", "uk"), ("/v1/preview", content)]:
        instants = (await api.post(path, daily | {"calendars": [calendar]}))["instants"]
        assert instants == ["2027-03-27T09:00:00Z", "2027-03-29T09:00:00Z"]


async def test_a_bad_source_of_holidays_is_named_and_nothing_is_stored(api):
    assert "holidays[1].country: 'ZZ'" in (
        await api.put(UK, {"holidays": [{"country": "US"}, {"country": "ZZ"}]})
    ).refused(422)
    assert "one of country and market" in (await api.put(UK, {"holidays": [{}]})).refused(422)
    (await api.get(UK)).refused(404)


async def test_a_market_may_stand_beside_the_holidays_and_is_stored_as_one_of_them(api):
    saved = await api.put(UK, {"market": "NYSE"})
    assert (saved["holidays"], saved["coming_holidays"]["2027-03-26"]) == ([{"market": "NYSE"}], "Good Friday")
    assert (await api.put(UK, {"market": "nyse", "holidays": saved["holidays"]}))["revision"] == 1
    assert (await api.put(UK, ENGLAND | {"market": "XECB"}))["holidays"] == [*ENGLAND["holidays"], {"market": "XECB"}]
    refusal = (await api.put(UK, {"market": "Camden"})).refused(422)
    assert "market: 'Camden'" in refusal
    assert "holidays[" not in refusal


async def test_a_calendar_warns_before_it_runs_out_of_dates(api):
    [warning] = (await api.put(UK, {"dates": ["2027-02-01"]}))["warnings"]
    assert "uk runs out of dates on 1 February 2027" in warning
    assert (await api.items(f"{T}/calendars"))[0]["warnings"] == [warning]
    assert "ran out of dates" in (await api.put(UK, {"dates": ["2026-12-25"]}))["warnings"][0]
    for content in [
        {"dates": ["2027-02-01", "2027-12-25"]},
        {"dates": ["2027-02-01"], "covers_until": "2027-12-31"},
        {"ranges": [{"from": "2027-02-01T22:00", "to": "2027-02-02T06:00"}]},
    ]:
        assert (await api.put(UK, content))["warnings"] == []


async def test_a_file_is_read_and_nothing_is_stored(api):
    expected = {"dates": ["2027-05-01"], "ranges": [], "names": {"2027-05-01": "Fête"}, "notes": []}
    for text in [ics("DTSTART;VALUE=DATE:20270501 SUMMARY:Fête"), "Date;Name\r\n01/05/2027;Fête\r\n"]:
        assert (await api.post(FILES, {"text": "\ufeff" + text, "date_order": "day_first"})).json == expected
    assert await api.items(f"{T}/calendars") == []


async def test_a_rule_that_never_ends_its_search_is_refused_while_other_requests_are_answered(api):
    endless = ics("DTSTART:20270101T090000 RRULE:FREQ=SECONDLY;BYSETPOS=2;BYDAY=MO SUMMARY:Endless")
    reading = asyncio.ensure_future(api.post(FILES, {"text": endless}))
    assert (await api.put(UK, {})).status == 201
    assert not reading.done()
    assert "the event 'Endless' takes too long" in (await reading).refused(422)


async def test_a_schedule_that_outlasts_its_calendar_s_dates_has_a_warning(api):
    await api.put(UK, {"dates": ["2027-02-01"]})
    job, daily = f"{T}/schedules/job", {"recurrence": {"cron": "0 9 * * *"}, "calendars": ["uk"]}
    [warning] = (await api.put(f"{job}?dry_run=true", daily))["warnings"]
    assert "uk runs out of dates on 1 February 2027" in warning
    assert (await api.post(f"{T}/apply", {"schedules": [daily | {"name": "job"}]}))["warnings"] == {"job": [warning]}
    assert (await api.put(job, daily))["warnings"] == (await api.items(f"{T}/schedules"))[0]["warnings"] == [warning]
    for ending in [{"ends_at": "2027-01-20T00:00:00Z"}, {"recurrence": {"at": "2027-01-20T00:00:00Z"}}]:
        assert (await api.put(job, daily | ending))["warnings"] == []
