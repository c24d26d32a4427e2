"""Filters, warnings and explanations that say what really happened."""

import pytest

from tests.support.api import T

S = f"{T}/schedules/job"
MINUTELY = {"recurrence": {"cron": "* * * * *"}, "target": "hook"}


async def test_the_schedule_filter_covers_every_schedule_that_has_had_the_name(live):
    api, world, receiver = live
    receiver.status = 400
    for name in ("job", "other"):
        await api.put(f"{T}/schedules/{name}", MINUTELY)
    await world.go(60)
    await api.delete(S)
    await api.put(S, MINUTELY)
    assert [run["schedule_name"] for run in await api.items(f"{T}/dead-letters", schedule="job")] == ["job"]
    [refusal] = (await api.post(f"{T}/redrive", {"schedule": "job", "dry_run": True}))["refused"]
    assert (refusal["cause"], refusal["count"]) == ("schedule_deleted", 1)
    assert (await api.post(f"{T}/dismiss", {"schedule": "job"}))["count"] == 1


async def test_explain_gives_the_real_start_of_a_run_that_began_seconds_late(live):
    api, world, _ = live
    await api.put(S, MINUTELY)
    await world.go(to="08:31:15")
    assert "it ran at 08:31:15 and succeeded" in (await world.explain("08:31:00")).summary


async def test_explain_names_the_edit_that_removed_an_instant(live):
    api, world, _ = live
    await api.put(S, {"recurrence": {"cron": "0 9 5 * *"}})
    await world.go(to="08:40:00")
    await api.patch(S, {"zone": "Asia/Tokyo"})
    assert "the edit to version 2 at 2027-01-05T08:40:00Z removed it" in (await world.explain("09:00:00")).summary
    assert "removed" not in (await world.explain("09:01:00")).summary


async def test_apply_warns_of_what_paused_false_does_not_do(live):
    api, world, receiver = live
    receiver.status = 400
    fragile = MINUTELY | {"disable_after_failures": 1, "disable_after_s": 0}
    body = {"schedules": [fragile | {"name": "job", "paused": False}]}
    assert (await api.post(f"{T}/apply", body))["warnings"] == {}
    await world.go(60)
    applied = await api.post(f"{T}/apply", body)
    assert applied["unchanged"] == ["job"] and "the breaker paused it" in applied["warnings"]["job"][0]
    await api.post(f"{S}/pause")
    applied = await api.post(f"{T}/apply", body)
    assert applied["resumed"] == ["job"] and "continues from now" in applied["warnings"]["job"][0]


@pytest.mark.parametrize(("cause", "kept"), [({"code": 7}, '{"code": 7}'), (0, "0")])
async def test_a_cause_that_is_not_text_is_kept_as_json(live, cause, kept):
    api, world, _ = live
    await api.put(S, MINUTELY | {"completion": "reported"})
    run = f"{T}/runs/{(await api.post(f'{S}/run'))['id']}"
    await world.go()
    await api.post(f"{run}/outcome", {"state": "failed", "cause": cause})
    ended = await api.get(run)
    assert (ended["state"], ended["outcome"]["cause"]) == ("failed", kept)


@pytest.mark.parametrize("worker_runs_first", [True, False])
async def test_a_backfill_after_a_catch_up_runs_only_the_rest(live, worker_runs_first):
    api, world, _ = live
    await api.put(S, MINUTELY | {"recurrence": {"cron": "*/10 * * * *"}})
    await api.post(f"{S}/pause")
    await world.go(to="09:05:00")
    resumed = await api.post(f"{S}/resume", {"catch_up": True})
    if worker_runs_first:
        await world.go()
    await api.post(f"{S}/backfills", {"from": "2027-01-05T08:30:01Z", "to": resumed["resumed_at"]})
    for _ in range(3):
        await world.go(5)
    ran = [f"{run['scheduled_instant']:%H:%M}" for run in await world.runs() if run["state"] == "succeeded"]
    assert ran == ["08:40", "08:50", "09:00"]
