"""Walks every route of the served OpenAPI document with each kind of token."""

import pytest

from scheduler.api.limiters import RateLimit
from scheduler.api.problems import TooManyRequests
from tests.support.api import T, running_api

OPERATOR_PATHS = {
    "/v1/overview",
    "/v1/dispatch/hold",
    "/v1/dispatch/release",
    "/v1/installation",
    "/v1/clock/confirm",
    "/v1/rejected-events",
    "/v1/rejected-commands",
    "/v1/usage",
    "/v1/usage.csv",
    "/v1/tenants",
    "/v1/tenants/{tenant}",
    "/v1/tenants/{tenant}/status",
    "/v1/tenants/{tenant}/entitlement",
}


async def test_every_route_lets_in_only_the_tokens_that_it_should(live):
    api, world, receiver = live
    job = {"recurrence": {"cron": "0 0 * * *"}, "target": "hook", "completion": "reported"}
    await api.put(f"{T}/schedules/hook", job)
    await api.put(f"{T}/calendars/hook")
    run_id = (await api.post(f"{T}/schedules/hook/run"))["id"]
    await world.go()
    await api.put("/v1/tenants/rival", {})
    revoked = await api.post(f"{T}/keys")
    assert (await api.using(revoked["key"]).get("/v1/whoami")).status == 200
    await api.delete(f"{T}/keys/{revoked['id']}")
    reader = api.using((await api.post(f"{T}/keys", {"scope": "read"}))["key"])
    rival = api.using((await api.post("/v1/tenants/rival/keys"))["key"])
    runner = api.using(receiver.requests[0].data["report"]["token"])
    audited = await api.items(f"{T}/audit")

    paths = (await api.using(None).get("/openapi.json"))["paths"]
    assert set(paths) > OPERATOR_PATHS
    operations = [(template, method.upper()) for template in paths for method in paths[template]]
    for template, method in operations:
        path = template.format(tenant="acme", name="hook", id=run_id)
        for token in (None, "wrong", revoked["key"]):
            assert (await api.using(token).request(method, path)).status == 401, path

        may_read = template not in OPERATOR_PATHS and (method == "GET" or path.endswith("/preview"))
        assert ((await reader.request(method, path)).status not in (401, 403)) == may_read, path
        may_report = path.endswith(("/outcome", "/heartbeat"))
        assert ((await runner.request(method, path)).status not in (401, 403)) == may_report, path

        if "{tenant}" in template or template in OPERATOR_PATHS:
            refusal = await rival.request(method, path)
            assert refusal.status == (403 if template in OPERATOR_PATHS else 404), path
            assert (await rival.request(method, path.replace("acme", "nobody"))).json == refusal.json
        if "{name}" in template or "{id}" in template:
            # Nor is anything found under the rival's own path.
            own = await rival.request(method, path.replace("acme", "rival"), headers={"If-Match": "*"})
            assert own.status in (404, 412, 422), path
    assert await api.items(f"{T}/audit") == audited


async def test_a_key_over_its_rate_is_told_to_wait_and_others_are_not(database_url):
    async with running_api(database_url, api_rate_limit=1) as api:
        await api.put(T, {})
        busy, quiet = [api.using((await api.post(f"{T}/keys"))["key"]) for _ in range(2)]
        while (reply := await busy.get("/v1/whoami")).status == 200:
            pass
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        assert (await quiet.get("/v1/whoami")).status == 200


def test_a_bucket_holds_one_second_of_requests_and_refills_evenly():
    limit = RateLimit(10)
    for now, allowed in [(100, 10), (100.5, 5), (200, 10)]:
        for _ in range(allowed):
            limit.admit(b"key", now)
        with pytest.raises(TooManyRequests):
            limit.admit(b"key", now)
