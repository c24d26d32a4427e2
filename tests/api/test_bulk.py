"""Acting on many schedules."""

import pytest

from scheduler.api.handlers import bulk as handlers
from scheduler.operations import backfills, bulk_steps, lifecycle
from tests.support.api import T

BULK = f"{T}/bulk"
BILLING = {"labels": {"team": "billing"}}
HOURLY = {"recurrence": {"cron": "0 * * * *"}}


@pytest.fixture
def stepwise(monkeypatch):
    """Leaves every job to the worker, which takes one batch in each step."""
    monkeypatch.setattr(handlers, "SMALL_JOB", 1)
    monkeypatch.setattr(bulk_steps, "STEP_S", 0)


async def create(api, count=3, team="billing", **fields):
    items = [{"name": f"{team}-{n}", "labels": {"team": team}, **HOURLY, **fields} for n in range(count)]
    assert (await api.post(f"{T}/apply", {"schedules": items})).status == 200


async def bulk(api, action, select=BILLING, headers=None, **more):
    return await api.post(BULK, {"action": action, "select": select, **more}, headers=headers)


async def paused(api):
    return {each["name"]: each["pause"]["reason"] for each in await api.items(f"{T}/schedules", state="paused")}


def counts(job):
    return job["matched"], job["changed"], job["causes"]


async def in_job_order(api):
    return [row["name"] for row in await api.sql("SELECT name FROM trigger ORDER BY trigger_id")]


async def finish(api, world):
    while any(job["state"] == "running" for job in await api.items(BULK)):
        await world.step("bulk")


async def test_a_small_pause_is_done_in_the_askers_name_and_its_reason_undoes_exactly_it(live):
    api, world, _ = live
    await create(api)
    await create(api, team="web")
    await api.post(f"{T}/schedules/billing-0/pause", {"reason": "retired"})
    key = await api.post(f"{T}/keys", {"scope": "write"})
    on_call = api.using(key["token"] if "token" in key.json else key["key"])

    estimate = await bulk(on_call, "pause", reason="INC-1", dry_run=True)
    assert await paused(api) == {"billing-0": "retired"}
    job = await bulk(on_call, "pause", reason="INC-1")

    assert (job.status, job["state"], job["progress"]) == (200, "done", 1)
    assert counts(job) == counts(estimate) == (3, 2, {"already_paused": 1})
    assert await paused(api) == {"billing-0": "retired", "billing-1": "INC-1", "billing-2": "INC-1"}
    assert [each["actor"] for each in await world.data("paused")][1:] == [f"key:{key['id']}"] * 2
    entry = (await api.items(f"{T}/schedules/billing-1/audit"))[0]
    assert (entry["actor"], entry["detail"]) == (job["created_by"], {"reason": "INC-1", "bulk_id": job["id"]})
    assert counts(await bulk(api, "resume", {"pause_reason": "INC-1"})) == (2, 2, {})
    assert await paused(api) == {"billing-0": "retired"}


@pytest.mark.parametrize("reason", [None, "INC-1"])
@pytest.mark.parametrize("by_job", [False, True])
async def test_a_resume_by_label_or_by_job_undoes_a_pause_and_leaves_the_earlier_ones(api, reason, by_job):
    await create(api, 5)
    await api.post(f"{T}/schedules/billing-0/pause", {"reason": reason})
    await bulk(api, "pause", {"names": ["billing-1"]}, reason="retired")
    job, _repeated = [await bulk(api, "pause", reason=reason) for _ in range(2)]
    for name in ("billing-0", "billing-2"):
        await api.post(f"{T}/schedules/{name}/pause", {"until": "2040-01-01T00:00:00Z"})
    select = {"pause_job": job["id"]} if by_job else BILLING

    estimate = await bulk(api, "resume", select, dry_run=True)
    assert estimate["pauses"] == [{"reason": reason, "schedules": 3}]
    expected = (3, 3, {}) if by_job else (5, 3, {"earlier_pause": 2})
    assert counts(await bulk(api, "resume", select)) == counts(estimate) == expected
    assert (await bulk(api, "resume", select))["changed"] == 0
    assert await paused(api) == {"billing-0": reason, "billing-1": "retired"}

    assert (await bulk(api, "resume", {"names": ["billing-0"]}))["changed"] == 1
    await api.post(f"{T}/schedules/billing-0/pause")
    assert counts(await bulk(api, "resume")) == (5, 1, {"not_paused": 3, "earlier_pause": 1})


async def test_a_pause_job_is_undone_while_it_is_still_going(live, stepwise):
    api, world, _ = live
    await create(api, 120)
    last = (await in_job_order(api))[-1]
    await api.post(f"{T}/schedules/{last}/pause")
    select = {"pause_job": (await bulk(api, "pause"))["id"]}
    await world.step("bulk")
    assert (await bulk(api, "resume", select, dry_run=True))["changed"] == 119
    await bulk(api, "resume", select)
    await finish(api, world)
    assert await paused(api) == {last: None}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        *(({"select": each}, "select") for each in ({}, None, {"labels": {}}, {"names": []}, {"target": None})),
        ({"select": BILLING | {"pause_reason": ""}}, "select.pause_reason"),
        ({"select": {"label": {"a": "b"}}}, "select.label"),
        ({"action": "stop"}, "action"),
        ({"until": "2028-01-01T00:00:00Z"}, "until"),
        ({"action": "pause", "until": "2020-01-01T00:00:00Z"}, "until"),
        ({"action": "backfill"}, "from"),
        ({"action": "backfill", "from": "2027-01-05T00:00:00Z", "to": "2027-01-04T00:00:00Z"}, "to"),
    ],
)
async def test_a_bad_request_names_its_field_and_changes_nothing(api, body, field):
    await create(api, 1)
    assert (await api.post(BULK, {"action": "delete", "select": BILLING} | body)).refused(422).startswith(field)
    assert (len(await api.items(f"{T}/schedules")), await api.items(BULK)) == (1, [])


async def test_all_parts_of_a_selection_must_match_and_unknown_names_are_reported(live):
    api, _, _ = live
    await create(api, 2, target="hook", description="Sends 100% of it")
    await create(api, 2, team="web")
    for select, sample in (
        ({"target": "hook", "names": ["billing-1", "web-1"]}, ["billing-1"]),
        ({"q": "0%", "state": "live", "label_keys": ["team"]}, ["billing-0", "billing-1"]),
        ({"label_keys": ["owner"]}, []),
        ({"target": "other"}, []),
    ):
        assert (await bulk(api, "delete", select, dry_run=True))["sample"] == sample
    assert "now matches 2" in (await bulk(api, "delete", expect_matched=1)).refused(409)

    job = await bulk(api, "delete", {"names": ["web-0", "web-0", "wbe-1"]})
    assert (counts(job), job["unknown_names"]) == ((1, 1, {}), ["wbe-1"])
    assert len(await api.items(f"{T}/schedules")) == 3


async def test_a_resume_lifts_the_breakers_pause_only_when_it_names_it(live):
    api, world, _ = live
    await create(api, 2)
    async with world.change() as tx:
        await lifecycle.pause_all(tx, [await lifecycle.lock_named(tx, "billing-0")], "system", "breaker")
        await lifecycle.pause_all(tx, [await lifecycle.lock_named(tx, "billing-1")], "system", "tenant_suspended")

    assert counts(await bulk(api, "pause")) == (2, 0, {"already_paused": 2})
    for dry_run in (True, False):
        assert counts(await bulk(api, "resume", dry_run=dry_run)) == (2, 0, {"paused_by_system": 2})
        assert (await bulk(api, "resume", {"pause_reason": "tenant_suspended"}, dry_run=dry_run))["changed"] == 0
        assert counts(await bulk(api, "resume", {"pause_reason": "breaker"}, dry_run=dry_run)) == (1, 1, {})


async def test_a_resume_sent_during_its_pause_undoes_all_of_it_and_nothing_newer(live, stepwise):
    api, world, _ = live
    await create(api, 250)
    first, *_, last = await in_job_order(api)
    await create(api, 1, team="web")
    pause = await bulk(api, "pause", reason="INC-1")
    await world.step("bulk")
    assert (pause.status, (await api.get(f"{BULK}/{pause['id']}"))["progress"]) == (202, 0.4)

    assert counts(await bulk(api, "resume", {"pause_reason": "INC-1"}, dry_run=True)) == (250, 250, {})
    resume = await bulk(api, "resume", {"pause_reason": "INC-1"})
    await bulk(api, "resume")
    world.move(1)
    await api.put(f"{T}/schedules/new", HOURLY | BILLING)
    await api.post(f"{T}/schedules/{last}/pause", {"reason": "mine"})
    assert (await bulk(api, "pause", {"names": ["web-0"]}, reason="apart"))["state"] == "done"
    assert (await bulk(api, "pause", {"names": [first]}, reason="behind"))["state"] == "running"
    await world.new_worker()
    await finish(api, world)

    assert await paused(api) == {last: "mine", first: "behind", "web-0": "apart"}
    assert counts(await api.get(f"{BULK}/{resume['id']}")) == (250, 249, {"no_longer_matches": 1})
    assert (len(await world.data("paused")), len(await world.data("resumed"))) == (252, 249)


async def test_a_cancelled_job_keeps_what_it_did_and_a_tenants_jobs_are_limited(live, stepwise):
    api, world, _ = live
    await create(api, 150)
    jobs = [await bulk(api, "delete") for _ in range(10)]
    assert "10 bulk jobs" in (await bulk(api, "delete")).refused(409)
    await world.step("bulk")
    for job in jobs:
        assert (await api.delete(f"{BULK}/{job['id']}"))["state"] == "cancelled"
    await world.step("bulk")

    assert len(await api.items(f"{T}/schedules")) == 50
    assert [job["changed"] for job in await api.items(BULK, limit=4)] == [0] * 9 + [100]
    assert await world.sql("SELECT * FROM bulk_part") == []
    await api.delete(T)
    await world.finish("removal")
    assert await world.sql("SELECT * FROM bulk_job") == []


async def test_bulk_runs_are_paced_happen_once_for_a_key_and_count_who_refuses(live, monkeypatch):
    api, world, receiver = live
    await create(api, 5, target="hook", overlap_policy="buffer_all")
    await api.post(f"{T}/schedules/billing-3/run")
    monkeypatch.setattr("scheduler.decisions.scheduling.overlap.MAX_WAITING", 1)

    first, again = [await bulk(api, "run", headers={"Idempotency-Key": "once"}) for _ in range(2)]

    assert (again.json, again.headers["Idempotent-Replayed"]) == (first.json, "true")
    assert counts(first) == (5, 4, {"backlog_full": 1})
    assert [(each["name"], each["cause"]) for each in first["refusals"]] == [("billing-3", "backlog_full")]
    assert await world.sql("SELECT count(*) FROM open_run WHERE paced") == [{"count": 4}]
    await world.settle()
    assert len(receiver.requests) == 5


async def test_a_later_pause_overtakes_a_bulk_run_and_a_block_refuses_the_rest(live, stepwise):
    api, world, _ = live
    await create(api, 150)
    job = await bulk(api, "run")
    world.move(1)
    assert (await bulk(api, "pause", {"names": (await in_job_order(api))[:1]}))["state"] == "done"
    await world.step("bulk")
    await world.block("not_entitled")
    await finish(api, world)

    assert counts(await api.get(f"{BULK}/{job['id']}")) == (150, 99, {"paused_later": 1, "not_entitled": 50})
    assert "not_entitled" in (await bulk(api, "run")).refused(409)


async def test_a_bulk_backfill_waits_for_room_among_the_tenants_backfills(live):
    api, world, _ = live
    await create(api, backfills.MAX_RUNNING - 5)
    job = await bulk(api, "backfill", **{"from": "2027-01-05T08:00:00Z", "to": "2027-01-05T08:10:00Z"})
    assert (job["state"], job["changed"]) == ("running", backfills.MAX_RUNNING - 10)

    for _ in range(5):
        await world.step("backfill", "bulk")
    assert (await api.get(f"{BULK}/{job['id']}"))["state"] == "done"


async def test_a_bulk_pause_can_end_by_itself_and_a_bulk_resume_can_catch_up(live):
    api, world, _ = live
    await create(api, 1)
    await create(api, 1, team="web")
    await bulk(api, "pause", until="2027-01-05T10:00:00Z")
    await bulk(api, "pause", {"names": ["web-0"]})
    await world.go(to="09:30:00")
    await bulk(api, "resume", {"names": ["web-0"]}, catch_up=True)
    await world.settle()
    await world.go(to="10:00:00")

    assert await world.story("billing-0") == ["10:00:00 succeeded"]
    assert await world.story("web-0") == ["09:00:00 succeeded", "10:00:00 succeeded"]
