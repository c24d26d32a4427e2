import pytest

from scheduler.decisions.scheduling.backfill import PACED_WAITING
from scheduler.operations import backfills, dead_letters, job_reports, runs
from schemas.errors import Conflict, InvalidInput
from tests.support.world import at


async def progress(world):
    rows = await world.sql("SELECT state, runs_created, already_ran FROM backfill ORDER BY backfill_id")
    return [tuple(row.values()) for row in rows]


async def test_a_backfill_fills_only_holes_under_the_version_then_in_force_and_a_repeat_runs_nothing(world):
    await world.put(cron="* * * * *", payload="first", missed_policy="skip")
    await world.go(to="09:01:00")
    await world.pause()
    world.move(to="09:02:30")
    await world.put(cron="* * * * *", payload="second", missed_policy="skip")
    await world.resume()
    await world.go(to="09:05:00.5")

    async with world.resources.database.connection() as conn:
        estimate = await backfills.estimate(conn, world.resources, "acme", "job", at("09:00:00"), at("09:05:00"))
    assert estimate == (4, 2, False, [at(f"09:0{minute}:00") for minute in (0, 2, 3, 4)])
    for _ in range(2):
        await world.backfill("09:00:00", "09:05:00")
        await world.settle()

    filled = [
        (d["scheduled_at"][11:16], d["payload"]) for d in await world.data("triggered") if d["origin"] == "backfill"
    ]
    assert filled == [("09:00", "first"), ("09:02", "first"), ("09:03", "second"), ("09:04", "second")]
    assert await progress(world) == [("done", 4, 2), ("done", 0, 6)]
    assert await world.faults() == []


async def test_a_backfill_stays_behind_the_due_row(world):
    await world.put(cron="* * * * *", late_after_s=600)
    world.move(to="09:02:10")
    await world.backfill("09:00:00", "09:02:00")
    await world.settle(["backfill"])
    assert await world.story() == ["09:00:00 backfill succeeded"]
    await world.settle()
    assert await world.story() == ["09:00:00 backfill succeeded", "09:01:00 succeeded", "09:02:00 succeeded"]


async def test_a_backfill_keeps_to_the_calendars(world):
    await world.add_calendar("weekend", {"weekly": [{"days": ["sat", "sun"]}]})
    await world.put(cron="0 8 * * *", calendars=["weekend"])
    await world.backfill("2027-01-01T00:00:00Z", "09:00:00")
    await world.settle()
    assert [run["scheduled_instant"].day for run in await world.runs()] == [1, 4, 5]


async def test_a_huge_backfill_is_paced_behind_on_time_runs_and_can_be_cancelled(world):
    await world.set_tenant(quota_dispatch_per_s=8)
    await world.put(cron="* * * * * *")
    backfill_id = await world.backfill("2026-12-01T00:00:00Z", "09:00:00")
    for _ in range(3):
        await world.go(1)

    origins = [data["origin"] for data in await world.data("triggered")]
    assert (origins.count("sched"), origins.count("backfill")) == (3, 6)
    assert len(await world.sql("SELECT 1 FROM open_run")) == PACED_WAITING

    await world.do(backfills.cancel, "job", backfill_id)
    await world.go(1)
    assert await progress(world) == [("cancelled", PACED_WAITING + 6, 0)]


async def test_backfilled_runs_take_turns_under_an_overlap_policy(world, hook):
    await world.put(cron="0 * * * *", target="hook", completion="reported", overlap_policy="skip")
    await world.backfill("07:00:00", "09:00:00")
    for done in range(3):
        await world.settle()
        assert [run["state"] for run in await world.runs()] == ["succeeded"] * done + ["running"]
        await job_reports.report_outcome(
            world.resources, (await world.runs())[-1]["key"], "succeeded", None, "operator"
        )


async def test_an_instant_is_not_both_backfilled_and_redriven(world):
    await world.put(cron="1 9 * * *", jitter_s=86_000)
    await world.go(60)
    key = (await world.runs())[0]["key"]
    await world.do(runs.cancel, key)
    await world.backfill("09:01:00", "09:01:00")
    await world.settle()
    assert await world.story() == ["09:01:00 cancelled requested", "09:01:00 backfill succeeded"]
    with pytest.raises(Conflict, match="backfill"):
        await world.do(dead_letters.redrive, key)


@pytest.mark.parametrize(
    ("first", "last", "named"),
    [
        ("08:00:00", "07:00:00", "to: .*reversed"),
        ("08:00:00", "10:00:00", "to: .*future"),
        ("2026-01-01T00:00:00Z", "08:00:00", "from: .*retention"),
    ],
)
async def test_a_bad_range_is_refused_by_name(world, first, last, named):
    await world.put(cron="* * * * *")
    with pytest.raises(InvalidInput, match=named):
        await world.backfill(first, last)


@pytest.mark.parametrize("policy", ["skip", "buffer_one", "replace"])
async def test_a_backfill_costs_no_on_time_instant_its_run(world, hook, policy):
    await world.put(cron="* * * * *", target="hook", completion="reported", overlap_policy=policy)
    await world.backfill("08:59:00", "09:00:00")
    await world.settle()
    await world.go(60)
    assert await world.story() == ["08:59:00 backfill running", "09:01:00 pending"]
    await job_reports.report_outcome(world.resources, (await world.runs())[0]["key"], "succeeded", None, "operator")
    await world.settle()
    assert await world.story() == ["08:59:00 backfill succeeded", "09:01:00 running"]


async def test_a_repeat_runs_what_an_interrupted_backfill_never_started(world):
    await world.set_tenant(quota_dispatch_per_s=0)
    await world.put(cron="0 * * * *")
    await world.backfill("08:00:00", "09:00:00")
    await world.settle()
    await world.pause()
    assert await world.story() == ["08:00:00 backfill cancelled paused", "09:00:00 backfill cancelled paused"]

    await world.set_tenant(quota_dispatch_per_s=None)
    await world.backfill("08:00:00", "09:00:00")
    await world.settle()
    assert await world.story() == ["08:00:00 backfill succeeded", "09:00:00 backfill succeeded"]
    assert await progress(world) == [("done", 2, 0), ("done", 2, 0)]
