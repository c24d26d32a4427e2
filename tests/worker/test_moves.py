"""Runs that move, through edits of their calendars and schedules. 31 May 2027 is a Monday and a holiday."""

import json
from datetime import timedelta

import pytest

from scheduler.operations import calendar_moves, calendars, lifecycle
from scheduler.storage import calendars as stored_calendars
from schemas.errors import Conflict, InvalidInput
from schemas.vocabulary import SYSTEM_ACTOR
from tests.support.calendars import save_calendar
from tests.support.world import TENANT, at, open_world

MAY_31 = {"2027-05-31": "the Spring bank holiday"}
PAYROLL = {"cron": "0 9 LW * *", "calendars": ["uk"], "on_excluded": "previous"}


@pytest.fixture
async def world(database_url):
    async with open_world(database_url, "2027-05-20T12:00:00Z") as world:
        await closed(world)
        yield world
        assert await world.faults() == []


async def closed(world, *dates, operation=calendars.save):
    content = {"weekly": [{"days": ["sat", "sun"]}], "dates": [f"2027-{day}" for day in dates], "names": MAY_31}
    return await save_calendar(world, "uk", content, operation=operation)


async def live_until(world, when):
    """Let the worker meet every 09:00 up to then on time."""
    end = at(f"2027-{when}:00Z")
    morning = world.now.replace(hour=9, minute=0, second=0, microsecond=0)
    while morning <= end:
        if morning > world.now:
            await world.go(to=morning)
        morning += timedelta(days=1)
    await world.go(to=end)


async def story(world, name="job"):
    """Each run in a line, such as "05-28 succeeded from 05-31"."""
    return [
        f"{run['scheduled_instant']:%m-%d} {run['cause'] or run['state']}"
        + (f" from {run['moved_from']:%m-%d}" if run["moved_from"] else "")
        for run in await world.runs(name)
    ]


async def summary(world, day, name="job"):
    return (await world.explain(f"2027-{day}T09:00:00Z", name)).summary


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


async def test_a_new_holiday_that_would_move_a_run_into_the_past_leaves_it_at_its_time(world):
    await world.put(**PAYROLL, missed_policy="skip")
    await live_until(world, "05-28T12:00")
    ((_, change),) = (await closed(world, "05-31", operation=calendars.dry_run)).runs
    assert (change.before, change.after, change.kept) == (at("2027-05-31T09:00:00Z"),) * 2 + (True,)
    await closed(world, "05-31")
    await world.put(**PAYROLL, payload="edited")
    await live_until(world, "06-01T12:00")
    assert await story(world) == ["05-31 succeeded"]
    assert "an edit would have moved it into the past" in await summary(world, "05-31")


@pytest.mark.parametrize(
    "edit", [None, {"payload": 2}, {"on_excluded": "skip"}, {"on_excluded": "next"}, {"offset_days": 2}]
)
async def test_no_edit_repeats_a_run_that_went_early(world, edit):
    await closed(world, "05-31")
    await world.put(**PAYROLL)
    await live_until(world, "05-28T12:00")
    if edit:
        await world.put(**PAYROLL | edit)
    for dates in [(), ("05-31",), ()]:
        await closed(world, *dates)
        await world.go(60)
    await live_until(world, "06-04T12:00")
    assert await story(world) == ["05-28 succeeded from 05-31"]


@pytest.mark.parametrize(
    ("edit", "day"),
    [
        (None, "06-01"),
        ({"payload": 2}, "06-01"),
        ({"on_excluded": "skip"}, "06-01"),
        ({"on_excluded": "previous"}, "06-01"),
        ({"offset_days": 2}, "06-02"),
    ],
)
async def test_no_edit_loses_a_run_whose_original_has_passed(world, edit, day):
    await closed(world, "05-31")
    await world.put(**(terms := PAYROLL | {"on_excluded": "next"}))
    await live_until(world, "05-31T12:00")
    if edit:
        await world.put(**terms | edit)
    await closed(world)
    await live_until(world, "06-04T12:00")
    assert await story(world) == [f"{day} succeeded from 05-31"]
    assert (await world.runs())[0]["version"] == (2 if edit else 1)


async def test_a_schedule_created_between_the_two_times_runs_if_the_moved_time_is_still_to_come(world):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    await world.put("too-late", **PAYROLL)
    await live_until(world, "05-31T12:00")
    await world.put(**PAYROLL | {"on_excluded": "next"})
    await live_until(world, "06-02T12:00")
    assert (await story(world), await story(world, "too-late")) == (["06-01 succeeded from 05-31"], [])
    assert "the schedule was only created at" in await summary(world, "05-31", "too-late")


async def test_another_worker_finishes_the_batches_of_an_edit(world, monkeypatch):
    monkeypatch.setattr(calendar_moves, "BATCH", 2)
    await world.put_many(7, recurrence={"cron": "0 9 LW * *"}, calendars=["uk"], on_excluded="previous")

    async def moved():
        return len(await world.sql("SELECT 1 FROM due_index_row WHERE next_instant = '2027-05-28T09:00Z'"))

    await closed(world, "05-31")
    assert await moved() == 2
    await world.step("calendar_moves")
    assert await moved() == 4
    await world.new_worker()
    await world.finish("calendar_moves")
    assert await moved() == 7


async def test_the_tick_moves_a_schedule_that_it_meets_before_its_batch(world, monkeypatch):
    monkeypatch.setattr(calendar_moves, "BATCH", 0)
    await world.put(**PAYROLL | {"on_excluded": "next"})
    await closed(world, "05-31")
    await closed(world, "05-31", "06-01")
    await live_until(world, "06-03T12:00")
    assert await story(world) == ["06-02 succeeded from 05-31"]


async def test_a_run_whose_new_time_passes_while_it_waits_for_its_batch_is_not_missed(world, monkeypatch):
    await world.put(**PAYROLL, missed_policy="skip")
    await world.go(to="2027-05-28T08:59:00Z")
    with monkeypatch.context() as patch:
        patch.setattr(calendar_moves, "BATCH", 0)
        await closed(world, "05-31")
    world.move(minutes=5)
    await world.finish("calendar_moves")
    await world.settle()
    assert await story(world) == ["05-28 succeeded from 05-31"]


@pytest.mark.parametrize("edits", [1, 10])
async def test_a_late_catch_up_and_a_backfill_use_the_revision_that_was_then_in_force(world, edits):
    await closed(world, "05-25")
    terms = {"cron": "0 9 25,26 5 *", "calendars": ["uk"], "missed_policy": "all", "catchup_horizon_s": 10**6}
    for name, changes in {"job": {}, "moving": {"on_excluded": "previous"}}.items():
        await world.put(name, **terms | changes)
        await world.put(f"paused-{name}", **terms | changes)
        await world.pause(f"paused-{name}")
    world.move(to="2027-05-27T12:00:00Z")
    for number in range(edits):
        await closed(world, "05-26", f"07-{number + 1:02}")
    for name in ("paused-job", "paused-moving"):
        await world.backfill("2027-05-21T00:00:00Z", "2027-05-27T00:00:00Z", name)
    await world.settle()
    assert await story(world) == ["05-25 calendar", "05-26 succeeded"]
    assert await story(world, "paused-job") == ["05-26 succeeded"]
    for name in ("moving", "paused-moving"):
        assert await story(world, name) == ["05-24 succeeded from 05-25", "05-26 succeeded"]


async def test_a_calendar_that_is_deleted_and_made_again_keeps_its_history(world):
    await closed(world, "05-31")
    await world.put(**PAYROLL)
    await world.put("skipping", cron="0 9 LW * *", calendars=["uk"])
    await live_until(world, "06-01T12:00")
    for name in ("job", "skipping"):
        await world.put(name, cron="0 9 LW * *")
    async with world.change() as tx:
        await calendars.delete(tx, await stored_calendars.find(tx.conn, TENANT, "uk"))
    await save_calendar(world, "uk", {"dates": ["2027-05-28"]})
    for name in ("job", "skipping"):
        assert "31 May is the Spring bank holiday in `uk`" in await summary(world, "05-31", name)


async def test_a_calendar_that_leaves_no_day_is_refused_by_name_in_a_schedule_and_in_an_edit(world):
    nights = {"weekly": [{"days": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "from": "22:00", "to": "06:00"}]}
    await save_calendar(world, "nights", nights)
    await world.put(**PAYROLL | {"calendars": ["uk", "nights"]})
    with pytest.raises(InvalidInput, match="calendar nights leaves no day to move to"):
        await world.put("hourly", cron="0 * * * *", calendars=["nights"], on_excluded="next")
    for content in (
        {"weekly": [{"days": nights["weekly"][0]["days"]}]},
        {"ranges": [{"from": "2029-01-01", "to": "2040-01-01"}]},
    ):
        with pytest.raises(InvalidInput, match=r"calendar uk leaves no day to move to .* \(schedule job\)"):
            await save_calendar(world, "uk", content)


async def test_old_revisions_leave_with_history_and_make_room_for_edits(world, monkeypatch):
    await world.put(**PAYROLL)
    await closed(world, "05-31")
    monkeypatch.setattr(calendars, "MAX_HISTORY_BYTES", 1)
    with pytest.raises(Conflict, match="earlier revisions"):
        await closed(world)
    for _ in range(4):
        await world.go(days=25)
        await world.finish("retention")
    assert len(await world.sql("SELECT 1 FROM trigger_placement")) == 1
    await closed(world)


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


async def test_a_run_that_was_overdue_at_the_system_s_pause_is_not_lost_by_the_batch(world, monkeypatch):
    await world.put(cron="0 9 21 * *", calendars=["uk"], on_excluded="next")
    with monkeypatch.context() as patch:
        patch.setattr(calendar_moves, "BATCH", 0)
        await closed(world, "12-24")
    world.move(to=at("2027-05-21T09:00:05Z"))
    async with world.change() as tx:
        await lifecycle.pause_all(tx, [await lifecycle.lock_named(tx, "job")], SYSTEM_ACTOR, "breaker")
    await world.finish("calendar_moves")
    await world.go(1)
    assert await story(world) == ["05-21 succeeded"]


@pytest.mark.parametrize(
    ("on_excluded", "before", "during", "expected"),
    [
        ("previous", (), ("05-31",), "05-28 succeeded from 05-31"),
        ("previous", ("05-31",), (), "05-31 succeeded"),
        ("next", (), ("05-31",), "06-01 succeeded from 05-31"),
    ],
)
async def test_a_pause_that_is_caught_up_runs_once_what_an_edit_moved_during_it(
    world, on_excluded, before, during, expected
):
    await closed(world, *before)
    await world.put(**PAYROLL | {"on_excluded": on_excluded}, missed_policy="all", catchup_horizon_s=30 * 86_400)
    await world.pause()
    await world.go(days=2)
    await closed(world, *during)
    await world.go(to=at("2027-06-02T12:00:00Z"))
    await closed(world, *before)
    await world.resume(catch_up=True)
    await world.go(60)
    await world.backfill(at("2027-05-20T12:00:00Z"), world.now)
    await live_until(world, "06-04T12:00")
    assert await story(world) == [expected]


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


@pytest.mark.parametrize("edit", ["calendar", "schedule"])
@pytest.mark.parametrize(("last", "expected"), [("29", "05-28 succeeded from 05-31"), ("27", "05-31 succeeded")])
async def test_no_edit_repeats_a_run_that_was_backfilled_from_before_the_creation(world, edit, last, expected):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    await world.put(**PAYROLL)
    await world.backfill(at("2027-05-20T00:00:00Z"), at(f"2027-05-{last}T12:00:00Z"))
    await world.go(60)
    await closed(world, "05-31", "12-24")
    await (closed(world) if edit == "calendar" else world.put(cron=PAYROLL["cron"]))
    await live_until(world, "06-01T12:00")
    assert await story(world) == [expected]


@pytest.mark.parametrize("backfilled_on", ["05-30", "06-01"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("calendar", "05-31 succeeded"),
        ("schedule", "05-31 succeeded"),
        ("direction", "06-01 succeeded from 05-31"),
        ("another date", "05-28 succeeded from 05-31"),
    ],
)
async def test_a_backfill_from_before_the_creation_repeats_no_run_that_an_edit_moved(
    world, backfilled_on, edit, expected
):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    await world.put(**PAYROLL)
    await world.go(60)
    await {
        "calendar": lambda: closed(world),
        "schedule": lambda: world.put(cron=PAYROLL["cron"]),
        "direction": lambda: world.put(**PAYROLL | {"on_excluded": "next"}),
        "another date": lambda: closed(world, "05-31", "12-24"),
    }[edit]()
    await live_until(world, f"{backfilled_on}T12:00")
    await world.backfill(at("2027-05-20T00:00:00Z"), at("2027-05-29T12:00:00Z"))
    await world.go(60)
    await live_until(world, "06-02T12:00")
    assert await story(world) == [expected]


@pytest.mark.parametrize(("day", "expected"), [("28", "05-28 succeeded from 05-31"), ("27", "05-31 succeeded")])
async def test_an_edit_goes_by_where_the_backfill_put_a_run_and_not_by_an_edit_in_between(world, day, expected):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    await world.put(**PAYROLL)
    await world.go(60)
    await closed(world, "05-31", "05-28")
    await world.backfill(at(f"2027-05-{day}T00:00:00Z"), at(f"2027-05-{day}T12:00:00Z"))
    await world.go(60)
    await closed(world)
    await live_until(world, "06-01T12:00")
    assert await story(world) == [expected]


@pytest.mark.parametrize(
    "between",
    [
        {"cron": "0 9 31 5,7 *", "offset_days": -1},
        {"cron": "0 9 15 * *"},
        {"cron": "0 9 15 * *", "on_excluded": "skip"},
        {"zone": "Asia/Tokyo"},
        {"starts_at": "2027-06-10T00:00:00Z"},
    ],
)
async def test_a_backfilled_run_is_not_repeated_after_a_change_of_the_rule_is_undone(world, between):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    await world.put(**PAYROLL)
    await world.go(60)
    await world.put(**PAYROLL | between)
    await world.backfill(at("2027-05-28T00:00:00Z"), at("2027-05-28T12:00:00Z"))
    await world.go(60)
    await world.put(cron=PAYROLL["cron"])
    await live_until(world, "06-01T12:00")
    assert await story(world) == ["05-28 succeeded from 05-31"]


@pytest.mark.parametrize(
    "versions",
    [
        [PAYROLL | {"cron": "0 9 15 * *"}, PAYROLL],
        [{"cron": "0 9 15 * *"}, PAYROLL],
        [PAYROLL, {"cron": PAYROLL["cron"]}, {"cron": "0 9 15 * *"}, PAYROLL],
    ],
)
async def test_a_run_that_a_backfill_did_not_make_is_not_lost_to_it(world, versions):
    await closed(world, "05-31")
    await live_until(world, "05-29T12:00")
    for terms in versions:
        await world.put(**terms)
        await world.go(60)
    await world.backfill(at("2027-05-28T00:00:00Z"), at("2027-05-28T12:00:00Z"))
    await world.go(60)
    await closed(world)
    await live_until(world, "06-01T12:00")
    assert await story(world) == ["05-31 succeeded"]
