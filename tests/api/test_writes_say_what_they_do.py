"""Defaults, counts and warnings in the answers to writes."""

import pytest

from tests.support.api import T

S = f"{T}/schedules/job"
DAY_S = 86_400
MONTHLY = {"recurrence": {"cron": "0 9 5 * *"}}


@pytest.mark.parametrize(("policy", "days"), [(None, 30), ("latest", 30), ("all", 1), ("skip", 1)])
async def test_an_omitted_horizon_depends_on_the_missed_policy(api, policy, days):
    saved = await api.put(S, MONTHLY | ({"missed_policy": policy} if policy else {}))
    assert saved["catchup_horizon_s"] == days * DAY_S


async def test_a_patch_keeps_the_horizon_unless_it_was_the_default_of_the_policy_that_it_changes(api):
    await api.put(S, MONTHLY)
    assert (await api.patch(S, {"missed_policy": "all"}))["catchup_horizon_s"] == DAY_S
    assert (await api.patch(S, {"missed_policy": "latest", "catchup_horizon_s": DAY_S}))["catchup_horizon_s"] == DAY_S
    assert (await api.patch(S, {"description": "as the first release stored it"}))["catchup_horizon_s"] == DAY_S
    await api.patch(S, {"catchup_horizon_s": 7200})
    assert (await api.patch(S, {"missed_policy": "all"}))["catchup_horizon_s"] == 7200


async def test_a_pause_and_a_resume_answer_with_their_counts(live):
    api, world, receiver = live
    receiver.status = 503
    await api.put(S, {"recurrence": {"cron": "* * * * *"}, "target": "hook"})
    await world.go(60)
    paused = await api.post(f"{S}/pause")
    assert (paused["state"], paused["runs_cancelled"], paused["runs_in_flight"]) == ("paused", 1, 0)
    world.move(190)
    resumed = await api.post(f"{S}/resume", {"catch_up": True})
    counts = [resumed[name] for name in ("catch_up", "instants_missed", "runs_requeued", "runs_cancelled")]
    assert (resumed["state"], counts) == ("live", [True, 3, 1, 0])


async def zone_warnings(api, zone):
    """They are the same in the dry run, in `apply` and in the answer."""
    rehearsed = (await api.patch(S, {"zone": zone}, dry_run="true"))["warnings"]
    item = {"name": "job", "recurrence": (await api.get(S))["recurrence"], "zone": zone}
    applied = (await api.post(f"{T}/apply", {"schedules": [item], "dry_run": True}))["warnings"].get("job", [])
    assert rehearsed == applied == (await api.patch(S, {"zone": zone}))["warnings"]
    return rehearsed


async def test_moving_west_just_after_a_run_says_that_it_repeats(live):
    api, world, _ = live
    await api.put(S, MONTHLY | {"zone": "Europe/London"})
    await world.go(to="09:00:10")
    assert await zone_warnings(api, "America/New_York") == [
        "the change of zone from Europe/London to America/New_York repeats a run: 09:00 on 5 January 2027 in "
        "America/New_York runs at 2027-01-05T14:00:00Z, although that time came at 2027-01-05T09:00:00Z already"
    ]
    assert (await api.get(S))["warnings"] == []


async def test_moving_east_just_before_a_run_says_that_it_drops(live):
    api, world, _ = live
    await api.put(S, MONTHLY | {"zone": "America/New_York"})
    await world.go(to="10:00:00")
    [warning] = await zone_warnings(api, "Europe/London")
    assert "drops a run" in warning
    assert "the run due at 2027-01-05T14:00:00Z does not happen" in warning


@pytest.mark.parametrize(
    "recurrence", [{"cron": "0 9 20 * *"}, {"cron": "*/10 * * * *"}, {"cron": "0 * * * *"}, {"every": "PT20M"}]
)
async def test_a_change_of_zone_that_neither_repeats_nor_drops_says_nothing(live, recurrence):
    api, world, _ = live
    await api.put(S, {"recurrence": recurrence, "zone": "Europe/London"})
    await world.go(to="09:00:10")
    assert await zone_warnings(api, "America/New_York") == []
    assert await zone_warnings(api, "Asia/Tokyo") == []


async def test_a_backfill_says_when_it_reaches_before_the_schedule_or_repeats_a_manual_run(live):
    api, world, _ = live
    await api.put(S, {"recurrence": {"cron": "0 * * * *"}, "missed_policy": "skip"})
    await world.go(to="11:30:00")
    for time in ("10:00:00", "10:15:00"):
        await api.post(f"{S}/run", {"scheduled_at": f"2027-01-05T{time}Z"})
    await world.go()

    async def warnings(first, last, **more):
        body = {"from": f"2027-01-05T{first}:00Z", "to": f"2027-01-05T{last}:00Z"}
        return (await api.post(f"{S}/backfills", body | more))["warnings"]

    assert await warnings("08:15", "09:30", dry_run=True) == []
    before, by_hand = await warnings("07:00", "11:00", dry_run=True)
    assert "before the schedule was created at 2027-01-05T08:30:00Z: its instants from 2027-01-05T07:00:00Z" in before
    assert by_hand == "the backfill repeats what was run by hand, under a new id: 2027-01-05T10:00:00Z"
    assert await warnings("07:00", "11:00") == [before, by_hand]


async def test_a_schedule_says_that_an_instant_waits_for_its_blocked_tenant(live):
    api, world, _ = live
    await api.put(S, MONTHLY)
    await world.block("quota_exceeded")
    await world.go(to="09:00:01")
    [warning] = (await api.get(S))["warnings"]
    assert "the tenant is blocked" in warning
