"""Calendars that run out of dates, and upgrades of the `holidays` package."""

import json
import subprocess
import sys

import pytest
from prometheus_client import REGISTRY

from scheduler.operations import calendars, holiday_updates
from scheduler.storage import calendars as stored_calendars
from schemas.api.calendars import CalendarBody
from tests.support.processes import CHECKOUT, run_duecourse
from tests.support.world import TENANT, at

ENGLAND = {"country": "GB", "subdivision": "ENG"}


async def save(world, name, **fields):
    async with world.change() as tx:
        stored = await stored_calendars.find(tx.conn, TENANT, name)
        return await calendars.save(tx, name, CalendarBody.model_validate(fields), stored)


async def test_on_call_hears_of_a_calendar_that_runs_out_only_while_a_schedule_needs_it(world, caplog):
    async def counted():
        await world.run_once("calendar_ends")
        return REGISTRY.get_sample_value("duecourse_calendars_running_out")

    await world.set_tenant()
    for name in ("used", "unused"):
        await save(world, name, dates=[world.now.date().isoformat()])
    await world.put(cron="0 9 * * *", calendars=["used"])
    assert (await counted(), await counted()) == (1, 1)
    assert [record.calendar for record in caplog.records if "running out" in record.message] == ["used"]
    await save(world, "used", holidays=[ENGLAND])
    assert await counted() == 0


@pytest.fixture
async def outdated(world):
    """The calendar `uk` as a package would have left it that had Christmas 2090 two days early."""
    await world.set_tenant()
    await save(world, "uk", holidays=[ENGLAND])
    await world.sql(
        """UPDATE calendar SET content = jsonb_set(
               replace(content::text, '2090-12-25', '2090-12-23')::jsonb, '{holiday_data,0,version}', '"0.1"')"""
    )


async def test_only_the_operator_s_update_brings_in_a_new_package_s_dates(world, outdated, database_url):
    def command(*words):
        done = run_duecourse("holidays", *words, settings={"DUECOURSE_DATABASE_URL": database_url})
        assert done.returncode == 0, done.stderr
        return done.stdout

    edited = await save(world, "uk", holidays=[{"market": "XNYS"}, ENGLAND], dates=["2090-06-01"], description="Pay")
    assert "2090-12-23" in edited.content["holiday_data"][1]["dates"]["Christmas Day"]
    await save(world, "uk", holidays=[ENGLAND], description="Pay")
    [change] = json.loads(command("diff", "--json"))["calendars"]
    assert (change["added"], change["removed"]) == ({"2090-12-25": "Christmas Day"}, {"2090-12-23": "Christmas Day"})
    assert "acme/uk, from holidays 0.1:\n  - 2090-12-23 Christmas Day\n  + 2090-12-25" in command("update")
    assert "would change 0 calendars" in command("diff")
    assert await world.sql("SELECT revision, description FROM calendar") == [{"revision": 4, "description": "Pay"}]


async def test_an_update_shows_the_runs_that_it_moves_and_explain_names_the_holiday(world):
    await world.set_tenant()
    await save(world, "uk", holidays=[ENGLAND], weekly=[{"days": ["sat", "sun"]}])
    await world.sql("UPDATE calendar SET content = replace(content::text, '2027-05-31', '2027-05-30')::jsonb")
    await world.put(cron="0 9 31 5 *", calendars=["uk"], on_excluded="previous")
    [update] = [each async for each in holiday_updates.pending_updates(world.resources, TENANT)]
    [(name, change)] = update.changes.runs
    assert (name, change.before, change.after) == ("job", at("2027-05-31T09:00:00Z"), at("2027-05-28T09:00:00Z"))
    await holiday_updates.apply(world.resources, update)
    await world.go(to="2027-05-28T09:00:00.250Z")
    assert [run["scheduled_instant"] for run in await world.sql("SELECT * FROM fire")] == [change.after]
    assert "Spring Bank Holiday" in str(await world.explain("2027-05-31T09:00:00Z"))


def test_a_worker_does_not_load_the_package():
    code = "import sys, scheduler.worker.worker, scheduler.api.routes; sys.exit('holidays' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0
