import itertools
from collections import Counter

import pytest
from psycopg.pq import TransactionStatus

from scheduler.decisions.scheduling.overlap import MAX_WAITING
from scheduler.storage.tenants import blocked_by_platform, load_policies
from scheduler.worker.scheduling import batch
from schemas.errors import Conflict
from schemas.tables import metadata
from tests.support.receiver import HANG
from tests.support.waiting import eventually


async def states(world, tenant="acme"):
    return Counter(row["state"] for row in await world.sql("SELECT state FROM fire WHERE tenant_id = %s", tenant))


async def test_a_suspension_stops_runs_at_the_next_tick_and_then_pauses(world):
    await world.put(cron="* * * * *")
    await world.put(cron="* * * * *", tenant="other")
    await world.set_status("suspended")
    world.move(60)
    await world.step("tick")
    assert await world.story() == []

    await world.go(1)
    await world.go(60)
    assert [(data["actor"], data["reason"]) for data in await world.data("paused")] == [("system", "tenant_suspended")]
    assert await world.story() == []
    assert await world.story(tenant="other") == ["09:01:00 succeeded", "09:02:00 succeeded"]


async def test_activation_resumes_exactly_what_the_suspension_paused(world, hook):
    hook.status = 400
    await world.put("by-breaker", cron="* * * * *", target="hook", disable_after_failures=1, disable_after_s=0)
    for name in ("by-user-before", "by-user-during", "by-suspension"):
        await world.put(name, cron="* * * * *")
    await world.go(60)
    await world.pause("by-user-before", "tenant_suspended")
    await world.set_status("suspended")
    await world.settle()
    await world.pause("by-user-during")
    await world.set_status("active")
    await world.go(1)

    assert [(data["schedule_name"], data["actor"]) for data in await world.data("resumed")] == [
        ("by-suspension", "system")
    ]
    assert [row["name"] for row in await world.sql("SELECT name FROM trigger WHERE state = 'live'")] == [
        "by-suspension"
    ]


async def test_a_flip_in_the_middle_of_a_large_tenant_is_undone_by_another_worker(world):
    await world.put_many(1200, recurrence={"cron": "0 * * * *"})
    await world.put(cron="0 * * * *", tenant="small")
    await world.set_status("suspended")
    await world.set_status("suspended", "small")
    await world.step("suspension")
    paused = len(await world.data("paused"))
    assert 1 < paused < 1200
    assert (await world.trigger(tenant="small"))["state"] == "paused"

    await world.set_status("active")
    await world.new_worker()
    await world.finish("suspension")
    assert len(await world.data("resumed")) == paused - 1
    assert await world.sql("SELECT count(*) FROM trigger WHERE state = 'live'") == [{"count": 1200}]


@pytest.mark.parametrize(
    ("entitlement", "cause"),
    [
        ({"entitlement_version": 1, "enabled": False}, "not_entitled"),
        ({"entitlement_version": 3, "verdict": "exceeded", "verdict_version": 3}, "quota_exceeded"),
        ({"verdict": "exceeded", "verdict_version": 0}, "quota_exceeded"),
    ],
)
async def test_a_blocked_tenants_instants_are_skipped_by_policy_with_the_cause_and_its_requests_refused(
    world, entitlement, cause
):
    await world.put(cron="* * * * *", missed_policy="skip")
    await world.put("paused", cron="* * * * *")
    await world.pause("paused")
    await world.run_now()
    await world.set_entitlement(**entitlement)
    await world.go(60)

    assert await world.story() == ["09:00:00 manual pending", f"09:01:00 skipped {cause}"]
    for refused in (world.put("new", cron="* * * * *"), world.run_now(), world.resume("paused")):
        with pytest.raises(Conflict, match=cause):
            await refused
    assert (await world.put(cron="0 * * * *")).outcome == "updated"


@pytest.mark.parametrize("cause", ["tenant_suspended", "not_entitled", "quota_exceeded"])
async def test_a_block_that_ends_during_a_batch_has_no_run_with_a_time_inside_it(world, monkeypatch, cause):
    await world.put(cron="* * * * *")
    await world.put(cron="* * * * *", tenant="other")
    await world.block(cause)
    world.move(60)

    async def unblock_just_after_the_batch_reads_the_clock(conn):
        read = world.now
        if conn.info.transaction_status == TransactionStatus.INTRANS:
            monkeypatch.undo()
            world.move(0.5)
            await world.unblock()
        return read

    monkeypatch.setattr(world.clock, "now", unblock_just_after_the_batch_reads_the_clock)
    await world.step("tick")
    assert await states(world, "other") == {"succeeded": 1}
    await world.settle()
    assert [run["started_at"] for run in await world.runs()] == [world.now]


async def test_the_quick_reading_of_blocks_agrees_with_the_policies(world):
    cases = itertools.product(["active", "suspended", "deleted"], [True, False], [None, "exceeded"], [None, 1, 2])
    tenants = set()
    for number, (status, enabled, verdict, version) in enumerate(cases):
        tenants.add(tenant := f"t{number}")
        await world.set_status(status, tenant)
        await world.set_entitlement(
            tenant, enabled=enabled, verdict_version=1, verdict=verdict, entitlement_version=version
        )
    async with world.resources.database.connection() as conn:
        blocked = {name for name, policy in (await load_policies(conn, tenants)).items() if policy.blocked_reason}
        assert set() < await blocked_by_platform(conn, tenants) == blocked < tenants


async def test_a_newer_snapshot_lifts_a_verdict(world):
    await world.put(cron="* * * * *")
    await world.set_entitlement(entitlement_version=4, verdict="exceeded", verdict_version=3)
    await world.go(60)
    assert await world.story() == ["09:01:00 succeeded"]


@pytest.mark.parametrize(
    ("limits", "started"),
    [({}, 2), ({"quota_dispatch_per_s": 3}, 3), ({"quota_dispatch_per_s": None}, 5), ({"quota_dispatch_per_s": 0}, 0)],
)
async def test_the_entitlements_limit_wins_and_one_left_out_is_the_tenants_own(world, limits, started):
    await world.set_tenant(quota_dispatch_per_s=2)
    await world.set_entitlement(entitlement_version=1, limits=limits)
    await world.put_many(5, recurrence={"cron": "* * * * *"})
    await world.go(60)
    assert await states(world) == +Counter(succeeded=started, pending=5 - started)


async def test_the_rate_holds_in_every_second_and_across_a_takeover(world):
    await world.set_tenant(quota_dispatch_per_s=10)
    await world.put_many(45, recurrence={"cron": "1 * * * *"})
    await world.put_many(45, "other", recurrence={"cron": "1 * * * *"})
    await world.go(60)
    assert await states(world, "other") == {"succeeded": 45}
    await world.new_worker()
    for _ in range(12):
        await world.go(0.4)

    starts = [
        row["started_at"] for row in await world.sql("SELECT started_at FROM fire WHERE tenant_id = 'acme' ORDER BY 1")
    ]
    assert await states(world) == {"succeeded": 45}
    assert min((later - earlier).total_seconds() for earlier, later in zip(starts, starts[10:], strict=False)) >= 1


async def test_runs_within_the_rate_are_delivered_as_they_are_decided_and_the_others_wait(world):
    await world.set_tenant(quota_dispatch_per_s=3)
    await world.put_many(5, recurrence={"cron": "* * * * *"})
    world.move(60)
    await world.settle(["tick"])
    assert await states(world) == {"succeeded": 3, "pending": 2}
    await world.settle()
    assert await states(world) == {"succeeded": 3, "pending": 2}


async def test_a_batch_is_decided_although_the_dispatcher_uses_the_rate_meanwhile(world, monkeypatch):
    await world.set_tenant(quota_dispatch_per_s=5)
    await world.put_many(8, recurrence={"cron": "1 * * * *"})
    await world.put("by-hand", cron="0 0 1 1 *")
    world.move(60)
    await world.run_now("by-hand")
    skip_backfilled = batch._skip_backfilled

    async def after_planning(*arguments):
        await world.step("dispatch")
        await skip_backfilled(*arguments)

    monkeypatch.setattr(batch, "_skip_backfilled", after_planning)
    await world.step("tick")
    assert await states(world) == {"succeeded": 5, "pending": 4}


async def test_new_runs_do_not_take_the_rate_from_those_that_wait_for_it(world):
    await world.set_tenant(quota_dispatch_per_s=2)
    await world.put_many(6, recurrence={"at": "2027-01-05T09:01:00Z"})
    await world.put_many(2, prefix="often", recurrence={"cron": "* 1 * * * *"})
    for seconds in (60, 1, 1, 1):
        await world.go(seconds)
    assert [await world.story(f"job-{n}") for n in range(6)] == [["09:01:00 succeeded"]] * 6


async def test_the_in_flight_quota_holds_across_a_takeover(world, hook):
    hook.status = HANG
    await world.set_tenant(quota_inflight=3)
    await world.put_many(5, recurrence={"cron": "1 * * * *"}, target="hook")
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging == 3)
    first_worker = world.worker
    await world.new_worker()
    await world.settle()
    assert await states(world) == {"running": 3, "pending": 2}

    hook.status = 200
    hook.let_go()
    await eventually(lambda: _recorded(first_worker))
    await world.settle()
    assert await states(world) == {"succeeded": 5}


async def _recorded(worker):
    await worker.in_flight.run_once()
    return worker.in_flight.idle


async def test_a_backlog_is_bounded(world):
    await world.set_tenant(quota_dispatch_per_s=0)
    await world.put(every="PT1S", late_after_s=2000)
    world.move(MAX_WAITING + 2)
    await world.finish("tick")

    assert (await world.story())[-3:] == [
        "09:16:40 pending",
        "09:16:41 skipped backlog_full",
        "09:16:42 skipped backlog_full",
    ]
    with pytest.raises(Conflict, match="backlog_full"):
        await world.run_now()


async def test_a_deleted_tenant_leaves_only_its_tombstone(world, hook):
    hook.script = [400, 200]
    await world.add_calendar("quiet", {"dates": ["2027-12-25"]})
    await world.set_status("active", admin_emails=["ops@acme.example"])
    await world.put(cron="* * * * *", target="hook", completion="reported")
    await world.put(cron="* * * * *", tenant="other")
    await world.go(60)
    await world.go(60)
    await world.sql("UPDATE tenant SET deleted_at = now() WHERE tenant_id = 'acme'")
    await world.go(60)

    assert len(hook.requests) == 2
    assert [data["schedule_name"] for data in await world.data("deleted")] == ["job"]
    holding = [
        name
        for name, table in metadata.tables.items()
        if "tenant_id" in table.columns and await world.sql(f"SELECT 1 FROM {name} WHERE tenant_id = 'acme'")
    ]
    assert sorted(holding) == ["outbox", "tenant", "usage_change"]  # Usage outlasts its tenant, for billing.
    assert len(await world.story(tenant="other")) == 3


async def test_long_backlogs_are_counted_a_few_at_a_time_and_all_are_decided(world):
    await world.set_tenant(quota_dispatch_per_s=0)
    await world.put_many(60, recurrence={"every": "PT1S"})
    await world.go(40)
    world.move(1)
    await world.step("tick")
    assert 40 * 60 < (await states(world))["pending"] < 41 * 60
    await world.settle()
    assert await states(world) == {"pending": 41 * 60}
