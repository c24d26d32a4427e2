"""Work that is split up or grouped for speed still treats each schedule and run as its own."""

import tracemalloc

import pytest

from scheduler.decisions.delivery.slots import PER_TARGET, PER_TENANT, Slots
from scheduler.operations import schedules
from scheduler.worker.version_cache import VersionCache
from schemas.api.definition import NamedDefinition
from schemas.errors import Conflict, InvalidInput
from schemas.events import EventType, Publication
from schemas.loop import align_wakeup
from tests.support.receiver import HANG
from tests.support.waiting import eventually
from tests.support.world import at

EACH_MINUTE = {"cron": "* * * * *"}
_COUNTS = """SELECT (SELECT count(*) FROM trigger) AS schedules, (SELECT count(*) FROM trigger_version) AS versions,
                    (SELECT count(*) FROM audit_entry) AS audited, (SELECT count(*) FROM outbox) AS events"""


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("scheduler.operations.schedule_writer.DRAFTS_PER_PART", 10)
    monkeypatch.setattr("scheduler.operations.drafter.ITEMS_PER_PART", 7)


def items(numbers, **fields):
    fields = {"recurrence": EACH_MINUTE, "labels": {"set": "a"}} | fields
    return [NamedDefinition.model_validate({"name": f"job-{n}", "payload": n, **fields}) for n in numbers]


async def test_an_apply_in_parts_tells_of_each_change_once_and_in_order(world, small_parts):
    await world.do(schedules.apply, items(range(20)), None)
    await world.sql("DELETE FROM outbox")
    await world.do(schedules.apply, items(range(3, 45), description="new"), {"set": "a"})

    told = [(event["type"], event["data"]["schedule_name"]) for event in await world.events()]
    assert sorted(told[:3]) == [("schedule.deleted", f"job-{n}") for n in range(3)]
    assert told[3:28] == [("schedule.created", f"job-{n}") for n in range(20, 45)]
    assert told[28:] == [("schedule.updated", f"job-{n}") for n in range(3, 20)]
    assert await world.sql(_COUNTS) == [{"schedules": 45, "versions": 62, "audited": 65, "events": 45}]

    await world.go(60)
    ran = {data["schedule_name"]: (data["payload"], data["schedule_version"]) for data in await world.data("triggered")}
    assert ran == {f"job-{n}": (n, 2 if n < 20 else 1) for n in range(3, 45)}


async def test_a_dry_run_or_a_refusal_after_the_last_part_leaves_nothing(world, small_parts):
    await world.set_tenant(quota_triggers=30)
    applied = await world.do(schedules.apply, items(range(30)), None, dry_run=True)
    assert await world.sql("SELECT pg_sequence_last_value('outbox_id_seq') AS drawn") == [{"drawn": None}]
    with pytest.raises(Conflict, match="this would make 35"):
        await world.do(schedules.apply, items(range(35)), None)
    assert len(applied.created) == 30
    assert await world.sql(_COUNTS) == [{"schedules": 0, "versions": 0, "audited": 0, "events": 0}]


async def test_faults_and_the_limit_on_changes_are_reckoned_over_all_parts(world, small_parts, monkeypatch):
    monkeypatch.setattr("scheduler.operations.schedules.MAX_CHANGES", 12)
    with pytest.raises(InvalidInput) as refusal:
        await world.do(schedules.apply, [*items([*range(20), 2]), *items([30], zone="Mars/Base")], None)
    assert [field for field, _ in refusal.value.faults] == ["schedules[20].name", "schedules[21].zone"]

    await world.do(schedules.apply, items(range(12)), None)
    with pytest.raises(InvalidInput, match="more than 12 changes"):
        await world.do(schedules.apply, items(range(25)), {"set": "a"})
    applied = await world.do(schedules.apply, items(range(24)), {"set": "a"})
    assert (len(applied.unchanged), len(applied.created), applied.deleted) == (12, 12, [])


async def test_a_payload_with_the_same_bytes_in_another_order_is_a_change_unless_only_keys_moved(world):
    await world.put(cron="* * * * *", payload={"a": 1, "b": 2}, labels={"long": "1", "x": "2"})
    same = await world.put(cron="* * * * *", payload={"b": 2, "a": 1}, labels={"x": "2", "long": "1"})
    swapped = await world.put(cron="* * * * *", payload={"a": 2, "b": 1}, labels={"long": "1", "x": "2"})
    assert (same.outcome, swapped.changed) == ("unchanged", ["payload"])


async def test_runs_of_two_days_with_different_results_are_recorded_in_one_pass(world, hook):
    hook.script = [200, 500, 400, 200, 503, 200]
    world.move(to="2027-01-05T23:58:30Z")
    await world.put_many(3, recurrence=EACH_MINUTE, target="hook", late_after_s=600)
    world.move(to="2027-01-06T00:00:01Z")
    await world.step("tick", "dispatch")
    await eventually(lambda: len(hook.requests) == 6)
    await world.settle()

    ends = {200: ("succeeded", None), 400: ("failed", "rejected"), 500: ("pending", None), 503: ("pending", None)}
    answered = dict(zip((request.id for request in hook.requests), [200, 500, 400, 200, 503, 200], strict=True))
    runs = [run for n in range(3) for run in await world.runs(f"job-{n}")]
    assert {run["id"]: (run["attempts"][0]["http_status"], run["state"], run["cause"]) for run in runs} == {
        run_id: (status, *ends[status]) for run_id, status in answered.items()
    }
    assert await world.sql("SELECT count(DISTINCT ready_at) AS waits FROM open_run") == [{"waits": 2}]


async def test_stopping_aborts_the_attempts_that_have_not_yet_taken_off(world, hook, monkeypatch):
    monkeypatch.setattr("scheduler.worker.delivery.in_flight._STARTS_PER_ITERATION", 0)
    monkeypatch.setattr("scheduler.worker.delivery.in_flight._START_WITHIN_S", 600)
    await world.put_many(30, recurrence=EACH_MINUTE, target="hook")
    world.move(60)
    await world.step("tick", "dispatch")
    assert not world.worker.in_flight.idle

    world.worker.in_flight.abort()
    await world.settle(["record"])
    results = await world.sql("SELECT transport_result, count(*) FROM attempt GROUP BY 1")
    assert (results, hook.requests) == ([{"transport_result": "aborted", "count": 30}], [])


async def test_attempts_take_off_in_time_however_few_turns_the_loop_has(world, hook, monkeypatch):
    monkeypatch.setattr("scheduler.worker.delivery.in_flight._STARTS_PER_ITERATION", 0)
    hook.status = HANG
    await world.put_many(30, recurrence=EACH_MINUTE, target="hook")
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging == 30)
    assert len({request.id for request in hook.requests}) == 30


def test_a_target_that_answers_gets_more_only_within_its_tenants_share_until_the_results_are_stored():
    slots, unstored = Slots(), 0
    while room := slots.room("acme", "hook"):
        assert room <= PER_TARGET
        slots.take("acme", "hook", room)
        slots.answered("hook", room)
        unstored += room
    assert PER_TARGET < unstored <= PER_TENANT
    assert slots.room("other", "its hook") == PER_TARGET
    slots.stored("acme", unstored)
    assert slots.room("acme", "hook") == PER_TARGET


@pytest.mark.parametrize(
    ("now", "wait_s", "moved_s"),
    [(100.61, 1, 0.99), (100.0, 1, 0.6), (100.4, 1, 1.2), (100.2, 5, 4.4), (100.2, 0.3, 0.3)],
)
def test_long_rests_end_on_the_same_beat(monkeypatch, now, wait_s, moved_s):
    monkeypatch.setattr("schemas.loop.time.time", lambda: now)
    assert align_wakeup(wait_s) == pytest.approx(moved_s)


def test_an_envelope_takes_about_as_much_memory_as_its_text():
    events, now = Publication(), at("09:00:00")
    tracemalloc.start()
    try:
        for number in range(1000):
            events.add("id", EventType.RUN_STARTED, "acme", now, {"n": number})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 4 * sum(len(event.body) for event in events.best_effort)


async def test_a_prune_that_would_end_too_many_runs_is_refused(world, hook, monkeypatch):
    monkeypatch.setattr("scheduler.operations.schedules.MAX_ENDED_RUNS", 4)
    await world.do(schedules.apply, items(range(5), target="hook"), None)
    world.move(60)
    await world.step("tick")
    with pytest.raises(InvalidInput, match="more than 4 open runs"):
        await world.do(schedules.apply, [], {"set": "a"})
    assert len((await world.do(schedules.apply, items([0], target="hook"), {"set": "a"})).deleted) == 4


async def test_the_version_cache_holds_fewer_versions_when_each_has_rules_of_its_own(world, monkeypatch):
    async def held(listed, tenant):
        await world.do(schedules.apply, listed, None, tenant=tenant)
        stored = await world.sql("SELECT version_id FROM trigger_version WHERE tenant_id = %s", tenant)
        async with world.resources.database.connection() as conn:
            assert len(await cache.get(conn, [row["version_id"] for row in stored])) == 100
        return len(cache._entries)

    monkeypatch.setattr("scheduler.worker.version_cache.CAPACITY_BYTES", 50_000)
    cache = VersionCache(world.resources.key_ring)
    alike = await held(items(range(100)), "first")
    assert await held([items([n], jitter_s=100 + n)[0] for n in range(100)], "second") < alike / 2
    assert await held(items(range(100)), "third") == pytest.approx(alike, abs=1)
