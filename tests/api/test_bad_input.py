import json

from tests.support.api import T

S = f"{T}/schedules/job"
DAILY = {"recurrence": {"cron": "0 9 * * *"}}
HOOK = {"kind": "http", "endpoint": "http://127.0.0.1/"}


def with_payload(text):
    return b'{"recurrence": {"cron": "0 9 * * *"}, "payload": %s}' % text


CASES = [
    ("PUT", S, b'{"recurrence":', 400, "not valid JSON"),
    ("PUT", S, with_payload(b'"\xff"'), 400, "UTF-8"),
    ("PUT", S, with_payload(b'"\0"'), 400, "NUL"),
    ("PUT", S, with_payload(b"NaN"), 400, "NaN"),
    ("PUT", S, with_payload(rb'{"a": ["\u0000"]}'), 422, "payload.a[0]: contains a NUL"),
    ("PUT", S, with_payload(rb'"\ud800"'), 422, "lone surrogate"),
    ("PUT", S, with_payload(b"[" * 100_000 + b"]" * 100_000), 422, "nesting"),
    ("PUT", S, with_payload(b'{"a": 1, "a": 2}'), 422, "duplicate key"),
    ("PUT", S, with_payload(b'"%s"' % (b"x" * 300_000)), 422, "payload"),
    ("PUT", S, [], 422, "body: must be a JSON object"),
    ("PUT", S, None, 422, "recurrence: is required"),
    ("PUT", S, {**DAILY, "colour": 1}, 422, "colour: is unknown"),
    ("PUT", S, {**DAILY, "jitter_s": "5"}, 422, "jitter_s: must be a valid integer"),
    ("PUT", S, {**DAILY, "max_runs": 10**30}, 422, "max_runs"),
    ("PUT", S, {**DAILY, "starts_at": "2027-02-30T00:00:00Z"}, 422, "starts_at"),
    ("PUT", S, {**DAILY, "zone": "Mars/Olympus"}, 422, "zone"),
    ("PUT", S, {**DAILY, "target": "nope"}, 422, "target"),
    ("PUT", S, {"recurrence": {"cron": "61 * * * *"}}, 422, "recurrence.cron"),
    ("PUT", f"{S}?dryrun=true", DAILY, 422, "dryrun: is unknown"),
    ("PUT", f"{T}/schedules/a%00b", DAILY, 422, "name: must be"),
    ("PUT", f"{T}/schedules/job%0A", DAILY, 422, "name: must be"),
    ("PUT", T, {"grants": {"topics": ["schedule-events"]}}, 422, "grants.topics[0]"),
    ("PUT", T, {"quota_triggers": -1}, 422, "quota_triggers"),
    ("PUT", f"{T}/status", {"status": "active", "occurred_at": "2030-01-01T00:00:00Z"}, 422, "future"),
    ("PUT", f"{T}/targets/t", {**HOOK, "endpoint": "ftp://127.0.0.1/"}, 422, "endpoint"),
    ("PUT", f"{T}/targets/t", {**HOOK, "headers": {"X": "a\r\nY: b"}}, 422, "headers.X"),
    ("PUT", f"{T}/targets/t", {**HOOK, "timeout_s": 61}, 422, "timeout_s"),
    ("PUT", f"{T}/calendars/c", {"dates": ["2027-02-30"]}, 422, "dates[0]"),
    ("POST", f"{S}/resume", {"now": True}, 422, "now: is unknown"),
    ("POST", "/v1/preview", {**DAILY, "count": 1001}, 422, "count"),
    ("GET", f"{T}/schedules?limit=1001", None, 422, "limit"),
    ("GET", f"{T}/schedules?limit=1&limit=2", None, 422, "more than once"),
    ("GET", f"{T}/schedules?q=%00", None, 422, "NUL"),
    ("GET", f"{T}/schedules?cursor=é", None, 422, "cursor"),
    ("GET", f"{T}/runs?cursor=cnVuX3g", None, 422, "cursor"),
    ("GET", f"{T}/runs?since=yesterday", None, 422, "since"),
    ("GET", f"{T}/runs/nonsense", None, 404, "no run"),
    ("GET", "/v1/nothing", None, 404, "no such route"),
    ("POST", S, None, 405, "PUT"),
]


async def test_bad_input_gets_a_problem_that_names_the_cause_and_changes_nothing(api):
    before = await api.items(f"{T}/audit")
    for method, path, body, status, cause in CASES:
        reply = await api.request(method, path, body)
        assert cause in reply.refused(status)
        assert (reply.headers["Content-Type"], reply.json["status"]) == ("application/problem+json", status)
    assert await api.items(f"{T}/audit") == before


async def test_an_oversized_body_is_refused_even_without_a_length(api):
    async def chunks():
        for _ in range(17):
            yield b" " * 2**20

    for method, path, limit in [("PUT", S, "2 MiB"), ("POST", f"{T}/apply", "16 MiB")]:
        headers = {"Authorization": f"Bearer {api.token}"}
        async with api.client.request(method, path, data=chunks(), headers=headers) as response:
            assert response.status == 413
            assert limit in await response.text()


async def test_a_body_is_json_whatever_its_content_type(api):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await api.put(S, b"\xef\xbb\xbf" + json.dumps(DAILY).encode(), headers=headers)).status == 201
