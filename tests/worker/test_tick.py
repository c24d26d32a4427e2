from datetime import timedelta

from scheduler.storage import leases, service_switches
from scheduler.worker.scheduling.batch import BATCH
from schemas.placement import partition_of
from tests.support.world import at


async def test_an_instant_becomes_one_run_and_three_events(world):
    await world.put(cron="1 10 * * *", zone="europe/berlin", payload={"invoice": 7})
    await world.go(to="09:00:59.999")
    assert await world.story() == []

    await world.go(to="09:01:00.012")
    await world.go(1)

    (run,) = await world.runs()
    events = await world.events()
    assert [event["type"].removeprefix("schedule.") for event in events] == [
        "created",
        "triggered",
        "run.started",
        "run.succeeded",
    ]
    assert events[1]["occurred_at"] == "2027-01-05T09:01:00.012Z"
    assert events[1]["data"] == {
        "schedule_id": run["trigger_id"],
        "schedule_name": "job",
        "schedule_version": 1,
        "run_id": run["id"],
        "scheduled_at": "2027-01-05T09:01:00Z",
        "scheduled_local": "2027-01-05T10:01:00+01:00",
        "moved_from": None,
        "zone": "Europe/Berlin",
        "sequence": 0,
        "origin": "sched",
        "action": "event",
        "payload": {"invoice": 7},
    }
    assert (run["state"], run["attempts"]) == ("succeeded", [])


async def test_a_repeated_decision_writes_no_second_event_and_does_not_fail_its_batch(world):
    await world.put(cron="* * * * *")
    await world.go(to="09:01:00")
    await world.sql("UPDATE due_index_row SET next_instant = %s", at("09:01:00"))
    await world.put("other", at="2027-01-05T09:01:01Z")

    await world.go(to="09:01:01")

    assert [data["schedule_name"] for data in await world.data("triggered")] == ["job", "other"]
    assert len(await world.data("run.started")) == 2


async def test_a_worker_that_lost_its_lease_decides_nothing(world):
    await world.put(cron="* * * * *")
    await world.sql("UPDATE partition_lease SET owner_id = 'another'")
    await world.go(to="09:01:00")
    assert await world.story() == []


async def test_an_owner_stops_epsilon_before_its_lease_runs_out(world):
    await world.put(cron="* * * * *")
    await world.sql("UPDATE partition_lease SET expires_at = now() + interval '1 hour', epsilon_ms_at_grant = 3600001")
    await world.go(to="09:01:00")
    assert await world.story() == []


async def test_a_partition_cannot_change_hands_under_a_deciding_transaction(world):
    async with world.resources.database.transaction() as deciding:
        assert await leases.lock_owned(deciding, world.worker.context.owner_id, [5]) == {5}
        await world.sql("UPDATE partition_lease SET expires_at = 'epoch'")
        async with world.resources.database.connection() as other:
            taken = await leases.acquire(other, "successor", 64, 8, 1000)
    assert set(range(64)) - set(taken) == {5}


async def test_a_quiet_tenant_is_not_behind_a_neighbours_burst(world):
    neighbours = [name for n in range(2000) if partition_of(name := f"t{n}") == partition_of("acme")][:6]
    await world.put_many(3 * BATCH, recurrence={"cron": "* * * * *"})
    for tenant in neighbours:
        await world.put(cron="* * * * *", tenant=tenant)
    world.move(to="09:01:00")

    await world.step("tick", "tick")

    decided = {
        row["tenant_id"]: row["count"] for row in await world.sql("SELECT tenant_id, count(*) FROM fire GROUP BY 1")
    }
    assert decided.pop("acme") < 3 * BATCH
    assert decided == dict.fromkeys(neighbours, 1)
    await world.finish("tick")
    assert await world.sql("SELECT count(*) FROM fire") == [{"count": 3 * BATCH + 6}]


async def test_an_instant_that_has_just_come_due_goes_ahead_of_a_backlog(world):
    for second in range(1, 4):
        await world.put_many(BATCH, prefix=f"old-{second}", recurrence={"cron": f"{second} 1 9 * * *"})
    await world.put("fresh", cron="30 1 9 * * *")
    world.move(to="09:01:30")
    await world.step("tick")
    assert await world.story("fresh") == ["09:01:30 succeeded"]


async def test_large_payloads_are_taken_a_few_at_a_time_and_delay_no_small_one(world):
    await world.put_many(40, recurrence={"cron": "* * * * *"}, payload="x" * 250_000)
    await world.put("small", cron="* * * * *")
    world.move(to="09:01:00")

    await world.step("tick")
    assert await world.story("small") == ["09:01:00 succeeded"]
    assert 1 < len(await world.data("run.started")) < 41

    await world.settle()
    assert [len(data["payload"] or "") for data in await world.data("triggered")] == [0] + [250_000] * 40


async def test_the_tick_sleeps_until_the_next_instant(world):
    world.worker.tick.poll._every_s = 3600
    await world.put(cron="* * * * *")
    assert 50 < await world.worker.tick.run_once() <= 59.75


async def test_held_dispatch_decides_runs_and_sends_none(world):
    await world.put(cron="* * * * *")
    async with world.resources.database.connection() as conn:
        await service_switches.set_dispatch_held(conn, True)
        await world.go(60)
        assert await world.story() == ["09:01:00 pending"]
        assert "holding all dispatch" in (await world.explain("09:01:00")).summary
        await service_switches.set_dispatch_held(conn, False)
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]


async def test_what_was_read_ahead_does_not_outlive_an_edit(world):
    await world.put(cron="* * * * *", payload="old")
    await world.go(to="09:00:50")
    await world.step("lookahead")
    await world.put(cron="* * * * *", payload="new")
    await world.go(to="09:01:00")
    assert [data["payload"] for data in await world.data("triggered")] == ["new"]


async def test_jitter_delays_the_dispatch_and_not_the_decision(world):
    await world.put_many(50, recurrence={"cron": "0 * * * *"}, jitter_s=600)
    await world.go(to="10:00:00")
    runs = await world.sql("SELECT * FROM fire")
    delays = sorted(run["due_at"] - run["scheduled_instant"] for run in runs)
    assert {run["decided_at"] for run in runs} == {at("10:00:00")}
    assert (
        timedelta() <= delays[0] < timedelta(seconds=150) < timedelta(seconds=450) < delays[-1] < timedelta(seconds=600)
    )

    await world.go(300)
    sent = await world.data("triggered")
    assert len(sent) == sum(delay <= timedelta(seconds=300) for delay in delays)
    assert {data["scheduled_at"] for data in sent} == {"2027-01-05T10:00:00Z"}
