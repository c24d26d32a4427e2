"""Moves and revisions through the API. The clock shows Tuesday 5 January 2027."""

from scheduler.operations import calendar_previews
from tests.support.api import T

UK = f"{T}/calendars/uk"
WEEKEND = {"weekly": [{"days": ["sat", "sun"]}]}
MONTH_END = {"recurrence": {"cron": "0 9 L * *"}, "calendars": ["uk"]}


async def test_a_preview_next_run_at_and_a_dry_run_agree_on_where_a_run_moves(api):
    await api.put(UK, WEEKEND)
    terms = MONTH_END | {"on_excluded": "modified_next", "offset_days": -1}
    preview = await api.post(f"{T}/preview", terms | {"count": 2})
    assert [(each["instant"], each["moved_from"]) for each in preview["details"]] == [
        ("2027-01-28T09:00:00Z", "2027-01-31T09:00:00Z"),
        ("2027-02-25T09:00:00Z", "2027-02-28T09:00:00Z"),
    ]
    assert (await api.post("/v1/preview", terms | {"count": 2, "calendars": [WEEKEND]})).json == preview.json
    saved = await api.put(f"{T}/schedules/job", terms)
    assert (saved["next_run_at"], saved["summary"]) == ("2027-01-28T09:00:00Z", preview["description"])
    edit = await api.patch(f"{T}/schedules/job?dry_run=true", {"offset_days": 0})
    assert (edit["removed"][0], edit["added"][0]) == ("2027-01-28T09:00:00Z", "2027-01-29T09:00:00Z")
    explained = await api.get(f"{T}/schedules/job/explain?at=2027-01-31T09:00")
    assert (explained["verdict"], explained["moved_to"]) == ("upcoming", "2027-01-28T09:00:00Z")


async def test_an_offset_without_calendars_counts_every_day_and_says_so(api):
    saved = await api.put(f"{T}/schedules/job", {"recurrence": {"cron": "0 9 8 * *"}, "offset_days": 1})
    assert saved["next_run_at"] == "2027-01-09T09:00:00Z"
    assert "every day is a working day" in saved["warnings"][0]


async def test_an_offset_under_skip_says_that_an_excluded_day_has_no_run(api):
    await api.put(UK, WEEKEND)
    preview = await api.post(f"{T}/preview", MONTH_END | {"offset_days": 2, "count": 1})
    assert preview["description"].endswith("; if excluded, skipped; otherwise 2 working days later")
    assert (preview["instants"], preview["excluded"][0]) == (["2027-04-02T09:00:00Z"], "2027-01-31T09:00:00Z")


async def test_bad_moves_are_refused_by_name(api):
    await api.put(UK, {"ranges": [{"from": "2020-01-01", "to": "2040-01-01"}]})
    for path, send in ((f"{T}/schedules/job", api.put), (f"{T}/preview", api.post)):
        assert "calendar uk leaves no day" in (await send(path, MONTH_END | {"on_excluded": "next"})).refused(422)
        assert "on_excluded" in (await send(path, MONTH_END | {"on_excluded": "nearest"})).refused(422)
        assert "offset_days" in (await send(path, MONTH_END | {"offset_days": 101})).refused(422)
    windows = [
        {"from": f"2027-02-01T{n // 60:02}:{n % 60:02}", "to": f"2027-02-01T{n // 60:02}:{n % 60:02}:30"}
        for n in range(300)
    ]
    await api.put(UK, {"ranges": windows})
    assert "times of day" in (await api.put(f"{T}/schedules/job", MONTH_END | {"on_excluded": "next"})).refused(422)


async def test_a_dry_run_lists_what_moves_or_is_skipped_and_changes_nothing(api):
    await api.put(UK, WEEKEND)
    await api.put(f"{T}/schedules/moving", MONTH_END | {"on_excluded": "previous"})
    await api.put(f"{T}/schedules/skipping", MONTH_END | {"recurrence": {"cron": "0 9,17 * * *"}})
    edited = WEEKEND | {"dates": ["2027-01-29"]}
    answer = await api.put(f"{UK}?dry_run=true", edited)
    assert (answer["outcome"], answer["schedules"], answer["truncated"]) == ("updated", 2, False)
    assert [tuple(move.values()) for move in answer["moves"]] == [
        ("moving", *["2027-01-31T09:00:00Z"] * 2, "2027-01-29T09:00:00Z", "2027-01-28T09:00:00Z", False),
        ("skipping", "2027-01-29T09:00:00Z", "2027-01-29T17:00:00Z", "2027-01-29T09:00:00Z", None, False),
    ]
    assert (await api.get(UK))["revision"] == 1
    assert (await api.put(f"{UK}?dry_run=true", WEEKEND))["outcome"] == "unchanged"
    everything = await api.put(f"{UK}?dry_run=true", {})
    assert (len(everything["moves"]) <= 2 * calendar_previews.MAX_CHANGES_PER_SCHEDULE, everything["truncated"]) == (
        True,
        True,
    )

    await api.put(UK, edited)
    assert (await api.get(f"{T}/schedules/moving"))["next_run_at"] == "2027-01-28T09:00:00Z"


async def test_revisions_are_listed_newest_first_also_across_a_deletion(api):
    (await api.get(f"{UK}/revisions")).refused(404)
    for dates in (["2027-05-03"], ["2027-05-31"]):
        await api.put(UK, {"dates": dates})
    await api.delete(UK)
    await api.put(UK, {})
    listed = await api.items(f"{UK}/revisions", limit=2)
    assert [(each["revision"], each["dates"], bool(each["superseded_at"])) for each in listed] == [
        (1, [], False),
        (2, ["2027-05-31"], True),
        (1, ["2027-05-03"], True),
    ]
