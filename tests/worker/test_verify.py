import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from scheduler.cli import verify as command
from tests.support.processes import run_duecourse
from tests.support.world import at, open_world

PLANT = """
    INSERT INTO fire (tenant_id, trigger_id, scheduled_instant, sequence, version_id, origin, state, decided_at,
                      tzdata_version, utc_offset_s)
    SELECT tenant_id, {trigger}, '2027-01-05 {time}Z', {sequence}, version_id, origin, 'succeeded', decided_at,
           tzdata_version, utc_offset_s FROM fire ORDER BY scheduled_instant LIMIT 1
"""


def plant(time, sequence=0, trigger="trigger_id"):
    return PLANT.format(time=time, sequence=sequence, trigger=trigger)


def remove(*times):
    return f"DELETE FROM fire WHERE scheduled_instant::time IN ({', '.join(map(repr, times))})"


@pytest.fixture
async def history(world):
    """Runs at 09:01 to 09:03, a pause over 09:04, a missed stretch from 09:05 to 09:07, and a run at 09:08."""
    await world.put(cron="* * * * *", missed_policy="skip", late_after_s=5)
    for _ in range(3):
        await world.go(60)
    await world.pause()
    world.move(to="09:04:30")
    await world.put(cron="* * * * *", missed_policy="skip", late_after_s=6)
    await world.resume()
    await world.go(to="09:08:01")
    assert await world.faults() == []
    return world


@pytest.mark.parametrize(
    ("tampering", "found"),
    [
        (remove("09:01"), [("hole", "09:01:00", "09:01:00")]),
        (remove("09:02", "09:03"), [("hole", "09:02:00", "09:03:00")]),
        (remove("09:05"), [("hole", "09:05:00", "09:07:00")]),
        (remove("09:08"), [("hole", "09:08:00", "09:08:00")]),
        ("UPDATE fire SET missed_through = missed_through - interval '1 min'", [("hole", "09:07:00", "09:07:00")]),
        (plant("09:01:30"), [("stray", "09:01:30", "09:01:30")]),
        (plant("09:04:00"), [("stray", "09:04:00", "09:04:00")]),
        (plant("09:06:00"), [("stray", "09:06:00", "09:06:00")]),
        (plant("09:09:00"), [("stray", "09:09:00", "09:09:00")]),
        (plant("08:00:00"), [("stray", "08:00:00", "08:00:00")]),
        (plant("09:02:00", sequence=1), [("stray", "09:02:00", "09:02:00")]),
        (plant("09:02:30", sequence=1), [("stray", "09:02:30", "09:02:30")]),
        (plant("09:02:00", trigger="gen_random_uuid()"), [("stray", "09:02:00", "09:02:00")]),
        (
            "UPDATE fire SET version_id = (SELECT current_version FROM trigger) WHERE run_number = 1",
            [("wrong_version", "09:01:00", "09:01:00")],
        ),
    ],
)
async def test_verify_notices_tampering(history, tampering, found):
    await history.sql(tampering)
    assert [(f.kind, f"{f.first:%H:%M:%S}", f"{f.last:%H:%M:%S}") for f in await history.faults("acme")] == found


async def test_verify_notices_a_schedule_that_has_lost_its_due_row(history):
    await history.sql("DELETE FROM due_index_row")
    assert [fault.kind for fault in await history.faults()] == ["unreadable"]


async def test_verify_can_start_inside_a_missed_stretch_and_minds_no_overdue_instant(history):
    await history.sql(remove("09:01"))
    history.move(hours=1)
    assert await history.faults(since=at("09:06:00")) == []


async def test_the_command_lists_holes_and_exits_non_zero(database_url):
    async with open_world(database_url, datetime.now(UTC) - timedelta(hours=1)) as world:
        await world.put(every="PT1M", max_runs=3)
        for _ in range(3):
            await world.go(60)
        await world.step("leases")  # or they would be from the future
        settings = {"DUECOURSE_DATABASE_URL": database_url}
        clean = run_duecourse("verify", "--tenant", "acme", "--since", "2h", settings=settings)
        await world.sql("DELETE FROM fire WHERE run_number = 3")
        damaged = run_duecourse("verify", "--json", settings=settings)

    assert (clean.returncode, "Checked 3 records of 1 schedules" in clean.stdout) == (0, True), clean.stderr
    (fault,) = json.loads(damaged.stdout)["faults"]
    assert (damaged.returncode, fault["kind"], fault["schedule"], fault["from"]) == (1, "hole", "job", fault["through"])


async def test_faults_are_found_across_days_tenants_and_pages(world):
    for tenant in ("acme", "other"):
        await world.put_many(150, tenant, recurrence={"cron": "0 12 * * *"})
    for day in (5, 6, 7, 8):
        await world.go(to=f"2027-01-0{day}T12:00:00Z")
    await world.sql(
        """DELETE FROM fire WHERE run_number IN (2, 3) AND trigger_id IN (
             (SELECT trigger_id FROM trigger ORDER BY 1 LIMIT 1),
             (SELECT trigger_id FROM trigger ORDER BY 1 DESC LIMIT 1))"""
    )
    assert [(fault.kind, fault.first.day, fault.last.day) for fault in await world.faults()] == [("hole", 6, 7)] * 2


async def test_progress_goes_to_standard_error_and_leaves_the_json_whole(database_url, monkeypatch):
    async with open_world(database_url, datetime.now(UTC)) as world:
        await world.put_many(201, recurrence={"cron": "0 0 1 1 *"})
    monkeypatch.setattr(command, "PROGRESS_EVERY_S", 0)
    runner = CliRunner(env={"DUECOURSE_DATABASE_URL": database_url})
    result = await asyncio.to_thread(runner.invoke, command.verify, ["--json"])

    assert json.loads(result.stdout)["schedules"] == 201
    assert result.stderr.splitlines() == [f"{count} of 201 schedules, 0 records so far" for count in (200, 201)]
