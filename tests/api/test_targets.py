import asyncio
import hmac

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook

from tests.support.api import T

HOOK = f"{T}/targets/hook"


class Endpoint:
    """Answers challenges on any path but /wrong, once `go` is set."""

    def __init__(self):
        self.secret = self.url = self.headers = None
        self.called, self.go = asyncio.Event(), asyncio.Event()
        self.go.set()

    async def handle(self, request):
        self.headers = request.headers
        event = Webhook(self.secret).verify(await request.read(), dict(request.headers))
        self.called.set()
        await self.go.wait()
        answer = hmac.digest(self.secret.encode(), event["data"]["challenge"].encode(), "sha256").hex()
        return web.Response(text="no" if request.path == "/wrong" else answer)


@pytest.fixture
async def endpoint():
    far_end = Endpoint()
    app = web.Application()
    app.router.add_post("/{path}", far_end.handle)
    async with TestServer(app) as server:
        far_end.url = lambda path: {"kind": "http", "endpoint": str(server.make_url(path))}
        yield far_end


async def test_secrets_are_shown_once_and_stored_sealed(api, endpoint):
    created = await api.put(HOOK, {**endpoint.url("/a"), "headers": {"X-Key": "hush-hush"}})
    endpoint.secret = created["secret"]
    assert (created.status, created["verification_state"], created["timeout_s"]) == (201, "pending", 10)
    again = await api.put(HOOK, endpoint.url("/a"))
    assert (again.status, again["revision"], again["header_names"]) == (200, 1, ["X-Key"])
    assert (await api.post(f"{HOOK}/verify"))["verification_state"] == "verified"
    assert endpoint.headers["X-Key"] == "hush-hush"
    seen = again.text + str(await api.sql("SELECT * FROM target"))
    for path in (HOOK, f"{T}/targets", f"{T}/audit"):
        seen += (await api.get(path)).text
    assert endpoint.secret not in seen and "hush-hush" not in seen


async def test_a_new_url_takes_effect_only_once_it_is_verified(api, endpoint):
    endpoint.secret = (await api.put(HOOK, endpoint.url("/wrong")))["secret"]
    assert (await api.post(f"{HOOK}/verify"))["verification_state"] == "failed"
    await api.put(HOOK, endpoint.url("/a"))
    await api.post(f"{HOOK}/verify")
    await api.put(HOOK, endpoint.url("/wrong"))
    kept = await api.post(f"{HOOK}/verify")
    assert (kept["verification_state"], kept["endpoint"][-2:]) == ("verified", "/a")
    assert "HMAC" in kept["verification_error"]
    await api.put(HOOK, endpoint.url("/b"))
    moved = await api.post(f"{HOOK}/verify")
    assert (moved["endpoint"][-2:], moved["pending_endpoint"], moved["verification_error"]) == ("/b", None, None)


async def test_a_verification_blocks_no_write_and_counts_only_for_the_url_it_called(api, endpoint):
    endpoint.secret = (await api.put(HOOK, endpoint.url("/a")))["secret"]
    endpoint.go.clear()
    verifying = asyncio.create_task(api.post(f"{HOOK}/verify"))
    await endpoint.called.wait()
    await api.put(HOOK, endpoint.url("/b"))
    endpoint.go.set()
    assert "changed" in (await verifying).refused(409)
    assert (await api.get(HOOK))["verification_state"] == "pending"


async def test_both_secrets_sign_until_the_overlap_ends(api, clock, endpoint):
    endpoint.secret = (await api.put(HOOK, endpoint.url("/a")))["secret"]
    rotated = await api.post(f"{HOOK}/rotate")
    assert rotated["previous_secret_until"] == "2027-01-06T08:30:00.000Z"
    assert (await api.post(f"{HOOK}/verify"))["verification_state"] == "verified"
    assert len(endpoint.headers["webhook-signature"].split()) == 2
    clock.advance(days=1)
    endpoint.secret = rotated["secret"]
    assert (await api.post(f"{HOOK}/verify"))["verification_state"] == "verified"
    assert len(endpoint.headers["webhook-signature"].split()) == 1


async def test_only_the_operator_vouches_and_it_is_audited(api, endpoint):
    vouched = {**endpoint.url("/a"), "verified": True}
    (await api.using((await api.post(f"{T}/keys"))["key"]).put(HOOK, vouched)).refused(403)
    assert (await api.put(HOOK, vouched))["verification_state"] == "verified"
    assert (await api.items(f"{T}/audit"))[0]["detail"]["vouched"] is True


@pytest.mark.parametrize(("kind", "grant", "timeout_s"), [("queue", "topics", 10), ("exec", "commands", 3600)])
async def test_queue_and_exec_targets_follow_their_grant(api, kind, grant, timeout_s):
    body = {"kind": kind, "endpoint": "jobs"}
    assert "not granted" in (await api.put(HOOK, body)).refused(422)
    await api.put(T, {"grants": {grant: ["jobs"]}})
    created = await api.put(HOOK, body)
    assert (created["verification_state"], created["timeout_s"]) == ("verified", timeout_s)
    (await api.post(f"{HOOK}/rotate")).refused(409)
    await api.put(T, {})
    assert (await api.post(f"{HOOK}/verify"))["verification_state"] == "revoked"
    await api.put(T, {"grants": {grant: ["jobs"]}})
    restored = await api.get(HOOK)
    assert (restored["verification_state"], restored["revision"]) == ("verified", 3)
    (await api.delete(HOOK, headers={"If-Match": created.headers["ETag"]})).refused(412)


async def test_a_target_in_use_cannot_be_deleted_or_change_its_kind(api, endpoint):
    schedule, as_queue = f"{T}/schedules/job", {"kind": "queue", "endpoint": "jobs"}
    await api.put(T, {"grants": {"topics": ["jobs"]}})
    await api.put(HOOK, endpoint.url("/a"))
    await api.put(schedule, {"recurrence": {"cron": "0 0 * * *"}, "target": "hook"})
    assert "job" in (await api.delete(HOOK)).refused(409)
    run = await api.post(f"{schedule}/run")
    await api.patch(schedule, {"target": None})
    assert "still open" in (await api.put(HOOK, as_queue)).refused(409)
    await api.post(f"{T}/runs/{run['id']}/cancel")
    assert (await api.put(HOOK, as_queue))["kind"] == "queue"
    assert (await api.put(HOOK, endpoint.url("/a")))["secret"].startswith("whsec_")
    assert (await api.delete(HOOK)).status == 204
    assert await api.items(f"{T}/targets") == []
