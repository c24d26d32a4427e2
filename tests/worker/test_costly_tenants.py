"""A tenant whose rules, calendars or timelines are costly delays only itself, and loses nothing.

The worker's CPU clock here advances each time it is read, which is at every checkpoint. So it counts work.
"""

import asyncio
import itertools
import json
import logging
from datetime import date
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from scheduler.operations import calendars, schedules
from scheduler.recurrence import parse_calendar
from scheduler.storage import parsed_calendars, versions
from scheduler.worker.cpu_shares import CREDIT_S
from scheduler.worker.scheduling import evaluators
from scheduler.worker.scheduling.evaluators import BATCH_S
from schemas.api.calendars import CalendarBody
from schemas.api.definition import NamedDefinition
from schemas.errors import Conflict
from schemas.placement import partition_of
from tests.support.costly import counted_rule_due_at, full_calendar, rule_behind_exdates
from tests.support.waiting import eventually
from tests.support.world import TENANT, at

NEIGHBOUR = next(name for n in itertools.count() if partition_of(name := f"quiet-{n}") == partition_of(TENANT))
EACH_MINUTE = "* * * * *"
_READING_S = 0.00002
_numbers = itertools.count()


@pytest.fixture
def cpu(world):
    cpu = SimpleNamespace(spent_s=0.0, reading_s=_READING_S)

    def read():
        cpu.spent_s += cpu.reading_s
        return cpu.spent_s

    world.cpu_clock = read
    return cpu


@pytest.fixture
def parsed(monkeypatch):
    """The content of each stored calendar that is parsed."""
    seen = []
    monkeypatch.setattr(parsed_calendars, "parse_calendar", lambda each: seen.append(each) or parse_calendar(each))
    return seen


def throttled(world):
    return list(world.worker.context.shares.throttled)


async def put_costly(world, count, **fields):
    """Schedules that are due at 23:59:59, and whose next instant lies behind 7,000 EXDATEs."""
    world.move(to="23:59:58.5")
    for number in range(count):
        await world.put(f"costly-{number}", rrule=rule_behind_exdates(date(2027, 1, 5), next(_numbers)), **fields)
    await world.put(tenant=NEIGHBOUR, cron="59 59 23 * * *")
    world.move(1)


async def add_full_calendars(world, count):
    await world.set_tenant()
    await world.sql(
        """INSERT INTO calendar (tenant_id, name, content, created_at, updated_at)
           SELECT %s, 'full-' || n, jsonb_set(%s::jsonb, '{dates,0}', to_jsonb(date '2090-01-01' + n)), now(), now()
             FROM generate_series(0, %s - 1) n""",
        *(TENANT, json.dumps(full_calendar()), count),
    )


async def name_calendars(world, name, numbers):
    """In SQL, as a save would parse them in this process and so fill the worker's cache."""
    names = json.dumps([f"full-{number}" for number in numbers])
    await world.sql("UPDATE trigger_version SET calendars = %s WHERE tenant_id = %s AND name = %s", names, TENANT, name)


async def test_a_costly_rule_is_stopped_within_its_credit_and_finished_by_the_throttled_tick(world, cpu, caplog):
    await put_costly(world, 3)
    await world.step("tick")
    assert await world.story(tenant=NEIGHBOUR) == ["23:59:59 succeeded"]
    assert await world.story("costly-0") == []
    assert cpu.spent_s < 1.1 * CREDIT_S
    assert throttled(world) == [TENANT]

    before = cpu.spent_s
    await world.step("tick", "lookahead")
    assert cpu.spent_s == pytest.approx(before, abs=0.001)

    counted = REGISTRY.get_sample_value("duecourse_throttled_cpu_seconds_total")
    with caplog.at_level(logging.WARNING):
        await world.settle()
    assert [await world.story(f"costly-{number}") for number in range(3)] == [["23:59:59 succeeded"]] * 3
    assert [record.tenant_id for record in caplog.records if "throttling" in record.message] == [TENANT]
    assert REGISTRY.get_sample_value("duecourse_throttled_cpu_seconds_total") > counted + 0.25
    assert REGISTRY.get_sample_value("duecourse_throttled_tenants") == 1
    assert await world.faults() == []


async def test_forty_rules_counted_from_the_year_one_all_run_and_hold_up_no_neighbour(world, cpu):
    cpu.reading_s = 0.0003  # about the work between two checkpoints of this rule
    await world.put_many(40, recurrence={"cron": "1 9 * * *"})
    for number in range(40):
        rule = json.dumps({"rrule": counted_rule_due_at(at("09:01:00"), number)})
        await world.sql("UPDATE trigger_version SET recurrence = %s WHERE name = %s", rule, f"job-{number}")
    await world.put(tenant=NEIGHBOUR, cron=EACH_MINUTE)
    world.move(60)
    await world.step("tick")
    assert await world.story(tenant=NEIGHBOUR) == ["09:01:00 succeeded"]
    assert cpu.spent_s < 2 * BATCH_S
    await world.settle()
    assert len(await world.data("triggered")) == 41


async def test_leases_and_other_tenants_go_on_during_a_long_step_which_a_hand_over_undoes(world, cpu):
    await put_costly(world, 1)
    await world.step("tick")
    cpu.reading_s = 0.05  # so that the step rests at every checkpoint, for minutes in all
    step = asyncio.create_task(world.step("throttled_tick"))
    before = cpu.spent_s
    await eventually(lambda: cpu.spent_s > before + 0.5)

    evaluators.time.thread_time = lambda: 0.0  # for the tick; the paced step keeps its clock
    await world.put("second", tenant=NEIGHBOUR, cron="* * * * * *")
    world.move(1)
    await world.step("leases", "tick")
    assert await world.story("second", NEIGHBOUR) == ["00:00:00 succeeded"]
    await world.worker.leases.hand_over()
    assert not step.done()

    cpu.reading_s = 0
    await step
    assert await world.story("costly-0") == []
    await world.new_worker()
    await world.settle()
    assert await world.story("costly-0") == ["23:59:59 succeeded"]


async def test_a_tenant_returns_to_the_tick_once_it_has_paid(world, cpu, monkeypatch):
    monkeypatch.setattr("scheduler.worker.cpu_shares.REPAID_PER_S", 1)
    await put_costly(world, 1)
    await world.put("plain", cron="0 0 * * *")
    await world.settle()

    async def has_returned():
        await world.step("throttled_tick")
        return not throttled(world)

    await eventually(has_returned)
    world.move(1)
    await world.step("tick")
    assert await world.story("plain") == ["00:00:00 succeeded"]


async def test_a_burst_of_ordinary_schedules_is_not_throttled(world, cpu):
    await world.put_many(1500, recurrence={"cron": EACH_MINUTE})
    world.move(60)
    await world.finish("tick")
    assert await world.sql("SELECT count(*) FROM fire") == [{"count": 1500}]
    assert throttled(world) == []


async def test_more_than_64_full_calendars_are_parsed_once_each_and_never_by_the_tick(world, parsed):
    await add_full_calendars(world, 80)
    await world.put_many(5, recurrence={"cron": "* * * * * *"})
    for number in range(5):
        await name_calendars(world, f"job-{number}", range(16 * number, 16 * number + 16))
    await world.put(tenant=NEIGHBOUR, cron="* * * * * *")
    world.move(1)
    await world.step("tick")
    assert (await world.story(tenant=NEIGHBOUR), len(parsed)) == (["09:00:01 succeeded"], 0)

    await world.settle()
    await world.go(1)
    assert await world.story("job-4") == ["09:00:01 succeeded", "09:00:02 succeeded"]
    assert len(parsed) == 80


async def test_a_calendar_that_is_edited_or_made_again_applies_at_once(world):
    async def save(*dates, stored=None):
        return await world.do(calendars.save, "off", CalendarBody(dates=list(dates)), stored)

    first = await save("2030-01-01")
    await world.put(cron=EACH_MINUTE, calendars=["off"])
    await world.go(60)
    await save("2027-01-05", stored=first)
    await world.go(60)
    for dates in (["2027-01-05"], ["2030-01-01"]):  # both are revision 1, and of the same time
        await world.sql("DELETE FROM calendar")
        await save(*dates)
        await world.put(cron=EACH_MINUTE, calendars=["off"], description=dates[0])
    await world.go(60)
    assert await world.story() == ["09:01:00 succeeded", "09:02:00 skipped calendar", "09:03:00 succeeded"]


async def test_a_suspended_tenant_costs_nothing_and_its_return_is_decided_within_its_share(world, cpu):
    await put_costly(world, 2)
    await world.set_status("suspended")
    await world.settle()
    before = cpu.spent_s
    await world.go(30)
    await world.set_status("active")
    await world.finish("suspension")
    assert cpu.spent_s == pytest.approx(before, abs=0.001)

    await world.step("tick")
    assert cpu.spent_s < before + 1.1 * CREDIT_S
    await world.settle()
    assert await world.story("costly-1") == ["23:59:59 succeeded"]


@pytest.mark.parametrize("change", ["edit", "pause"])
async def test_a_timeline_of_many_changes_is_read_by_the_throttled_tick(world, change):
    terms = {"cron": EACH_MINUTE, "missed_policy": "all"}
    await world.put(**terms)
    for number in range(35):
        world.move(60)
        if change == "edit":
            await world.put(**terms, payload=number)
        else:
            await world.pause()
            await world.resume()
    await world.step("tick")
    assert (throttled(world), await world.story()) == ([TENANT], [])
    await world.settle()
    assert await world.story() == [f"09:{minute:02}:00 succeeded" for minute in range(1, 36)]
    assert await world.faults() == []


async def test_reading_a_long_timeline_counts_toward_its_tenants_cost(world, cpu):
    await world.put(cron="1 9 * * *")
    world.move(60)
    for number in range(8):
        await world.put(cron="1 9 * * *", payload=number)
    await world.step("tick")
    readings = iter([0.0])
    world.cpu_clock = lambda: next(readings, 0.03)  # It advances only while the timeline is read.
    counted = REGISTRY.get_sample_value("duecourse_throttled_cpu_seconds_total")
    await world.step("throttled_tick")
    assert REGISTRY.get_sample_value("duecourse_throttled_cpu_seconds_total") == pytest.approx(counted + 0.03)
    assert await world.story() == ["09:01:00 succeeded"]


async def test_edits_that_no_worker_has_reached_are_limited_in_bytes(world, monkeypatch):
    monkeypatch.setattr("scheduler.operations.schedule_writer.MAX_UNDECIDED_BYTES", 25_000)
    await world.put(cron=EACH_MINUTE)
    world.move(60)
    for number in range(3):
        await world.put(cron=EACH_MINUTE, description=str(number) * 4000)
    with pytest.raises(Conflict, match="once it has caught up"):
        await world.put(cron=EACH_MINUTE, description="3" * 4000)
    await world.settle()
    assert (await world.put(cron=EACH_MINUTE, description="3" * 4000)).outcome == "updated"


async def test_large_definitions_are_read_a_part_at_a_time_and_each_tenant_has_a_turn(world):
    labels = {f"{number:0>128}": "x" * 256 for number in range(64)}
    terms = {"recurrence": {"cron": EACH_MINUTE}, "labels": labels}
    await world.put_many(200, **terms)
    await world.do(schedules.apply, [NamedDefinition(name="job", **terms)], None, tenant=NEIGHBOUR)
    world.move(60)
    await world.step("tick")
    assert await world.story(tenant=NEIGHBOUR) == ["09:01:00 succeeded"]
    assert len(await world.sql("SELECT state FROM fire")) < 100
    await world.settle()
    assert await world.sql("SELECT count(*) FROM fire") == [{"count": 201}]


async def test_a_backfill_reads_a_few_versions_at_each_step_and_misses_no_instant(world, monkeypatch):
    await world.put(cron=EACH_MINUTE)
    await world.pause()
    for number in range(12):
        world.move(60)
        await world.put(cron=EACH_MINUTE, payload=number)
    await world.resume()
    await world.backfill("09:01:00", "09:12:00")
    read, version_of = [], versions.version_of
    monkeypatch.setattr(versions, "version_of", lambda row: read.append(row) or version_of(row))
    await world.step("backfill")
    assert len(read) <= 5
    await world.settle()
    assert [(run["scheduled_instant"].minute, run["version"]) for run in await world.runs()] == [
        (number, number) for number in range(1, 13)
    ]


async def test_new_zone_rules_reach_the_other_tenants_first_and_then_the_costly_one(world, cpu):
    world.move(to="2027-01-06T00:00:00Z")
    await world.put("costly", rrule=rule_behind_exdates(date(2027, 1, 5), next(_numbers)))
    await world.put(tenant=NEIGHBOUR, cron="0 0 1 1 *")
    await world.sql("UPDATE due_index_row SET tzdata_version = '2000a'")
    stale = "SELECT tenant_id FROM due_index_row WHERE tzdata_version = '2000a'"
    while len(await world.sql(stale)) == 2:
        await world.step("retime")
    assert await world.sql(stale) == [{"tenant_id": TENANT}]
    assert cpu.spent_s < 1.1 * CREDIT_S
    await world.finish("retime")
    assert await world.sql(stale) == []
