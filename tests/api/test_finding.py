"""Finding a run, a tenant, and the runs of some schedules."""

import pytest

from scheduler.storage.listings import run_search
from tests.support.api import T


async def test_a_run_is_found_by_its_id_alone_and_another_tenants_looks_like_none(live):
    api, world, _ = live
    await world.put(cron="0 12 * * *")
    run_id = (await api.post(f"{T}/schedules/job/run"))["id"]
    await api.put("/v1/tenants/rival", {})
    own = api.using((await api.post(f"{T}/keys", {"scope": "read"}))["key"])
    rival = api.using((await api.post("/v1/tenants/rival/keys"))["key"])
    await world.delete()

    expected = (await api.get(f"{T}/runs/{run_id}")).json | {"tenant": "acme"}
    assert [(await caller.get(f"/v1/runs/{run_id}")).json for caller in (api, own)] == [expected, expected]
    ids = (run_id, run_id[:-1] + "9", "run_" + "0" * 42, "nonsense")
    assert {(await rival.get(f"/v1/runs/{each}")).refused(404) for each in ids} == {"there is no run with that id"}


async def test_tenants_are_found_by_part_of_their_id_and_by_status(api):
    for tenant in ("Team_A", "teamXa", "team-b"):
        await api.put(f"/v1/tenants/{tenant}", {})
    await api.put("/v1/tenants/team-b/status", {"status": "suspended"})
    await api.sql("INSERT INTO tenant_status (tenant_id, status, occurred_at) VALUES ('steam', 'suspended', now())")

    async def ids(**query):
        return [tenant["id"] for tenant in await api.items("/v1/tenants", limit=1, **query)]

    assert await ids(q="m_a") == ["Team_A"]
    assert await ids(q="%") == []
    assert await ids(status="suspended") == ["steam", "team-b"]
    assert await ids(q="TEAM", status="active") == ["Team_A", "teamXa"]
    assert "status" in (await api.get("/v1/tenants", status="asleep")).refused(422)


@pytest.mark.parametrize("bound", [None, "FEW_SCHEDULES", "SCHEDULES_EXAMINED"])
async def test_runs_are_found_by_schedule_target_and_label_on_pages_of_any_size(live, monkeypatch, bound):
    api, world, receiver = live
    if bound:
        monkeypatch.setattr(run_search, bound, 0)
    monkeypatch.setattr(run_search, "RUNS_EXAMINED", 2)
    daily, receiver.script = {"cron": "0 12 * * *"}, [400]
    await world.put("a", **daily, target="hook")
    await world.put("b", **daily, labels={"owner": "max", "tier": "1"})
    await world.put("c", **daily)
    await world.put("a", **daily, tenant="rival", labels={"owner": "zoe"})
    await world.go(to="12:00:00")
    await world.put("a", **daily, labels={"owner": "zoe"})
    await world.delete("c")
    await world.put("c", **daily, target="hook")
    await world.go(days=1)
    await world.run_now("b")

    async def found(path="runs", **query):
        runs = await api.items(f"{T}/{path}", **query)
        assert await api.items(f"{T}/{path}", limit=1, **query) == runs
        return " ".join(run["schedule_name"] + run["scheduled_at"][9] for run in runs)

    assert await found(schedule="c") == "c6 c5"
    assert await found(target="hook") == "c6 a5"
    assert await found(label="owner=zoe") == "a6 a5"
    assert await found(label="owner", origin="sched") == "b6 a6 b5 a5"
    assert await found(label=["owner", "tier=1"], until="2027-01-05T23:00:00Z") == "b5"
    assert await found(label="owner", target="hook", state="failed") == "a5"
    assert await found(label="tier", state="pending") == "b6"
    assert await found("schedules/a/runs", target="hook") == "a5"
    assert await found(schedule="b", target="hook") == await found(label="nobody") == ""
    if bound:
        first = await api.get(f"{T}/runs", target="hook", schedule="a")
        assert (first["items"], bool(first["next"])) == ([], True)
    assert [each["name"] for each in await api.items(f"{T}/schedules", label="owner")] == ["a", "b"]
