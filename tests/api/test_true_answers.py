"""Dry runs, previews and views say what will really happen. The clock stands at Tuesday 2027-01-05 08:30 UTC."""

import pytest

from tests.support.api import T

S = f"{T}/schedules/job"
HOOK = f"{T}/targets/hook"


def cron(text, **fields):
    return {"recurrence": {"cron": text}, **fields}


@pytest.mark.parametrize(
    ("stored", "edit", "added", "removed"),
    [
        (cron("0 * * * *"), cron("0 * * * MON-FRI"), None, "2027-01-09T00:00:00Z"),
        (cron("* * * * * *"), cron("* * * * * MON-FRI"), None, "2027-01-09T00:00:00Z"),
        (cron("* * * 1-11 *"), cron("* * * * *"), "2027-12-01T00:00:00Z", None),
        (
            cron("0 9 * * *", zone="Europe/Berlin"),
            {"zone": "Africa/Lagos"},
            "2027-03-28T08:00:00Z",
            "2027-03-28T07:00:00Z",
        ),
        (cron("* * * * *"), {"ends_at": "2090-01-01T00:00:00Z"}, None, "2090-01-01T00:01:00Z"),
        (cron("0 9 * * *", max_runs=100), {"max_runs": 50}, None, "2027-02-24T09:00:00Z"),
    ],
)
async def test_a_dry_run_finds_the_first_instants_that_differ_however_far_ahead(live, stored, edit, added, removed):
    api, _, _ = live
    await api.put(S, stored)
    answer = await api.patch(f"{S}?dry_run=true", edit)
    assert [next(iter(answer[name]), None) for name in ("added", "removed")] == [added, removed]


async def test_a_dry_run_says_when_it_could_only_sample(live):
    api, _, _ = live
    await api.put(S, cron("0 * * * *"))
    assert (await api.patch(f"{S}?dry_run=true", {"description": "new"}))["compared_through"] is None
    same = await api.patch(f"{S}?dry_run=true", cron("0 0-23 * * *"))
    assert (same["added"], same["removed"]) == ([], [])
    assert same["compared_through"] > "2027-01-06"


async def test_a_preview_of_a_save_counts_anchors_and_runs_from_now(live):
    api, world, _ = live
    ahead = {"recurrence": {"every": "PT7H"}, "saved_now": True, "after": "2027-01-06T00:00:00Z", "count": 5}
    assert (await api.post(f"{T}/preview", ahead))["instants"][0] == "2027-01-06T05:30:00Z"
    assert (await api.post(f"{T}/preview", ahead | {"max_runs": 3}))["instants"] == ["2027-01-06T05:30:00Z"]

    await api.put(S, cron("0 * * * *", max_runs=1))
    await world.go(to="09:00:00")
    used_up = await api.post(f"{T}/preview", cron("0 * * * *", max_runs=1, replaces="job"))
    assert (used_up["instants"], used_up["warnings"]) == ([], ["nothing more runs, as max_runs (1) is used up"])
    raised = await api.post(f"{T}/preview", cron("0 * * * *", max_runs=2, replaces="job"))
    assert raised["instants"] == ["2027-01-05T10:00:00Z"]


async def test_a_repeat_shows_the_same_secret_until_it_is_replaced_and_stores_none(live):
    api, world, receiver = live
    body = {"kind": "http", "endpoint": receiver.url, "headers": {"X-Key": "hunter2"}}
    create = {"Idempotency-Key": "create", "If-None-Match": "*"}
    first, again = [await api.put(f"{T}/targets/new", body, headers=create) for _ in range(2)]
    assert (again.status, again.json) == (201, first.json)
    (await api.put(f"{T}/targets/new", body | {"headers": {"X-Key": "other"}}, headers=create)).refused(422)

    rotate = {"Idempotency-Key": "rotate", "If-Match": first.headers["ETag"]}
    rotated, again = [await api.post(f"{T}/targets/new/rotate", {}, headers=rotate) for _ in range(2)]
    assert again.json == rotated.json
    assert rotated["secret"] not in str(await world.sql("SELECT response FROM idempotency_key"))
    assert "was replaced" in (await api.put(f"{T}/targets/new", body, headers=create)).refused(409)
    writer = (await api.post(f"{T}/keys", {"scope": "write"}))["key"]
    stranger = rotate | {"Authorization": f"Bearer {writer}"}
    assert "someone else" in (await api.post(f"{T}/targets/new/rotate", {}, headers=stranger)).refused(409)


async def test_a_conditional_save_can_be_repeated(live):
    api, _, _ = live
    headers = {"Idempotency-Key": "create", "If-None-Match": "*"}
    body = cron("@daily", payload={"id": 10**30}, starts_at="2027-02-01T00:00:00Z")
    first, again = [await api.put(S, body, headers=headers) for _ in range(2)]
    assert (first.status, again.status, again.json) == (201, 201, first.json)


async def test_a_backfill_and_its_target_show_their_failures(live):
    api, world, receiver = live
    receiver.script = [400, 400, 400]
    await api.put(S, cron("0 * * * *", target="hook"))
    await api.post(f"{S}/backfills", {"from": "2027-01-04T23:00:00Z", "to": "2027-01-05T01:00:00Z"})
    await world.finish("backfill")
    await world.go(1)
    [backfill] = await api.items(f"{S}/backfills")
    assert (backfill["state"], backfill["runs_failed"]) == ("done", 3)
    assert (await api.get(HOOK))["failing_schedules"] == 1
    await world.go(to="09:00:00")
    assert (await api.get(HOOK))["failing_schedules"] == 0


async def test_a_waiting_run_names_the_hold_or_block_that_keeps_it(live):
    api, world, receiver = live
    receiver.script = [500]
    await api.put(S, cron("@yearly", target="hook", backoff_s=600))
    run = f"{T}/runs/{(await api.post(f'{S}/run', {}))['id']}"
    await world.go(1)
    assert (await api.get(run))["waits_for"] is None
    assert (await api.post(f"{HOOK}/hold", {}))["runs_in_retry"] == 1
    assert (await api.get(run))["waits_for"] == "its target hook is held"
    await api.post("/v1/dispatch/hold", {})
    assert (await api.get(run))["waits_for"] == "an operator is holding all dispatch"
    await world.block("quota_exceeded")
    assert (await api.get(run))["waits_for"] == "the tenant has exceeded its platform quota"
    assert (await api.get(f"{T}/status")).json == {"offboarded": False, "barred": "quota_exceeded"}


async def test_a_deleted_schedule_is_found_by_its_id_but_only_in_its_tenant(live):
    api, _, _ = live
    old = (await api.put(S, cron("@daily", description="old")))["id"]
    await api.delete(S)
    await api.put(S, cron("@daily", description="new"))
    assert [each["description"] for each in await api.items(f"{T}/schedules/{old}/versions")] == ["old"]
    await api.put("/v1/tenants/other", {})
    (await api.get(f"/v1/tenants/other/schedules/{old}/versions")).refused(404)
