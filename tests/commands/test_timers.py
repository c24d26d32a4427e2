"""Timers that are read late, and timers that wait for a backlog."""

import asyncio

import pytest

from scheduler.commands import reader
from scheduler.localstack.ports import HOST, free_port
from scheduler.metrics import TIMER_HOLD
from schemas.errors import Unavailable
from tests.support.world import at


def filler(rig, count, tenant="acme"):
    return [rig.command("delete", f"none-{number}", tenant) for number in range(count)]


async def read_while_the_worker_runs(rig):
    """The worker decides all that it may after every batch."""

    async def drained():
        rig.world.move(0.1)
        await rig.world.settle(["tick"])
        rows = await rig.world.sql("SELECT lag, behind FROM command_position")
        return rig.reader.assignment and not any(row["lag"] or row["behind"] for row in rows)

    await rig.step()
    await rig.step()
    await rig.until(drained)
    await rig.read()
    await rig.world.settle()


async def run_worker_for(world, seconds):
    for _ in range(seconds // 50):
        world.move(50)
        await world.step("timer_release")
    await world.settle(["tick"])


async def test_a_timer_read_after_its_time_runs_within_its_horizon_and_is_a_dead_letter_beyond_it(rig, world):
    await rig.read(
        rig.command("put", "late", after="PT1H", occurred_at=at("06:00:00")),
        rig.command("put", "too-late", at="2027-01-05T07:00:00Z", catchup_horizon_s=3600),
        rig.command("put", "unwanted", at="2027-01-05T07:00:00Z", missed_policy="skip"),
    )
    await world.settle()
    assert await world.story("late") == ["07:00:00 succeeded"]
    assert await world.story("too-late") == ["07:00:00 failed missed"]
    assert await world.story("unwanted") == ["07:00:00-07:00:00 skipped missed"]
    assert "beyond catchup_horizon_s" in (await world.explain("07:00:00", "too-late")).summary
    assert await world.faults() == []


async def test_a_push_back_read_late_runs_at_its_own_instant_alone(rig, world):
    await rig.read(*(rig.command("put", name, at="2027-01-05T09:01:00Z") for name in ("later", "earlier", "same")))
    world.move(to="09:03:00")
    await rig.read(
        rig.command("put", "later", at="2027-01-05T09:02:00Z"),
        rig.command("put", "earlier", at="2027-01-05T09:00:30Z"),
        rig.command("put", "same", at="2027-01-05T09:01:00Z", payload="new"),
    )
    await world.settle()
    await rig.read(
        rig.command("put", "earlier", at="2027-01-05T09:02:30Z"),
        rig.command("put", "later", at="2027-01-05T09:01:30Z"),
        rig.command("put", "same", at="2027-01-05T09:01:00Z", payload="newer"),
    )
    await world.settle()
    assert await world.story("later") == ["09:02:00 succeeded"]
    assert await world.story("earlier") == ["09:00:30 succeeded", "09:02:30 succeeded"]
    assert [(run["state"], run["version"]) for run in await world.runs("same")] == [("succeeded", 2)]
    assert "the edit to version 2" in (await world.explain("09:01:00", "later")).summary
    assert [row["schedule_name"] for row in await rig.rejected()] == ["later"]
    assert await world.faults() == []


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_timer_does_not_fire_while_its_cancellation_or_push_back_waits_in_a_backlog(rig, world, restarted):
    stored = ["stored-cancelled", "stored-moved", "stored-kept"]
    await rig.read(*(rig.command("put", name, at="2027-01-05T09:00:20Z") for name in stored), partition=0)
    new = ["cancelled", "moved", "kept"]
    rig.topic.send(
        *(rig.command("put", name, at="2027-01-05T08:59:00Z") for name in new),
        *filler(rig, 2100),
        *(rig.command("delete", name) for name in ("cancelled", "stored-cancelled")),
        *(rig.command("put", name, after="P1D") for name in ("moved", "stored-moved")),
        partition=0,
    )
    if restarted:
        world.move(hours=1)
        await world.new_worker()
        await world.step("timer_release")
        await rig.start()
    else:
        world.move(30)
    await read_while_the_worker_runs(rig)
    assert sorted(each["schedule_name"] for each in await world.data("triggered")) == ["kept", "stored-kept"]
    assert await world.story("stored-cancelled") == ["09:00:20 cancelled deleted"]
    assert await world.faults() == []


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_timer_that_was_set_over_http_waits_for_its_tenants_cancellation_by_command(rig, world, restarted):
    await rig.read(*filler(rig, 1), partition=0)
    for name, tenant in (("cancelled", "acme"), ("kept", "acme"), ("unrelated", "sends-no-commands")):
        await world.put(name, at="2027-01-05T09:00:20Z", tenant=tenant)
    rig.topic.send(*filler(rig, 2100), rig.command("delete", "cancelled"), partition=0)
    world.move(30)
    if restarted:
        await rig.start()
    await world.settle(["tick"])
    assert [each["schedule_name"] for each in await world.data("triggered")] == ["unrelated"]
    await read_while_the_worker_runs(rig)
    assert [each["schedule_name"] for each in await world.data("triggered")] == ["unrelated", "kept"]
    assert await world.faults() == []


async def test_a_timer_waits_for_a_backlog_in_any_partition_that_its_tenant_uses(rig, world):
    await world.set_tenant("busy")
    await rig.read(*filler(rig, 1), partition=1)
    await rig.read(rig.command("put", after="PT0.5S"), partition=0)
    rig.topic.send(*filler(rig, 6000, "busy"), rig.command("delete"), partition=1)
    world.move(1)
    await read_while_the_worker_runs(rig)
    assert await world.story() == ["09:00:01 cancelled deleted"]


async def test_a_backlog_holds_a_timer_for_as_long_as_its_reader_advances(rig, world, monkeypatch):
    monkeypatch.setattr(reader, "BATCH", 10)
    await rig.read(rig.command("put", after="PT5S"), partition=0)
    rig.topic.send(*filler(rig, 250), rig.command("delete"), partition=0)
    async with asyncio.timeout(30):
        while "delete job" not in await rig.audit():
            world.move(55)
            await rig.step()
            await world.step("timer_release", "tick", "tick")
    await world.settle()
    assert world.now > at("09:20:00")
    assert await world.story() == ["09:00:06 cancelled deleted"]


async def test_a_reader_that_was_up_to_date_holds_the_timers_of_a_sudden_backlog_and_of_no_other_partition(rig, world):
    await world.set_tenant("quiet")
    await rig.read(rig.command("put", "own", after="PT0.5S"), partition=0)
    await rig.read(rig.command("put", tenant="quiet", after="PT0.5S"), partition=1)
    late = rig.command("put", "late", at="2027-01-05T08:00:00Z")
    rig.topic.send(late, *filler(rig, 6000), rig.command("delete", "late"), rig.command("delete", "own"), partition=0)
    world.move(1)
    await rig.until(lambda: world.sql("SELECT 1 FROM trigger WHERE name = 'late'"))
    await world.settle(["tick"])
    assert [event["tenant_id"] for event in await world.events("schedule.triggered")] == ["quiet"]
    await read_while_the_worker_runs(rig)
    assert len(await world.events("schedule.triggered")) == 1


async def test_after_downtime_a_cancellation_is_awaited_in_every_partition(rig, world):
    await rig.read(rig.command("put", after="PT5S"), partition=0)
    rig.topic.send(*filler(rig, 2100), rig.command("delete"), partition=2)
    world.move(30)
    await rig.start()
    await read_while_the_worker_runs(rig)
    assert await world.story() == ["09:00:06 cancelled deleted"]


async def test_a_restart_in_a_long_backlog_holds_the_tenants_of_other_partitions_for_a_minute(rig, world, monkeypatch):
    monkeypatch.setattr(reader, "BATCH", 10)
    await world.set_tenant("busy")
    await rig.read(rig.command("put", after="PT5S"), partition=0)
    rig.topic.send(*filler(rig, 2000, "busy"), partition=1)
    world.move(30)
    await rig.start()
    async with asyncio.timeout(30):
        while not await world.story():
            world.move(1.9)
            await rig.step()
            await world.settle(["tick"])
    assert await world.sql("SELECT 1 FROM command_position WHERE lag > 1000")


async def test_a_small_lag_delays_no_timer(rig, world):
    await rig.read(rig.command("put", at="2027-01-05T09:00:05Z"))
    world.move(to="09:00:03.500")
    await rig.read()
    rig.topic.send(*filler(rig, 50))
    await world.go(to="09:00:05")
    assert await world.story() == ["09:00:05 succeeded"]


async def test_without_a_reader_only_timers_wait_and_only_for_five_minutes_of_a_running_worker(rig, world):
    await world.put("by-api", at="2027-01-05T09:01:00Z", tenant="other")
    await rig.read(rig.command("put", at="2027-01-05T09:01:00Z"), rig.command("put", "cron", cron="1 9 * * *"))
    world.move(hours=2)
    await run_worker_for(world, 300)
    assert await world.story("by-api", tenant="other") == await world.story("cron") == ["09:01:00 succeeded"]
    assert await world.story() == []
    explained = await world.explain("09:01:00")
    assert (explained.verdict, "may still be unread" in explained.summary) == ("deferred", True)
    assert TIMER_HOLD._value.get() > 7200
    await run_worker_for(world, 100)
    assert await world.story() == ["09:01:00 succeeded"]
    assert TIMER_HOLD._value.get() == 0

    await rig.read(rig.command("put", "next", after="PT5S"))
    await world.go(30)
    assert await world.story("next") == []


async def test_a_reader_that_is_stuck_holds_a_timer_for_fifteen_minutes(rig, world):
    await rig.read(rig.command("put", at="2027-01-05T09:00:10Z"))
    for minutes in range(16):
        assert await world.story() == [], minutes
        await world.sql("UPDATE command_position SET heard_at = %s", world.now)
        world.move(60)
        await world.step("timer_release", "tick", "tick")
    assert await world.story() == ["09:00:10 succeeded"]


async def test_timers_run_once_the_reader_has_found_kafka_down_for_half_a_minute(rig, world, monkeypatch):
    await rig.read(rig.command("put", after="PT5S"))
    monkeypatch.setattr("scheduler.commands.topic._ANSWER_WITHIN_S", 0.1)
    await rig.start(servers=f"{HOST}:{free_port()}")
    for story in ([], ["09:00:06 succeeded"]):
        world.move(reader.KAFKA_AWAITED.total_seconds())
        with pytest.raises(Unavailable, match="cannot reach Kafka"):
            await rig.watcher.run_once()
        await world.settle(["tick"])
        assert await world.story() == story
