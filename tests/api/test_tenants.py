import asyncio
from datetime import timedelta

import pytest

from scheduler.storage import overview
from tests.support.api import START, T, running_api

DAILY = {"recurrence": {"cron": "0 9 * * *"}}


async def test_put_replaces_a_tenants_settings(api):
    put = await api.put(T, {"quota_inflight": 3, "admin_emails": ["ops@acme.example"]})
    assert (put.status, put["status"], put["admin_emails"]) == (200, "active", ["ops@acme.example"])
    assert (put["limits"]["quota_inflight"], put["limits"]["catchup_rate_pct"]) == (3, 25)
    headers = {"If-Match": put.headers["ETag"]}
    assert (await api.put(T, {}, headers=headers))["quota_inflight"] is None
    (await api.put(T, {}, headers=headers)).refused(412)
    (await api.put("/v1/tenants/new", {}, headers=headers)).refused(412)
    (await api.get("/v1/tenants/new")).refused(404)


async def test_a_tenant_that_only_the_platform_knows_exists(api):
    await api.sql("INSERT INTO tenant_status (tenant_id, status, occurred_at) VALUES ('beta', 'active', now())")
    await api.sql("INSERT INTO tenant_entitlement (tenant_id) VALUES ('aaa'), ('beta')")
    assert [tenant["id"] for tenant in await api.items("/v1/tenants", limit=1)] == ["aaa", "acme", "beta"]
    assert (await api.put("/v1/tenants/beta/schedules/job", DAILY)).status == 201
    etag = (await api.get("/v1/tenants/aaa")).headers["ETag"]
    assert (await api.put("/v1/tenants/aaa", {}, headers={"If-Match": etag})).status == 200


async def test_repairs_override_the_guards_and_are_audited(api):
    assert (await api.put(f"{T}/status", {"status": "suspended"}))["barred"] == "tenant_suspended"
    (await api.put(f"{T}/schedules/job", DAILY)).refused(409)
    assert (await api.put(f"{T}/status", {"status": "active", "occurred_at": "2020-01-01T00:00:00Z"}))["barred"] is None
    await api.put(T, {"quota_triggers": 5, "quota_inflight": 7})
    exceeded = await api.put(f"{T}/entitlement", {"entitlement_version": 9, "verdict": "exceeded"})
    assert exceeded["barred"] == "quota_exceeded"
    older = await api.put(f"{T}/entitlement", {"entitlement_version": 2, "limits": {"quota_inflight": None}})
    assert (older["barred"], older["limits"]["quota_triggers"], older["limits"]["quota_inflight"]) == (None, 5, None)
    entry = (await api.items(f"{T}/audit"))[0]
    assert (entry["action"], entry["prior_value"]["entitlement_version"]) == ("tenant.repair_entitlement", 9)


@pytest.mark.parametrize(
    ("route", "blocking", "lifting", "cause"),
    [
        ("status", {"status": "suspended"}, {"status": "active"}, "tenant_suspended"),
        ("entitlement", {"enabled": False}, {"enabled": True}, "not_entitled"),
        ("entitlement", {"verdict": "exceeded"}, {"verdict": "ok"}, "quota_exceeded"),
    ],
)
async def test_repairs_begin_and_end_a_block_and_repeats_do_not_move_it(api, clock, route, blocking, lifting, cause):
    for body in (blocking, blocking, lifting, lifting):
        await api.put(f"{T}/{route}", body)
        clock.advance(seconds=10)
    assert await api.sql("SELECT cause, began_at, ended_at FROM tenant_block") == [
        {"cause": cause, "began_at": START, "ended_at": START + timedelta(seconds=20)}
    ]


async def test_a_deleted_tenant_is_gone_for_good(api):
    tenant = api.using((await api.post(f"{T}/keys"))["key"])
    assert (await api.delete(T)).status == 204
    (await tenant.get(f"{T}/schedules")).refused(401)
    (await api.get(f"{T}/schedules")).refused(404)
    (await api.put(T, {})).refused(409)
    assert await api.items("/v1/tenants") == []


async def test_the_schedule_quota_holds_under_concurrent_creates_on_two_servers(api, database_url):
    await api.put(T, {"quota_triggers": 5})
    async with running_api(database_url) as second:
        creates = [server.put(f"{T}/schedules/s{n}", DAILY) for n, server in enumerate([api, second] * 10)]
        statuses = sorted(reply.status for reply in await asyncio.gather(*creates))
    assert statuses == [201] * 5 + [409] * 15
    assert (await api.get(T))["use"]["schedules"] == 5


async def test_a_key_is_stored_hashed_and_names_its_holder(api):
    made = await api.post(f"{T}/keys", {"description": "ci"})
    tenant = api.using(made["key"])
    actor = f"key:{made['id']}"
    assert (await tenant.get("/v1/whoami")).json == {
        "operator": False,
        "actor": actor,
        "tenant": "acme",
        "scope": "write",
        "name": "ci",
        "tenants": {"acme": "write"},
        "expires_at": None,
    }
    await tenant.put(f"{T}/schedules/job", DAILY)
    assert (await api.items(f"{T}/audit"))[0]["actor"] == actor
    assert [key["description"] for key in await api.items(f"{T}/keys")] == ["ci"]
    assert made["key"] not in str(await api.sql("SELECT * FROM api_key"))


@pytest.mark.parametrize(
    ("things", "method", "suffix", "body"),
    [
        ("keys", "POST", "", {}),
        ("calendars", "PUT", "/{}", {}),
        ("targets", "PUT", "/{}", {"kind": "http", "endpoint": "http://127.0.0.1/"}),
    ],
)
async def test_counts_are_limited(api, monkeypatch, things, method, suffix, body):
    monkeypatch.setattr(f"scheduler.operations.{things}.MAX_{things.upper()}", 2)
    replies = [await api.request(method, f"{T}/{things}{suffix.format(n)}", body) for n in range(3)]
    assert [reply.status for reply in replies] == [201, 201, 409]


async def test_rejected_events_are_listed_with_their_bytes_escaped(api):
    for offset, value in enumerate([b"\xff{", None]):
        columns = 'consumer_group, topic, partition, "offset", reason, value'
        await api.sql(f"INSERT INTO rejected_event ({columns}) VALUES ('g', 't', 0, %s, 'bad', %s)", offset, value)
    assert [event["value"] for event in await api.items("/v1/rejected-events", limit=1)] == [None, "\\xff{"]


async def test_the_overview_shows_what_is_stuck(api, clock, monkeypatch):
    await api.put(f"{T}/schedules/job", DAILY)
    for _ in range(3):
        await api.post(f"{T}/schedules/job/run")
    await api.post("/v1/dispatch/hold")
    clock.advance(minutes=31)
    seen = await api.get("/v1/overview")
    assert (seen["oldest_due_age_s"], seen["unowned_partitions"], seen["dispatch_held"]) == (60, 64, True)
    assert seen["outbox"]["size"] == 1
    monkeypatch.setattr(overview, "MAX_RUNS_READ", 2)
    assert sum(minute["runs"] for minute in (await api.get("/v1/overview"))["series"]) == 3
