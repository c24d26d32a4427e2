"""Moved runs and backfills from before their schedule's creation."""

import pytest

from tests.support.world import at
from tests.worker.may_2027 import PAYROLL, closed, live_until, story, world_in_may


@pytest.fixture
async def world(database_url):
    async with world_in_may(database_url) as world:
        yield world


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
