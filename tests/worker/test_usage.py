"""Usage equals the history whatever happens to a run, and outlasts it."""

import asyncio

import pytest

from scheduler.operations import job_reports, runs, tenants
from scheduler.storage import uncounted_days, usage
from tests.support.usage import exact_usage, stored_usage, usage_of_history


def on(day, tenant="acme", **counts):
    return {(tenant, f"2027-01-{day:02}", name): count for name, count in counts.items()}


async def forget_usage(world):
    """Leave the database as the migration does."""
    await world.sql("TRUNCATE usage_day, usage_change")
    await world.sql("INSERT INTO uncounted_day SELECT DISTINCT scheduled_instant::date FROM fire")


async def test_a_run_belongs_to_the_utc_day_of_its_instant_and_a_stretch_counts_once(world):
    await world.put(cron="30 0 * * *", zone="Europe/Berlin", missed_policy="skip")
    await world.go(to="23:30:00")
    await world.go(to="2027-01-09T12:00:00Z")
    assert await exact_usage(world) == on(5, succeeded=1) | on(6, skipped=1)

    await world.backfill("2027-01-07T00:00:00Z", "2027-01-08T00:00:00Z")
    await world.go()
    await world.delete()
    assert await exact_usage(world) == on(5, succeeded=1) | on(6, skipped=1) | on(7, succeeded=1)


async def test_a_redrive_takes_the_failure_back_and_keeps_its_attempts(world, hook):
    hook.status = 500
    await world.put(at="2027-01-05T12:00:00Z", target="hook", attempt_budget=2)
    await world.go(to="12:00:00")
    assert await exact_usage(world) == on(5, attempts=1)
    await world.go(hours=1)
    assert await exact_usage(world) == on(5, failed=1, attempts=2)

    world.move(days=2)
    await world.redrive_all()
    assert await exact_usage(world) == on(5, attempts=2)
    hook.status = 200
    await world.go()
    assert await exact_usage(world) == on(5, succeeded=1, attempts=3)


async def test_a_late_report_moves_a_run_from_unknown_and_a_cancelled_one_is_counted_apart(world):
    await world.put(at="2027-01-05T12:00:00Z", completion="reported", work_timeout_s=60)
    await world.go(to="12:00:00")
    await world.go(days=1)
    assert await exact_usage(world) == on(5, unknown=1)

    await job_reports.report_outcome(world.resources, (await world.runs())[0]["key"], "succeeded", None, "operator")
    await world.do(runs.cancel, await world.run_now())
    assert await exact_usage(world) == on(5, succeeded=1) | on(6, cancelled=1)


async def test_a_batch_of_the_tick_appends_one_row_for_each_tenant(world):
    for tenant in ("acme", "globex"):
        await world.put_many(50, tenant, recurrence={"cron": "0 12 * * *"})
    await world.go(to="12:00:00")
    assert len(await world.sql("SELECT id FROM usage_change")) == 2
    assert await exact_usage(world) == on(5, succeeded=50) | on(5, "globex", succeeded=50)


async def test_workers_that_add_up_at_once_or_die_while_they_do_count_each_run_once(world):
    await world.put(cron="0 12 * * *")
    await world.go(to="12:00:00")
    database = world.resources.database
    async with database.connection() as conn, conn.transaction(force_rollback=True):
        assert await usage.fold(conn, 10) == 1
    async with database.transaction() as conn:
        assert await usage.fold(conn, 10) == 1
        rival = asyncio.create_task(world.finish("usage"))
        assert await stored_usage(world) == on(5, succeeded=1)
    await rival
    assert await exact_usage(world) == on(5, succeeded=1)


async def test_history_from_before_the_upgrade_is_counted_in_steps_while_its_runs_change(world, hook, monkeypatch):
    monkeypatch.setattr(uncounted_days, "RUNS_PER_STEP", 2)
    hook.status = 400
    await world.put(at="2027-01-05T12:00:00Z", target="hook")
    for tenant in ("able", "acme", "baker", "zulu"):
        await world.put_many(2, tenant, "many", recurrence={"cron": "0 12 * * *"})
    await world.go(to="12:00:00")
    await forget_usage(world)

    hook.status = 200
    await world.redrive_all()
    await world.run_now("many-0", tenant="zulu")
    await world.settle()
    await world.step("usage")
    assert await world.sql("SELECT counted_through FROM uncounted_day") == [{"counted_through": "acme"}]
    await world.run_now()
    await world.settle()
    await world.finish("usage")
    assert await world.sql("SELECT day FROM uncounted_day") == []
    assert (await exact_usage(world))["acme", "2027-01-05", "succeeded"] == 4


@pytest.mark.parametrize("end", ["expiry", "purge"])
async def test_history_is_removed_only_once_it_is_counted_and_its_usage_stays(world, end):
    await world.put(at="2027-01-05T12:00:00Z")
    await world.go(to="12:00:00")
    await forget_usage(world)
    world.move(days=100)
    if end == "purge":
        await world.do(tenants.delete)
    loop = "removal" if end == "purge" else "retention"
    await world.finish(loop)
    assert await usage_of_history(world) == on(5, succeeded=1)

    await world.finish("usage")
    await world.finish(loop)
    assert await usage_of_history(world) == {}
    assert await stored_usage(world) == on(5, succeeded=1)

    world.move(days=401)
    await world.finish("retention")
    assert await stored_usage(world) == ({} if end == "purge" else on(5, succeeded=1))
    world.move(days=3200)
    await world.finish("retention")
    assert await stored_usage(world) == {}
