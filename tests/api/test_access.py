"""Walks every route of the served OpenAPI document with each kind of token."""

import pytest

from scheduler.api.limiters import RateLimit
from scheduler.api.problems import TooManyRequests
from tests.support.api import T, running_api
from tests.support.oidc import sign_in

PUBLIC_PATHS = {"/v1/sign-in", "/v1/sign-in/start", "/v1/sign-in/finish", "/v1/sign-out"}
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


@pytest.fixture
def live_settings(provider):
    return provider.settings()


async def keys(api, _provider):
    """Give a token that has ended, one that reads `acme`, and one that writes `rival`."""
    revoked = await api.post(f"{T}/keys")
    assert (await api.using(revoked["key"]).get("/v1/whoami")).status == 200
    await api.delete(f"{T}/keys/{revoked['id']}")
    reader, rival = await api.post(f"{T}/keys", {"scope": "read"}), await api.post("/v1/tenants/rival/keys")
    return revoked["key"], reader["key"], rival["key"]


async def tokens_of_the_provider(_api, provider):
    """The reader may write elsewhere, which must not help them in `acme`."""
    reader = provider.token("reader", "acme/readers", "rival/writers")
    return provider.token("late", "sre", exp=1), reader, provider.token("rival", "rival/writers")


async def sessions(api, provider):
    tokens = []
    for login, *groups in (("gone", "sre"), ("reader", "acme/readers", "rival/writers"), ("rival", "rival/writers")):
        provider.enrol(login, *groups)
        tokens.append((await sign_in(api, provider, login))["token"])
    await api.using(tokens[0]).post("/v1/sign-out")
    return tokens


@pytest.mark.parametrize("make_tokens", [keys, tokens_of_the_provider, sessions])
async def test_every_route_lets_in_only_the_tokens_that_it_should(live, provider, make_tokens):
    api, world, receiver = live
    job = {"recurrence": {"cron": "0 0 * * *"}, "target": "hook", "completion": "reported"}
    await api.put(f"{T}/schedules/hook", job)
    await api.put(f"{T}/calendars/hook")
    run_id = (await api.post(f"{T}/schedules/hook/run"))["id"]
    await world.go()
    await api.put("/v1/tenants/rival", {})
    ended, reader, rival = map(api.using, await make_tokens(api, provider))
    unmapped = api.using(provider.token("unmapped", "canteen"))
    runner = api.using(receiver.requests[0].data["report"]["token"])
    audited = await api.items(f"{T}/audit")

    paths = (await api.using(None).get("/openapi.json"))["paths"]
    assert set(paths) > OPERATOR_PATHS | PUBLIC_PATHS
    operations = [(template, method.upper()) for template in paths.keys() - PUBLIC_PATHS for method in paths[template]]
    for template, method in sorted(operations):
        path = template.format(tenant="acme", name="hook", id=run_id)
        for token in (None, "wrong", ended.token):
            assert (await api.using(token).request(method, path)).status == 401, path
        assert "no rule gives you" in (await unmapped.request(method, path)).refused(403), path

        for_operators = template in OPERATOR_PATHS and (method, path) != ("GET", f"{T}/status")
        may_read = not for_operators and (method == "GET" or path.endswith("/preview"))
        assert ((await reader.request(method, path)).status not in (401, 403)) == may_read, path
        may_report = path.endswith(("/outcome", "/heartbeat"))
        assert ((await runner.request(method, path)).status not in (401, 403)) == may_report, path

        if "{tenant}" in template or for_operators:
            refusal = await rival.request(method, path)
            assert refusal.status == (403 if for_operators else 404), path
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
