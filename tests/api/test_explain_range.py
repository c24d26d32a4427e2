"""Explaining a day or a range, and times as people type them."""

import pytest

from tests.support.api import T

S = f"{T}/schedules/job"


async def story(api, first, to=None):
    """Return each entry in a line. Pages of one entry must give the same."""
    period = {"from": first} | ({"to": to} if to else {})
    items = await api.items(f"{S}/explanations", **period)
    assert await api.items(f"{S}/explanations", limit=1, **period) == items
    through = [f"..{item['through'][11:16]}Z" if item["through"] != item["at"] else "" for item in items]
    return [f"{item['local'][8:16]}{end} {item['verdict']}" for item, end in zip(items, through, strict=True)]


async def test_a_day_has_its_runs_pauses_missed_stretches_and_what_is_still_to_come(live):
    api, world, _ = live
    await world.put(cron="0 * * * *", zone="Europe/Berlin", missed_policy="skip")
    await world.go(to="09:00:00")
    await world.pause(reason="incident")
    world.move(to="14:30:00")
    await world.resume()
    await world.backfill("12:00:00", "12:00:00")
    await world.run_now()
    await world.go()
    await world.go(to="20:10:00")

    assert await story(api, "2027-01-05") == [
        "05T10:00 succeeded",
        "05T11:00..11:00Z paused",
        "05T13:00 succeeded",
        "05T14:00..14:00Z paused",
        "05T15:30 succeeded",
        "05T16:00..20:00Z skipped",
        "05T22:00 upcoming",
        "05T23:00 upcoming",
    ]
    assert await story(api, "2027-01-05 18:30", "2027-01-05T19:00:00Z") == ["05T19:00..19:00Z skipped"]
    between = await api.get(f"{S}/explain", at="2027-01-05 11:20")
    assert (between["verdict"], between["in_pause"]) == ("not_due", True)
    assert (
        'it was in a pause, as operator paused the schedule at 2027-01-05T09:00:00Z with the reason "incident"'
        in between["summary"]
    )


async def test_a_range_covers_each_schedule_that_had_the_name_and_says_why_it_is_empty(live):
    api, world, _ = live
    await world.put(cron="0 9 * * *")
    await world.go(to="09:00:00")
    deleted = f"{T}/schedules/{(await api.get(S))['id']}"
    await world.delete()
    world.move(days=2, hours=1)
    await world.put(cron="0 12 * * *", max_runs=1)

    assert await story(api, "2027-01-01", "2027-01-31") == [
        "05T09:00 succeeded",
        "07T12:00 upcoming",
        "08T12:00..12:00Z not_due",
    ]
    assert len(await api.items(f"{deleted}/explanations?from=2027-01-01&to=2027-01-31")) == 1
    assert "was only created at" in (await api.get(f"{S}/explanations?from=2027-01-02"))["summary"]
    world.move(days=100)
    assert (await story(api, "2027-01-06", "2027-01-07")) == ["07T12:00 expired"]


async def test_a_moved_run_is_explained_on_both_of_its_days(api):
    await api.put(f"{T}/calendars/off", {"dates": ["2027-01-11"]})
    await api.put(S, {"recurrence": {"cron": "0 9 * * 1"}, "calendars": ["off"], "on_excluded": "next"})
    (original,), (moved,) = [await api.items(f"{S}/explanations", **{"from": f"2027-01-{day}"}) for day in (11, 12)]
    assert (original["moved_to"], moved["at"], moved["verdict"]) == ("2027-01-12T09:00:00Z",) * 2 + ("upcoming",)


async def test_a_day_on_which_the_clock_changes_is_whole(api):
    await api.put(S, {"recurrence": {"every": "PT1H", "anchor": "2027-01-01T00:00:00Z"}, "zone": "Europe/Berlin"})
    assert [len(await api.items(f"{S}/explanations", **{"from": day})) for day in ("2027-03-28", "2027-10-31")] == [
        23,
        25,
    ]


async def test_a_time_is_read_as_people_type_it_and_a_skipped_one_says_when_it_will_run(api):
    await api.put(S, {"recurrence": {"cron": "30 2 * * *"}, "zone": "Europe/Berlin"})
    assert (await api.get(f"{S}/explain", at="2027-03-28 2:30"))["summary"] == (
        "02:30 did not exist on 28 March 2027 in Europe/Berlin; it is still to come, and will run at 03:00 (version 1)."
    )
    for typed in ("2027-03-27 02:30 +01:00", " 2027-03-27  1:30:00 utc", "2027-03-27t2:30+0100"):
        assert (await api.get(f"{S}/explain", at=typed))["verdict"] == "upcoming"


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("", "from"),
        ("from=2027-02-30", "from"),
        ("from=0001-01-01", "from"),
        ("from=2027-01-05&to=9999-12-31", "to"),
        ("from=2027-01-05&to=2027-01-04", "to"),
        ("from=2027-01-05&to=2029-01-04", "to"),
        ("from=2027-01-05&cursor=OTk5OTk5OTk5OTk5OTk5OTk5", "cursor"),
    ],
)
async def test_a_bad_range_names_its_field(api, query, field):
    await api.put(S, {"recurrence": {"cron": "30 2 * * *"}})
    reply = await api.get(f"{S}/explanations?{query}")
    assert (reply.status, [fault["field"] for fault in reply.json["errors"]]) == (422, [field])
