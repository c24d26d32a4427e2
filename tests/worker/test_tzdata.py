"""Two real releases. Mexico City is at UTC-5 in summer in 2022a, and at UTC-6 since.

Amman is at UTC+2 in winter in 2022a, and at UTC+3 since, so its instants move the other way.
"""

import json
import os
import subprocess
import sys

import pytest

from scheduler.recurrence import TZDATA_VERSION
from tests.support.processes import CHECKOUT, run_duecourse
from tests.support.world import at

MEXICO = {"cron": "0 9 * * *", "zone": "America/Mexico_City"}


@pytest.fixture(scope="module")
def older_tzdata(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tzdata")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "tzdata==2022.1"], check=True)
    return folder


@pytest.fixture
def older_worker(older_tzdata, database_url):
    def run(start, times, **schedules):
        arguments = [database_url, start, json.dumps(schedules), json.dumps(times)]
        done = subprocess.run(
            [sys.executable, "-m", "tests.worker.older_release", *arguments],
            env=os.environ | {"PYTHONPATH": str(older_tzdata)},
            cwd=CHECKOUT,
            capture_output=True,
            text=True,
        )
        assert done.stdout.strip() == "2022a", done.stderr

    return run


async def instants(world, name="job"):
    return [(f"{run['scheduled_instant']:%d %H:%M}", run["tzdata_version"]) for run in await world.runs(name)]


async def upgrade(world, now):
    world.move(to=now)
    await world.new_worker()
    await world.finish("retime")


async def test_the_diff_lists_what_moves_and_workers_move_and_audit_it(world, older_worker, database_url):
    older_worker("2027-07-01T00:00:00Z", [], job=MEXICO, steady={"cron": "0 9 * * *", "zone": "Europe/Berlin"})

    diff = run_duecourse("tzdata", "diff", "--json", settings={"DUECOURSE_DATABASE_URL": database_url})
    assert [(move["schedule"], move["from"], move["to"]) for move in json.loads(diff.stdout)["moves"]] == [
        ("job", "2027-07-01T14:00:00Z", "2027-07-01T15:00:00Z")
    ]

    await upgrade(world, "2027-07-01T01:00:00Z")
    (entry,) = await world.sql("SELECT * FROM audit_entry WHERE action = 'schedule.retime'")
    assert (entry["subject"], entry["actor"], entry["prior_value"]["tzdata_version"]) == ("job", "system", "2022a")
    await world.go(to="2027-07-01T14:00:00Z")
    await world.go(to="2027-07-01T15:00:00Z")
    assert await instants(world) == [("01 15:00", TZDATA_VERSION)]


async def test_a_local_time_that_ran_does_not_run_again_because_its_instant_moved(world, older_worker):
    often = MEXICO | {"cron": "*/30 * * * *", "starts_at": "2027-07-01T14:00:00Z", "max_runs": 3}
    older_worker("2027-07-01T13:00:00Z", ["2027-07-01T14:00:00Z"], job=MEXICO, often=often)
    await upgrade(world, "2027-07-01T14:10:00Z")
    await world.put(description="an edit does not forget it either", **MEXICO)
    for time in ("01T14:30", "01T15:00", "02T15:00"):
        await world.go(to=f"2027-07-{time}:00Z")

    assert await instants(world) == [("01 14:00", "2022a"), ("02 15:00", TZDATA_VERSION)]
    assert [time for time, _ in await instants(world, "often")] == ["01 14:00", "01 14:30", "01 15:00"]
    assert await world.faults() == []
    explanation = await world.explain("2027-07-01T09:00")
    assert (explanation.verdict, explanation.run.scheduled_instant) == ("succeeded", at("2027-07-01T14:00:00Z"))
    assert "ran at 09:00" in explanation.summary


async def test_an_instant_that_moves_into_the_past_is_not_lost(world, older_worker):
    older_worker("2027-01-05T00:00:00Z", [], job={"cron": "0 9 * * *", "zone": "Asia/Amman"})
    await upgrade(world, "2027-01-05T06:30:00Z")
    await world.settle()
    await world.go(to="2027-01-05T07:00:00Z")
    assert await instants(world) == [("05 06:00", TZDATA_VERSION)]
    assert await world.faults() == []


async def test_workers_on_different_releases_do_not_undo_each_other(world, older_worker):
    await world.put("job", cron="0 9 * * *", zone="Asia/Amman", starts_at="2027-01-06T00:00:00Z")
    older_worker("2027-01-06T00:00:00Z", [f"2027-01-06T0{hour}:00:00Z" for hour in (1, 6, 7)])
    assert await world.sql("SELECT * FROM audit_entry WHERE action = 'schedule.retime'") == []

    await upgrade(world, "2027-01-06T08:00:00Z")
    await world.go(to="2027-01-07T06:00:00Z")
    assert await instants(world) == [("06 06:00", TZDATA_VERSION), ("07 06:00", TZDATA_VERSION)]
    assert await world.faults() == []
