"""A working target stays working, credentials stay with their origin, and URLs stay private."""

import asyncio
import hmac
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook, WebhookVerificationError

from scheduler.key_ring import KeyRing
from scheduler.operations.reencryption import reencrypt_all
from scheduler.operations.transactions import Resources
from schemas.api.targets import MAX_SIGNING_SECRETS
from tests.support.api import T, running_api
from tests.support.processes import SECRET_KEYS
from tests.support.waiting import eventually

HOOK = f"{T}/targets/hook"
JOB = f"{T}/schedules/job"
OLD, NEW = {"Authorization": "Bearer old"}, {"Authorization": "Bearer new"}
NEW_KEY = "the-key-that-takes-over-0123456789abcdef"


@pytest.fixture
async def hosts():
    """Two origins that answer a challenge with their `secret`, and keep their `requests`."""

    async def start():
        async def handle(request):
            body = await request.read()
            server.requests.append((request.path_qs, dict(request.headers), body))
            challenge = json.loads(body)["data"].get("challenge", "")
            return web.Response(text=hmac.digest(server.secret.encode(), challenge.encode(), "sha256").hex())

        app = web.Application()
        app.router.add_post("/{path:.*}", handle)
        server = TestServer(app)
        await server.start_server()
        server.requests, server.secret, server.origin = [], "", f"http://127.0.0.1:{server.port}"
        return server

    both = [await start(), await start()]
    yield both
    for server in both:
        await server.close()


def credentials(host):
    return [headers.get("Authorization") for _, headers, _ in host.requests]


def signers(host, secrets):
    def signed(secret):
        _, headers, body = host.requests[-1]
        try:
            return bool(Webhook(secret).verify(body, headers))
        except WebhookVerificationError:
            return False

    return [index for index, secret in enumerate(secrets) if signed(secret)]


async def put(api, url, **more):
    return await api.put(HOOK, {"kind": "http", "endpoint": url, **more})


async def create(api, hosts, path="/a", **more):
    await api.delete(HOOK)
    hosts[0].secret = hosts[1].secret = (await put(api, hosts[0].origin + path, **more))["secret"]
    await api.put(JOB, {"recurrence": {"cron": "0 0 1 1 *"}, "target": "hook", "attempt_budget": 1})


async def run(api, world):
    started = await api.post(f"{JOB}/run")
    await world.settle()
    return await api.get(f"{T}/runs/{started['id']}")


async def test_a_proven_url_that_fails_a_challenge_shows_the_error_and_still_gets_runs(live, hosts):
    api, world, _ = live
    await create(api, hosts)
    proven = await api.post(f"{HOOK}/verify")
    secret, hosts[0].secret = hosts[0].secret, "lost in an outage"
    failed = await api.post(f"{HOOK}/verify")
    assert (failed["verification_state"], failed["verified_at"]) == ("verified", proven["verified_at"])
    assert "HMAC" in failed["verification_error"]
    assert (await run(api, world))["state"] == "succeeded"
    hosts[0].secret = secret
    assert (await api.post(f"{HOOK}/verify"))["verification_error"] is None


async def test_each_old_secret_signs_until_its_own_overlap_ends_and_no_overlap_revokes_them_all(live, hosts):
    api, world, _ = live
    await create(api, hosts, verified=True)
    secrets = [hosts[0].secret]
    for overlap_s in (600, 60, 3600):
        rotated = await api.post(f"{HOOK}/rotate", {"overlap_s": overlap_s})
        secrets.append(rotated["secret"])
    assert [end[11:16] for end in rotated["previous_secrets_until"]] == ["09:30", "08:31", "08:40"]
    assert rotated["previous_secret_until"] == "2027-01-05T09:30:00.000Z"
    await api.post(f"{HOOK}/verify")
    assert signers(hosts[0], secrets) == [0, 1, 2, 3]
    world.move(60)
    await api.post(f"{HOOK}/verify")
    assert signers(hosts[0], secrets) == [0, 2, 3]
    await run(api, world)
    assert len(hosts[0].requests[-1][1]["webhook-signature"].split()) == 3

    revoked = await api.post(f"{HOOK}/rotate", {"overlap_s": 0})
    await api.post(f"{HOOK}/verify")
    assert (signers(hosts[0], [*secrets, revoked["secret"]]), revoked["previous_secrets_until"]) == ([4], [])


async def test_a_rotation_beyond_the_limit_is_refused_until_an_overlap_ends(api, clock):
    await put(api, "http://127.0.0.1/")
    for _ in range(MAX_SIGNING_SECRETS - 1):
        await api.post(f"{HOOK}/rotate", {"overlap_s": 60})
    assert "rotate after 2027-01-05T08:31:00" in (await api.post(f"{HOOK}/rotate")).refused(409)
    clock.advance(seconds=60)
    assert len((await api.post(f"{HOOK}/rotate"))["previous_secrets_until"]) == 1


@pytest.mark.parametrize("way", ["verified", "vouched", "never verified"])
async def test_stored_headers_do_not_follow_a_url_to_another_origin(live, hosts, way):
    api, world, _ = live
    await create(api, hosts, headers=OLD, verified=way != "never verified")
    await put(api, f"{hosts[1].origin}/a", verified=way == "vouched")
    moved = await api.post(f"{HOOK}/verify")
    assert (moved["endpoint"], moved["header_names"]) == (f"{hosts[1].origin}/a", [])
    assert (await run(api, world))["state"] == "succeeded"
    assert credentials(hosts[1]) == [None, None]


@pytest.mark.parametrize(
    ("url", "names"),
    [
        ("HTTPS://Example.TEST:443/b?c", ["Authorization"]),
        ("http://example.test/a", []),
        ("https://example.test:8443/a", []),
        ("https://api.example.test/a", []),
    ],
)
async def test_an_origin_is_a_scheme_a_host_and_a_port(api, url, names):
    await put(api, "https://example.test/a", headers=OLD, verified=True)
    changed = await put(api, url)
    assert (changed["header_names"], changed["pending_header_names"]) == (["Authorization"], names)


async def test_a_new_urls_headers_go_only_to_it_and_the_working_url_keeps_its_own(live, hosts):
    api, world, _ = live
    await create(api, hosts, headers=OLD, verified=True)
    await put(api, f"{hosts[1].origin}/a", headers=NEW)
    await put(api, f"{hosts[1].origin}/b", timeout_s=5)
    await run(api, world)
    await api.post(f"{HOOK}/verify")
    await run(api, world)
    assert (credentials(hosts[0]), credentials(hosts[1])) == (["Bearer old"], ["Bearer new"] * 2)


async def test_going_back_to_the_working_url_keeps_its_headers(live, hosts):
    api, world, _ = live
    await create(api, hosts, headers=OLD, verified=True)
    await put(api, f"{hosts[1].origin}/a", headers=NEW)
    assert (await put(api, f"{hosts[0].origin}/a"))["pending_endpoint"] is None
    await run(api, world)
    assert credentials(hosts[0]) == ["Bearer old"]


async def test_only_a_writer_sees_a_urls_path_and_query_and_no_table_holds_them(live, hosts):
    api, world, _ = live
    await create(api, hosts, "/hush-path?hush-query", verified=True)
    await put(api, f"{hosts[1].origin}/hush-pending")
    delivered = await run(api, world)
    assert hosts[0].requests[0][0] == "/hush-path?hush-query"
    await hosts[0].close()
    failed = await run(api, world)
    assert [each["attempts"][0]["endpoint"] for each in (delivered, failed)] == [hosts[0].origin] * 2

    reader, writer = [api.using((await api.post(f"{T}/keys", {"scope": each}))["key"]) for each in ("read", "write")]
    seen = await reader.get(HOOK)
    assert (seen["endpoint"], seen["pending_endpoint"]) == (hosts[0].origin, hosts[1].origin)
    text = (await reader.get(f"{T}/targets")).text + (await api.get(f"{T}/audit")).text + json.dumps(world.best_effort)
    for table in await api.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        text += str(await api.sql(f'SELECT * FROM "{table["tablename"]}"'))
    assert "schedule.run.failed" in text and "hush" not in text

    read = await writer.get(HOOK)
    assert read["endpoint"] == f"{hosts[0].origin}/hush-path?hush-query"
    assert (await put(writer, read["pending_endpoint"])).json == read.json


async def test_after_re_encryption_all_of_a_target_opens_with_the_new_key_alone(live, hosts, database_url):
    api, world, _ = live
    await create(api, hosts, headers=OLD, verified=True)
    await put(api, f"{hosts[1].origin}/b", headers=NEW)
    for _ in range(2):
        await api.post(f"{HOOK}/rotate")
    before = await api.get(HOOK)
    await reencrypt_all(Resources(api.resources.database, KeyRing([NEW_KEY, SECRET_KEYS])))
    async with running_api(database_url, world.clock, secret_keys=NEW_KEY) as later:
        assert (await later.get(HOOK)).json == before.json
        assert (await later.post(f"{HOOK}/verify"))["endpoint"] == f"{hosts[1].origin}/b"
    assert (signers(hosts[1], [hosts[1].secret]), credentials(hosts[1])) == ([0], ["Bearer new"])


async def test_a_write_does_not_put_back_a_ciphertext_that_was_replaced_meanwhile(api):
    await put(api, "http://127.0.0.1/a")
    replaced = api.resources.key_ring.encrypt("acme", b"http://127.0.0.1/a")
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    async with api.resources.database.transaction() as conn:
        await conn.execute("UPDATE target SET url = %s", [replaced])
        holding = asyncio.create_task(api.post(f"{HOOK}/hold"))
        await eventually(lambda: api.sql(waiting))
    assert (await holding)["held"]
    assert await api.sql("SELECT url FROM target") == [{"url": replaced}]


async def test_a_target_whose_key_is_lost_is_mended_by_a_new_secret_url_and_headers(api, hosts, database_url):
    await create(api, hosts, headers=OLD, verified=True)
    async with running_api(database_url, secret_keys=NEW_KEY) as later:
        assert "cannot be read" in (await later.get(HOOK))["verification_error"]
        assert "overlap_s: 0" in (await later.post(f"{HOOK}/rotate")).refused(409)
        hosts[0].secret = (await later.post(f"{HOOK}/rotate", {"overlap_s": 0}))["secret"]
        await put(later, f"{hosts[0].origin}/a", headers=NEW)
        assert (await later.post(f"{HOOK}/verify"))["verification_error"] is None
