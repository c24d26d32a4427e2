from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web

from tests.support.api import T
from tests.support.identity import protected_api
from tests.support.receiver import HANG
from tests.support.waiting import eventually

HOOK = f"{T}/targets/hook"


async def limit(api, receiver, **limits):
    assert (await api.put(HOOK, {"kind": "http", "endpoint": receiver.url, "verified": True, **limits})).status == 200


async def start_runs(world, count, name="job", target="hook", **fields):
    await world.put(name, cron="@yearly", target=target, **fields)
    return [await world.run_now(name) for _ in range(count)]


async def progress(api):
    """How many runs have each state and number of attempts."""
    return Counter((run["state"], len(run["attempts"])) for run in await api.items(f"{T}/runs"))


async def reasons(api):
    return {run["waits_for"] for run in await api.items(f"{T}/runs", state="pending")}


async def test_a_rate_counts_first_attempts_retries_and_redrives_and_those_that_wait_say_why(live):
    api, world, receiver = live
    await limit(api, receiver, rate_per_s=1)
    receiver.script = [400, 500]
    await start_runs(world, 3, backoff_s=1)
    await world.go(1)
    assert await progress(api) == {("failed", 1): 1, ("pending", 0): 2}
    assert await reasons(api) == {"it waits for room under rate_per_s=1 of its target hook"}
    await world.redrive_all()
    for sent in (2, 3, 4, 5):
        await world.go(1)
        assert len(receiver.requests) == sent
    assert await progress(api) == {("succeeded", 2): 2, ("succeeded", 1): 1}


async def test_max_inflight_counts_requests_across_a_takeover_and_not_jobs_that_have_yet_to_report(live):
    api, world, receiver = live
    await limit(api, receiver, max_inflight=2)
    receiver.script = [HANG, HANG]
    await start_runs(world, 5, completion="reported")
    await world.settle(land=False)
    await eventually(lambda: receiver.hanging == 2)
    last_owner = world.worker
    await world.new_worker()
    await world.settle()
    assert await progress(api) == {("running", 1): 2, ("pending", 0): 3}
    receiver.let_go()
    world.worker, next_owner = last_owner, world.worker
    await world.settle(loops=())
    world.worker = next_owner
    await world.settle()
    assert await progress(api) == {("running", 1): 5}


async def test_retry_statuses_add_to_the_usual_ones(live):
    api, world, receiver = live
    await limit(api, receiver, retry_statuses=[409])
    receiver.script = [409, 500, 404]
    await start_runs(world, 1, backoff_s=1)
    for _ in range(3):
        await world.go(10)
    [run] = await api.items(f"{T}/runs")
    assert [each["transport_result"] for each in run["attempts"]] == ["http_error", "http_error", "rejected"]


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_slows_the_whole_target_across_a_takeover_and_no_other(live, status):
    api, world, receiver = live
    await api.put(f"{T}/targets/other", {"kind": "http", "endpoint": receiver.url, "verified": True})
    receiver.script = [(status, {"Retry-After": "600"})]
    await start_runs(world, 1)
    await world.settle()
    await world.new_worker()
    world.move(1)
    await start_runs(world, 9)
    await start_runs(world, 1, "elsewhere", "other")
    await world.go(500)
    assert await progress(api) == {("pending", 1): 1, ("pending", 0): 9, ("succeeded", 1): 1}
    slowed = await api.get(HOOK)
    assert (slowed["slowdown_cause"], slowed["slowed_until"][11:15], slowed["revision"]) == ("retry_after", "08:3", 1)
    assert "its target hook answered with Retry-After, and gets nothing until" in str(await reasons(api))

    receiver.script = [(status, {"Retry-After": "60"})]
    await world.go(99.01)
    assert len(receiver.requests) <= 4, "one run finds out that the target is still busy"
    await world.go(100)
    assert {state for state, _ in await progress(api)} == {"succeeded"}
    assert (await api.get(HOOK))["slowed_until"] is None


async def test_a_slowdown_is_bounded_and_a_release_ends_it(live):
    api, world, receiver = live
    next_year = format_datetime(datetime.now(UTC) + timedelta(days=365), usegmt=True)
    receiver.script = [(429, {"Retry-After": next_year})]
    await start_runs(world, 1)
    await world.settle()
    assert datetime.fromisoformat((await api.get(HOOK))["slowed_until"]) <= world.now + timedelta(hours=1)
    await world.put("daily", cron="31 8 * * *", target="hook")
    await world.go(60)
    assert "answered with Retry-After" in (await world.explain("08:31:00", "daily")).summary
    await api.post(f"{HOOK}/release")
    await world.settle()
    assert await progress(api) == {("pending", 1): 1, ("succeeded", 1): 1}


async def test_while_the_token_endpoint_is_down_the_other_runs_wait_and_keep_their_attempts(live):
    api, world, _ = live
    async with protected_api(token_script=[web.Response(status=503, headers={"Retry-After": "600"})]) as crm:
        await limit(api, crm, auth=crm.auth)
        await start_runs(world, 1)
        await world.settle()
        await start_runs(world, 3)
        await world.go(10)
        assert (await progress(api), len(crm.token_calls)) == ({("pending", 1): 1, ("pending", 0): 3}, 1)
        assert "got no OAuth token" in str(await reasons(api))
        await api.post(f"{HOOK}/release")
        await world.go(600)
    assert await progress(api) == {("succeeded", 2): 1, ("succeeded", 1): 3}


async def test_requests_do_not_pile_up_behind_a_slow_token_and_break_the_rate(live):
    api, world, _ = live
    async with protected_api(token_delay_s=60) as crm:
        await limit(api, crm, auth=crm.auth, rate_per_s=1, timeout_s=60)
        await start_runs(world, 3)
        await world.go(1, land=False)
        await eventually(lambda: crm.token_calls)
        for _ in range(3):
            await world.go(2, land=False)
        assert await progress(api) == {("running", 1): 1, ("pending", 0): 2}
