"""Runs that move to another day."""

import json

import pytest

from schemas.errors import InvalidInput
from tests.support.world import at
from tests.worker.may_2027 import PAYROLL, closed, live_until, story, summary, world_in_may


@pytest.fixture
async def world(database_url):
    async with world_in_may(database_url) as world:
        yield world


async def test_a_moved_run_has_its_original_in_its_events_and_explain_answers_for_both_times(world):
    await closed(world, "05-31")
    await world.put(**PAYROLL)
    assert (await world.explain("2027-05-31T09:00:00Z")).verdict == "upcoming"
    await live_until(world, "06-01T12:00")
    assert await story(world) == ["05-28 succeeded from 05-31"]
    for kind in ("triggered", "run.started", "run.succeeded"):
        (data,) = await world.data(kind)
        assert (data["scheduled_at"], data["moved_from"]) == ("2027-05-28T09:00:00Z", "2027-05-31T09:00:00Z")

    await closed(world)  # History is explained by the revision of its own time.
    original = await world.explain("2027-05-31T09:00:00Z")
    assert (original.verdict, original.moved_to) == ("succeeded", at("2027-05-28T09:00:00Z"))
    assert original.summary.startswith(
        "09:00 on 31 May 2027 in UTC is 2027-05-31T09:00:00Z; it was moved to 09:00 on 28 May 2027 "
        "(2027-05-28T09:00:00Z), because 31 May is the Spring bank holiday in `uk` (on_excluded=previous); "
        "there it ran at 09:00 and succeeded;"
    )
    assert "moved from 09:00 on 31 May 2027" in await summary(world, "05-28")
    assert "31 May is the Spring bank holiday in `uk`" in await summary(world, "05-28")


async def test_a_queued_run_keeps_its_original(world):
    await closed(world, "05-31")
    await world.put(**PAYROLL, jitter_s=600)
    await live_until(world, "05-28T12:00")
    assert [data["moved_from"] for data in await world.data("triggered")] == ["2027-05-31T09:00:00Z"]


async def test_instants_that_land_together_are_one_run_that_counts_once(world):
    await world.put(cron="0 9 * * FRI,SAT,SUN", calendars=["uk"], on_excluded="next", max_runs=3)
    await live_until(world, "06-01T12:00")
    assert await story(world) == ["05-21 succeeded", "05-24 succeeded from 05-22", "05-28 succeeded"]
    for day in ("05-22", "05-23", "05-24"):
        assert "2027-05-22T09:00:00Z and 2027-05-23T09:00:00Z land together" in await summary(world, day)


async def test_skip_with_an_offset_skips_an_excluded_original_and_counts_from_the_others(world):
    await closed(world, "05-31")
    await world.put(cron="0 9 28,31 5 *", calendars=["uk"], offset_days=1)
    await live_until(world, "06-03T12:00")
    assert await story(world) == ["05-31 calendar", "06-01 succeeded from 05-28"]
    assert "31 May is the Spring bank holiday in `uk`" in await summary(world, "05-31")


async def test_bounds_apply_to_the_original_and_a_pause_to_the_moved_time(world):
    await closed(world, "05-31")
    terms = PAYROLL | {"on_excluded": "next"}
    await world.put(**terms, ends_at="2027-05-31T23:59:59Z")
    await world.put("late-start", **terms, starts_at="2027-06-01T00:00:00Z")
    await world.put("paused", **terms)
    await live_until(world, "05-31T12:00")
    await world.pause("paused")
    await live_until(world, "06-01T12:00")
    await world.resume("paused")
    await live_until(world, "06-02T12:00")
    assert [await story(world, name) for name in ("job", "late-start", "paused")] == [
        ["06-01 succeeded from 05-31"],
        [],
        [],
    ]
    assert (await world.explain("2027-05-31T09:00:00Z", "paused")).verdict == "paused"
    assert "before starts_at" in await summary(world, "05-31", "late-start")


async def test_a_one_off_moves_and_is_refused_if_its_moved_time_has_passed(world):
    await live_until(world, "05-21T12:00")
    with pytest.raises(InvalidInput, match="2027-05-21T09:00:00Z is in the past"):
        await world.put(at="2027-05-22T09:00", calendars=["uk"], on_excluded="previous")
    await world.put(at="2027-05-22T09:00", calendars=["uk"], on_excluded="next")
    await closed(world, "05-24")
    await live_until(world, "05-26T12:00")
    assert await story(world) == ["05-25 succeeded from 05-22"]


async def test_a_schedule_created_between_the_two_times_runs_if_the_moved_time_is_still_to_come(world):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    await world.put("too-late", **PAYROLL)
    await live_until(world, "05-31T12:00")
    await world.put(**PAYROLL | {"on_excluded": "next"})
    await live_until(world, "06-02T12:00")
    assert (await story(world), await story(world, "too-late")) == (["06-01 succeeded from 05-31"], [])
    assert "the schedule was only created at" in await summary(world, "05-31", "too-late")


async def test_a_schedule_that_never_moved_a_run_has_no_placement(world):
    await world.put(cron="0 9 * * *", calendars=["uk"])
    await world.put(cron="0 10 * * *", calendars=["uk"])
    await closed(world, "05-31")
    assert await world.sql("SELECT 1 FROM trigger_placement") == []


async def test_a_kept_run_keeps_its_wall_time_through_a_tzdata_update(world):
    await world.put(**PAYROLL)
    await live_until(world, "05-28T12:00")
    await closed(world, "05-31")
    # As older rules would have stored it, had they put the zone an hour ahead.
    earlier = at("2027-05-31T08:00:00Z")
    stored = [[int(earlier.timestamp()), int(earlier.timestamp()) + 1, 0, 3600, 3600]]
    await world.sql("UPDATE trigger_placement SET carried = %s WHERE replaced_at IS NULL", json.dumps(stored))
    await world.sql("UPDATE due_index_row SET next_instant = %s, tzdata_version = '2022a'", earlier)
    await world.finish("retime")
    await live_until(world, "06-01T12:00")
    assert [run["scheduled_instant"] for run in await world.runs()] == [at("2027-05-31T09:00:00Z")]


async def test_a_schedule_deletes_itself_only_after_its_last_run_has_moved_and_run(world):
    terms = PAYROLL | {"on_excluded": "next", "ends_at": "2027-05-31T12:00:00Z"}
    await world.put(**terms, delete_when_done=True)
    await closed(world, "05-31")
    await live_until(world, "05-31T18:00")
    await closed(world, "05-31", "06-01")
    await live_until(world, "06-01T18:00")
    assert (await world.trigger())["state"] == "live"
    await live_until(world, "06-02T12:00")
    assert await story(world) == ["06-02 succeeded from 05-31"]
    assert (await world.trigger())["state"] == "deleted"
