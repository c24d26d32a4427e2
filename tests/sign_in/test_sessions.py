"""Signing in at a real provider, and the session that follows."""

import asyncio
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.api import T, running_api
from tests.support.oidc import OidcProvider, sign_in

DAILY = {"recurrence": {"cron": "0 9 * * *"}}


async def signed_in(api, provider, login, *groups):
    provider.enrol(login, *groups)
    return api.using((await sign_in(api, provider, login))["token"])


@pytest.mark.parametrize("client", ["public", "basic", "post"])
async def test_a_sign_in_that_one_process_starts_another_finishes(database_url, provider, client):
    provider.enrol("ann", "sre")
    settings = provider.settings(client)
    async with running_api(database_url, **settings) as one, running_api(database_url, **settings) as other:
        ann = one.using((await sign_in(one, provider, "ann", other))["token"])
        identity = await ann.get("/v1/whoami")
        assert (identity["name"], identity["operator"]) == ("ann@example.com", True)

        assert (await other.using(ann.token).post("/v1/sign-out")).status == 204
        assert "sign in again" in (await ann.get("/v1/whoami")).refused(401)


async def test_a_person_has_a_role_in_each_tenant_and_events_never_have_their_name(api, provider):
    bob = await signed_in(api, provider, "bob", "acme/writers", "globex/readers", "nowhere/writers")
    identity = await bob.get("/v1/whoami")
    assert (identity["tenant"], identity["tenants"]) == (None, {"acme": "write", "globex": "read"})
    assert (await bob.put(f"{T}/schedules/job", DAILY | {"payload": {"a": 1}})).status == 201
    assert "only read" in (await bob.put("/v1/tenants/globex/schedules/job", DAILY)).refused(403)
    assert (await bob.put("/v1/tenants/nowhere/schedules/job", DAILY)).status == 404

    (entry,) = await api.items(f"{T}/audit", actor="Bob@example.com")
    assert (entry["actor"], entry["actor_name"]) == (identity["actor"], "bob@example.com")
    assert (await bob.post(f"{T}/schedules/job/pause"))["pause"]["actor_name"] == "bob@example.com"
    explained = await api.get(f"{T}/schedules/job/explain", at="2027-01-05T09:00:00Z")
    assert f"bob@example.com ({identity['actor']}) paused" in explained["summary"]
    events = str(await api.sql("SELECT * FROM outbox"))
    assert identity["actor"] in events and "bob" not in events
    assert bob.token not in str(await api.sql("SELECT * FROM person_session"))

    await api.delete("/v1/tenants/globex")
    assert (await bob.get("/v1/whoami"))["tenants"] == {"acme": "write"}


async def test_a_person_with_no_mapping_is_told_so_and_gets_no_session(api, provider):
    provider.enrol("eve", "canteen")
    assert "you are eve@example.com, but no rule gives you" in (await sign_in(api, provider, "eve")).refused(403)
    assert await api.sql("SELECT actor FROM person_session UNION SELECT actor FROM actor_name") == []


async def test_only_the_client_that_started_a_sign_in_can_finish_it_once_and_in_time(api, provider, clock):
    provider.enrol("ann", "sre")
    anyone = api.using(None)
    mine, other = [await anyone.post("/v1/sign-in/start") for _ in range(2)]
    back = dict(parse_qsl(urlsplit(provider.log_in(mine["url"], "ann")).query))

    async def finish(flow, **changes):
        return await anyone.post("/v1/sign-in/finish", {"flow": flow, "callback": urlencode(back | changes)})

    assert "another sign-in" in (await finish(other["flow"])).refused(401)
    assert "invalid_grant" in (await finish(other["flow"], state=other["state"])).refused(401)  # by PKCE
    assert "another provider" in (await finish(mine["flow"], iss="https://other.example")).refused(401)
    for damaged in ("", "é", mine["flow"][:-8]):
        assert "not started here" in (await finish(damaged)).refused(401)
    assert (await finish(mine["flow"])).status == 200
    assert "invalid_grant" in (await finish(mine["flow"])).refused(401)

    changed = other["url"].replace("nonce=", "nonce=x")
    back = dict(parse_qsl(urlsplit(provider.log_in(changed, "ann")).query))
    assert "ID token belongs to another sign-in" in (await finish(other["flow"])).refused(401)
    assert "access_denied" in (await finish(other["flow"], code="", error="access_denied")).refused(401)
    clock.advance(minutes=16)
    assert "took too long" in (await finish(other["flow"])).refused(401)
    elsewhere = await anyone.post("/v1/sign-in/start", {"redirect_uri": "https://other.example/"})
    assert "redirect_uri" in elsewhere.refused(422)


async def test_a_session_is_renewed_once_by_all_processes_and_follows_the_provider(api, provider, clock, database_url):
    cat = await signed_in(api, provider, "cat", "acme/writers")
    async with running_api(database_url, clock, **provider.settings()) as second:
        for group, scope in (("acme/readers", "read"), ("acme/writers", "write")):
            provider.enrol("cat", group)
            clock.advance(minutes=61)
            replies = await asyncio.gather(*(each.get("/v1/whoami") for each in [cat, second.using(cat.token)] * 3))
            assert {reply["scope"] for reply in replies} == {scope}
    provider.remove("cat")
    clock.advance(minutes=61)
    assert "the session has ended, as the provider refused" in (await cat.get("/v1/whoami")).refused(401)


@pytest.mark.parametrize(("client", "minutes"), [("public", 12 * 60), ("brief", 60)])
async def test_a_session_ends_at_its_limit_or_unrenewed_with_its_token(database_url, provider, clock, client, minutes):
    async with running_api(database_url, clock, **provider.settings(client)) as api:
        ann = await signed_in(api, provider, "ann", "sre")
        clock.advance(minutes=minutes - 2)
        assert (await ann.get("/v1/whoami")).status == 200
        clock.advance(minutes=2)
        assert (await ann.get("/v1/whoami")).json["type"].endswith(":token_expired")


async def test_a_provider_that_is_down_stops_only_what_needs_it(database_url, oidc_package, clock):
    with OidcProvider(oidc_package) as provider:
        settings = provider.settings()
        async with running_api(database_url, clock, **settings) as api, running_api(database_url, **settings) as cold:
            await api.put(T, {})
            key = (await api.post(f"{T}/keys"))["key"]
            ann, bearer = await signed_in(api, provider, "ann", "sre"), provider.token("bob", "sre")
            provider.stop()

            for refusal in (await cold.using(bearer).get("/v1/whoami"), await cold.post("/v1/sign-in/start")):
                assert "the sign-in provider cannot be reached" in refusal.refused(503)
            for caller in (cold, cold.using(key), ann, api.using(bearer)):
                assert (await caller.get("/v1/whoami")).status == 200
            clock.advance(minutes=61)
            assert (await ann.get("/v1/whoami")).json["type"].endswith(":provider_unavailable")
            assert (await ann.post("/v1/sign-out")).status == 204


async def test_a_sessions_requests_share_one_failed_renewal_and_do_not_each_wait(database_url, oidc_package, clock):
    calls = []

    def drop(_reader, writer):
        calls.append(writer.close())

    with OidcProvider(oidc_package) as provider:
        async with running_api(database_url, clock, **provider.settings()) as api:
            ann = await signed_in(api, provider, "ann", "sre")
            provider.stop()
            clock.advance(minutes=61)
            async with await asyncio.start_server(drop, "127.0.0.1", provider.port):
                replies = await asyncio.gather(*(ann.get("/v1/whoami") for _ in range(6)))
    assert ({reply.status for reply in replies}, len(calls)) == ({503}, 1)


async def test_sign_in_is_off_unless_configured(database_url, provider):
    async with running_api(database_url) as api:
        assert (await api.using(None).get("/v1/sign-in")).json == {"provider": None}
        assert "no sign-in provider" in (await api.using(None).post("/v1/sign-in/start")).refused(409)
        assert (await api.using(provider.token("ann", "sre")).get("/v1/whoami")).status == 401


async def test_a_tenant_that_the_platform_deleted_stops_its_people_at_once(api, provider):
    both = await signed_in(api, provider, "fay", "acme/writers", "globex/writers")
    only = api.using(provider.token("gus", "acme/writers"))
    assert (await only.get(f"{T}/schedules")).status == 200
    assert (await api.put(f"{T}/status", {"status": "deleted"})).status == 200
    assert "deleted" in (await only.get(f"{T}/schedules")).refused(403)
    assert (await both.get(f"{T}/schedules")).status == 404
    assert (await both.get("/v1/tenants/globex/schedules")).status == 200
