import pytest
from aiohttp import web

from scheduler.operations.reencryption import reencrypt_all
from tests.support.api import T, running_api
from tests.support.identity import CLIENT_SECRET, PrivateCa, protected_api
from tests.support.processes import SECRET_KEYS

CRM = f"{T}/targets/crm"
CA = PrivateCa()
TLS = CA.tls()
AUTH = {"type": "oauth2", "token_url": "https://login.example/token", "client_id": "me", "client_secret": CLIENT_SECRET}
ALL = ["oauth2", "ca", "client_cert"]
NEW_KEY = "another-secret-key-for-tests-0123456789"


def at(url="https://crm.example/a", **fields):
    return {"kind": "http", "endpoint": url, **fields}


async def run_once(world, api):
    await world.put(cron="@yearly", target="crm")
    key = await world.run_now()
    await world.settle()
    return await api.get(f"{T}/runs/{key.run_id}")


async def test_credentials_are_never_shown_and_stay_until_they_are_removed(api):
    seen = (await api.put(CRM, at(auth=AUTH, tls=TLS))).text
    for same in (at(), at(auth=AUTH, tls=TLS)):
        kept = await api.put(CRM, same)
        assert (kept["credentials"], kept["revision"]) == (ALL, 1)
    seen += str(await api.sql("SELECT * FROM target")) + (await api.get(f"{T}/audit")).text
    assert not [secret for secret in (CLIENT_SECRET, "login.example", "BEGIN") if secret in seen]
    assert (await api.put(CRM, at(auth=None)))["credentials"] == ["ca", "client_cert"]
    assert (await api.put(CRM, at(tls=None)))["credentials"] == []


async def test_credentials_follow_a_url_only_within_its_origin(api):
    await api.put(CRM, at(auth=AUTH, tls=TLS, verified=True))
    assert (await api.put(CRM, at("https://crm.example/b")))["pending_credentials"] == ALL
    moved = await api.put(CRM, at("https://crm.example:444/a"))
    assert (moved["credentials"], moved["pending_credentials"]) == (ALL, [])


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (at(auth=AUTH | {"token_url": "file:///etc/passwd"}), "auth.token_url"),
        (at(auth=AUTH | {"token_url": "https://me:hush@login.example"}), "auth.token_url"),
        (at(auth=AUTH | {"client_secret": "hush\n"}), "auth.client_secret"),
        (at(auth={"type": "oauth2", "token_url": "https://mine.example", "client_id": "me"}), "auth.client_secret"),
        (at(auth=AUTH | {"type": "basic"}), "auth.type"),
        (at(auth=AUTH, headers={"authorization": "hush"}), "headers.authorization"),
        (at(tls={"ca": "hush"}), "tls.ca"),
        (at("http://crm.example", tls=TLS), "tls"),
        (at(rate_per_s=0), "rate_per_s"),
        (at(max_inflight=0), "max_inflight"),
        (at(retry_statuses=[409, 200]), "retry_statuses[1]"),
        ({"kind": "queue", "endpoint": "jobs", "auth": AUTH}, "auth"),
    ],
)
async def test_bad_settings_name_their_field_and_change_nothing(api, body, field):
    detail = (await api.put(CRM, body)).refused(422)
    assert detail.startswith(f"{field}: ") and "hush" not in detail
    assert await api.items(f"{T}/targets") == []


async def test_the_certificate_is_not_shown_to_a_token_url_chosen_without_its_key(live):
    api, world, _ = live
    async with (
        protected_api(CA.server_context(), open=True) as crm,
        protected_api(CA.server_context(wants_certificate=False)) as login,
    ):
        await api.put(CRM, at(crm.url, tls=TLS, verified=True))
        for fields in ({"auth": login.auth}, {"tls": TLS}):
            await api.put(CRM, at(crm.url, **fields))
            assert (await run_once(world, api))["state"] == "succeeded"
    assert [each.client for each in login.token_calls + crm.calls] == [None, "client", "client", "client"]


async def test_a_renewal_after_a_401_uses_no_attempt(live):
    api, world, _ = live
    async with protected_api() as crm:
        await api.put(CRM, at(crm.url, auth=crm.auth, verified=True))
        await run_once(world, api)
        crm.tokens.clear()
        run = await run_once(world, api)
    assert (run["state"], len(run["attempts"]), crm.refused) == ("succeeded", 1, 1)


async def test_a_failed_answer_is_shown_to_write_keys_and_is_nowhere_in_the_clear(live):
    api, world, _ = live
    async with protected_api(open=True, script=[web.Response(status=400, text="no card for hush-hush")]) as crm:
        await api.put(CRM, at(crm.url, headers={"X-Key": "hush-hush"}, verified=True))
        run = await run_once(world, api)
    [listed] = await api.items(f"{T}/dead-letters")
    assert run["attempts"][0]["response"] == listed["attempts"][0]["response"] == "no card for [redacted]"
    reader = api.using((await api.post(f"{T}/keys", {"scope": "read"}))["key"])
    assert (await reader.get(f"{T}/runs/{run['id']}"))["attempts"][0]["response"] is None
    await api.post(f"{T}/runs/{run['id']}/redrive", {}, headers={"Idempotency-Key": "once"})
    stored = [await api.sql(f"SELECT * FROM {table}") for table in ("attempt", "idempotency_key", "audit_entry")]
    assert "no card" not in str([stored, await world.events()])


async def test_nothing_of_the_answer_to_a_challenge_is_kept(api):
    async with protected_api(open=True, script=[web.Response(status=400, text="hush")]) as crm:
        await api.put(CRM, at(crm.url))
        failed = await api.post(f"{CRM}/verify")
    assert failed["verification_state"] == "failed" and "hush" not in failed.text


async def test_reencryption_covers_credentials_and_failed_answers(live, database_url):
    api, world, _ = live
    async with protected_api(CA.server_context(), script=[web.Response(status=400, text="no card")]) as crm:
        await api.put(CRM, at(crm.url, auth=crm.auth, tls=TLS, verified=True))
        run = await run_once(world, api)
        await api.put(CRM, at(f"{crm.url}/new"))
    await world.new_worker(secret_keys=(NEW_KEY, SECRET_KEYS))
    assert (await reencrypt_all(world.resources)).unreadable == []
    async with running_api(database_url, world.clock, secret_keys=NEW_KEY) as rotated:
        target = await rotated.get(CRM)
        assert target["credentials"] == target["pending_credentials"] == ALL
        assert (await rotated.get(f"{T}/runs/{run['id']}"))["attempts"][0]["response"] == "no card"
