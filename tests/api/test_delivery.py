"""What a schedule sends: its target's method and body, its payload's encoding, and its `delivery`."""

import json

import pytest
from standardwebhooks import Webhook

from scheduler.key_ring import KeyRing
from scheduler.operations.reencryption import reencrypt_all
from scheduler.operations.transactions import Resources
from tests.support.api import T
from tests.support.processes import SECRET_KEYS

S, HOOK = f"{T}/schedules/job", f"{T}/targets/hook"
DAILY = {"recurrence": {"cron": "0 0 * * *"}, "target": "hook"}
DELIVERY = {"path": "/private-7?private=1", "headers": {"X-Trace": "private-trace"}}


async def retarget(api, url, **fields):
    saved = await api.put(HOOK, {"kind": "http", "endpoint": url, **fields})
    assert saved.status == 200, saved.text
    return saved


async def run(live):
    """Run the schedule now, and return the request that it made."""
    api, world, receiver = live
    await api.post(f"{S}/run")
    await world.go()
    return receiver.requests.pop()


async def test_a_bare_payload_is_sent_as_its_own_bytes_with_a_fitting_type(live):
    api, _, receiver = live
    await retarget(api, receiver.url, method="PUT", body="payload")
    for encoding, payload, body, content_type in [
        ("json", {"b": 2**70, "a": "ü"}, f'{{"b":{2**70},"a":"ü"}}'.encode(), "application/json"),
        ("json", "null", b'"null"', "application/json"),
        ("text", 'a,"ü"\r\n', 'a,"ü"\r\n'.encode(), "text/plain; charset=utf-8"),
        ("text", "", b"", "text/plain; charset=utf-8"),
        ("base64", "AP8A\n/w==\n", b"\x00\xff\x00\xff", "application/octet-stream"),
        ("json", None, b"", None),
        ("base64", None, b"", None),
    ]:
        assert (await api.put(S, DAILY | {"payload": payload, "payload_encoding": encoding}))["payload"] == payload
        request = await run(live)
        assert (request.method, request.body, request.headers.get("content-type")) == ("PUT", body, content_type)
    await retarget(api, receiver.url, body="payload", content_type="application/xml")
    await api.patch(S, {"payload": "<a/>", "payload_encoding": "text"})
    request = await run(live)
    assert (request.method, request.body, request.headers["content-type"]) == ("POST", b"<a/>", "application/xml")


@pytest.mark.parametrize("target", [{"method": "PATCH", "body": "payload"}, {"method": "GET"}])
async def test_without_an_envelope_the_call_is_signed_and_the_report_token_is_in_a_header(live, target):
    api, world, receiver = live
    await retarget(api, f"{receiver.url}/v1/?own=1", verified=True, **target)
    secret = (await api.post(f"{HOOK}/rotate", {}))["secret"]
    saved = await api.put(S, DAILY | {"payload": [1], "delivery": DELIVERY, "completion": "reported"})
    assert bool(saved["warnings"]) == (target["method"] == "GET")
    request = await run(live)
    assert (request.method, request.path, request.query) == (target["method"], "/v1/private-7", "own=1&private=1")
    assert request.body == (b"" if target["method"] == "GET" else b"[1]")
    assert request.headers["x-trace"] == "private-trace"
    signature = Webhook(secret).sign(request.id, world.now, request.body.decode())
    assert signature in request.headers["webhook-signature"].split()
    assert request.headers["webhook-report-url"].endswith(outcome := f"{T}/runs/{request.id}/outcome")
    job = api.using(request.headers["webhook-report-token"])
    assert (await job.post(outcome, {"state": "succeeded"}))["state"] == "succeeded"


async def test_an_envelope_and_an_event_carry_the_payload_as_given_and_name_its_encoding(live):
    api, world, _ = live
    await api.put(S, DAILY | {"payload": "AP8=", "payload_encoding": "base64", "delivery": DELIVERY})
    request = await run(live)
    assert (request.path, request.data["payload"], request.data["payload_encoding"]) == ("/private-7", "AP8=", "base64")
    await api.patch(S, {"target": None, "delivery": None})
    await api.post(f"{S}/run")
    await world.go()
    assert [(each["payload"], each["payload_encoding"]) for each in await world.data("triggered")] == [
        ("AP8=", "base64")
    ]


async def test_a_delivery_is_versioned_and_shown_like_a_payload_and_is_nowhere_in_the_clear(live):
    api, world, receiver = live
    await api.put(S, DAILY | {"delivery": DELIVERY})
    assert (await api.put(S, DAILY | {"delivery": dict(reversed(DELIVERY.items())) | {"key": None}}))["version"] == 1
    assert (await api.patch(S, {"description": "kept"}))["delivery"] == DELIVERY
    other = DELIVERY | {"path": "/private-8?private=1"}
    assert (await api.patch(S, {"delivery": other}, dry_run="true"))["changed"] == ["delivery"]
    await api.patch(S, {"delivery": other})
    receiver.status = 400
    await run(live)
    assert (await api.patch(S, {"delivery": {"path": "", "headers": []}}))["delivery"] is None
    assert [each["delivery"] for each in await api.items(f"{S}/versions")] == [None, other, DELIVERY, DELIVERY]

    assert await world.data("delivery.exhausted")
    assert "private" not in json.dumps(await world.events())
    for table in ("trigger_version", "audit_entry", "attempt", "fire"):
        assert "private" not in str(await api.sql(f"SELECT * FROM {table}"))


async def test_reencryption_covers_a_delivery(live):
    api, world, receiver = live
    await api.put(S, DAILY | {"delivery": DELIVERY})
    await api.post(f"{S}/run")
    new_key = "another-secret-key-for-tests-0123456789"
    await reencrypt_all(Resources(api.resources.database, KeyRing([new_key, SECRET_KEYS])))
    await world.new_worker(secret_keys=[new_key])
    await world.go()
    assert [request.path for request in receiver.requests] == ["/private-7"]


async def test_what_makes_no_sense_for_the_target_is_refused_by_name(api):
    await api.put(T, {"grants": {"topics": ["orders"], "commands": ["backup"]}})
    await api.put(HOOK, {"kind": "http", "endpoint": "http://127.0.0.1:1/v1?key=1", "headers": {"X-Key": "1"}})
    await api.put(f"{T}/targets/queue", {"kind": "queue", "endpoint": "orders", "body": "payload"})
    await api.put(f"{T}/targets/exec", {"kind": "exec", "endpoint": "backup"})
    auth = {"type": "oauth2", "token_url": "http://127.0.0.1:1/token", "client_id": "a", "client_secret": "b"}
    await api.put(f"{T}/targets/oauth", {"kind": "http", "endpoint": "http://127.0.0.1:1", "auth": auth})
    twice = [{"name": "A", "value": "1"}] * 2
    for target, delivery, field in [
        (None, {"path": "/7"}, "delivery.path"),
        ("exec", {"headers": {"A": "1"}}, "delivery.headers"),
        ("queue", {"path": "/7"}, "delivery.path"),
        ("queue", {"headers": {"Duecourse-Run-Id": "1"}}, "delivery.headers.Duecourse-Run-Id"),
        ("queue", {"headers": {"A": 1}}, "delivery.headers.A"),
        ("queue", {"headers": [{"name": "A"}]}, "delivery.headers[0].value"),
        ("queue", {"headers": "A: 1"}, "delivery.headers"),
        ("queue", {"key": 7}, "delivery.key"),
        ("queue", {"key": {"base64": "a-b_"}}, "delivery.key.base64"),
        ("queue", {"key": "k" * 40_000}, "delivery"),
        ("queue", {"partition": 1}, "delivery.partition"),
        ("oauth", {"headers": {"authorization": "Bearer mine"}}, "delivery.headers.authorization"),
        ("hook", {"key": ""}, "delivery.key"),
        ("hook", {"path": "/../x"}, "delivery.path"),
        ("hook", {"path": "?key=2"}, "delivery.path"),
        ("hook", {"headers": {"x-key": "2"}}, "delivery.headers.x-key"),
        ("hook", {"headers": {"A": "1\r\nB: 2"}}, "delivery.headers.A"),
        ("hook", {"headers": {"A": {"base64": "DQo="}}}, "delivery.headers.A"),
        ("hook", {"headers": {"A": None}}, "delivery.headers.A"),
        ("hook", {"headers": twice}, "delivery.headers.A"),
    ]:
        reply = await api.put(S, DAILY | {"target": target, "delivery": delivery})
        assert (reply.status, [each["field"] for each in reply.json.get("errors", ())]) == (422, [field]), delivery
    for encoding, payload in [("text", {}), ("base64", 7), ("base64", "AP8"), ("base64", "ü")]:
        reply = await api.put(S, DAILY | {"payload": payload, "payload_encoding": encoding})
        assert reply.refused(422).startswith("payload: ")
    assert await api.items(f"{T}/schedules") == []

    await api.put(S, DAILY | {"delivery": {"path": "/7"}})
    assert (await api.patch(S, {"target": "queue"})).refused(422).startswith("delivery.path: ")
    for kind, endpoint, field, value in [
        ("queue", "orders", "method", "PUT"),
        ("queue", "orders", "content_type", "text/plain"),
        ("exec", "backup", "body", "payload"),
        ("http", "http://127.0.0.1:1", "method", "CONNECT"),
        ("http", "http://127.0.0.1:1", "content_type", "text/plain\r\nA: 1"),
        ("http", "http://127.0.0.1:1", "content_type", "json"),
    ]:
        reply = await api.put(f"{T}/targets/new", {"kind": kind, "endpoint": endpoint, field: value})
        assert reply.refused(422).startswith(f"{field}: ")


async def test_a_header_that_the_target_gains_wins_and_blocks_no_other_edit(live):
    api, _, receiver = live
    await api.put(S, DAILY | {"delivery": DELIVERY})
    await retarget(api, receiver.url, headers={"x-trace": "the target's"})
    assert (await api.put(S, DAILY | {"delivery": DELIVERY, "description": "edited"}))["version"] == 2
    assert (await run(live)).headers["x-trace"] == "the target's"


async def test_a_new_urls_method_waits_with_it_and_a_challenge_is_always_a_post_of_an_envelope(live):
    api, _, receiver = live
    await api.put(S, DAILY)
    saved = await retarget(api, f"{receiver.url}/customers", method="DELETE", body="payload", content_type="text/csv")
    assert (saved["method"], saved["pending_method"], saved["pending_body"]) == ("POST", "DELETE", "payload")
    request = await run(live)
    assert (request.method, request.path, request.data["schedule_name"]) == ("POST", "/", "job")

    await api.post(f"{HOOK}/verify")
    challenge = receiver.requests.pop()
    assert (challenge.method, challenge.headers["content-type"]) == ("POST", "application/json")
    assert challenge.data["target"] == "hook"
    await retarget(api, f"{receiver.url}/customers", method="DELETE", body="payload", verified=True)
    request = await run(live)
    assert (request.method, request.path, request.body) == ("DELETE", "/customers", b"")


async def test_a_delivery_is_never_sent_to_a_target_that_has_become_another_kind(live):
    api, world, _ = live
    await api.put(T, {"grants": {"commands": ["backup"]}})
    await api.put(S, DAILY | {"delivery": DELIVERY})
    world.move(days=1)  # An instant of this version is still to be decided.
    await api.patch(S, {"target": None, "delivery": None})
    await api.put(HOOK, {"kind": "exec", "endpoint": "backup"})
    await world.go()
    assert "is now exec" in (await world.data("run.failed"))[-1]["error"]


async def test_a_run_whose_delivery_is_damaged_is_a_dead_letter_and_never_goes_to_the_bare_url(live):
    api, world, receiver = live
    await api.put(S, DAILY | {"delivery": DELIVERY})
    await api.sql("UPDATE trigger_version SET delivery_ref = delivery_ref || 'junk'::bytea")
    await api.post(f"{S}/run")
    await world.go()
    assert (receiver.requests, len(await api.items(f"{T}/dead-letters"))) == ([], 1)
    assert "the delivery cannot be read" in (await api.get(S))["warnings"][0]
    assert (await api.patch(S, {"delivery": DELIVERY}))["version"] == 2
