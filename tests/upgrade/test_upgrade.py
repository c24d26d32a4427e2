"""A database that commit 421c3b1 wrote is migrated, and everything in it is there and still running.

`write_database.py` made the dump, and kept what that release's API answered.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
from standardwebhooks import Webhook

from scheduler.storage.schema import migrate
from tests.support.api import Api, running_api
from tests.support.processes import SECRET_KEYS
from tests.support.receiver import Receiver, receiving
from tests.support.world import World, open_world

FOLDER = Path(__file__).parent
ACME, GLOBEX = "/v1/tenants/acme", "/v1/tenants/globex"


@dataclass
class Upgraded:
    api: Api
    world: World
    receiver: Receiver
    kept: dict
    outbox: list

    def received(self, schedule, tenant="acme"):
        """Return the minute of each run of the schedule that reached the receiver."""
        bodies = [json.loads(request.body) for request in self.receiver.requests]
        own = [body["data"] for body in bodies if body["tenant_id"] == tenant]
        return [data["scheduled_at"][11:16] for data in own if data["schedule_name"] == schedule]


@pytest.fixture
async def upgraded(empty_database_url):
    async with receiving() as receiver:

        def read(name):
            return (FOLDER / name).read_text().replace("receiver.invalid", urlsplit(receiver.url).netloc)

        with psycopg.connect(empty_database_url) as connection:
            connection.execute(read("database.sql"))
            outbox = connection.execute("SELECT body FROM public.outbox ORDER BY id").fetchall()
        migrate(empty_database_url)
        kept = json.loads(read("answers.json"))
        async with (
            open_world(empty_database_url, kept["now"]) as world,
            running_api(empty_database_url, world.clock, secret_keys=SECRET_KEYS) as api,
        ):
            yield Upgraded(api, world, receiver, kept, [json.loads(body) for (body,) in outbox])


def differences(old, new, path):
    """Yield where the new answer lacks or changes something of the old. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for field, value in old.items():
            yield from differences(value, new.get(field, "absent"), f"{path}.{field}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, path)
    elif old != new and not (path.endswith(".endpoint") and new == "http://" + urlsplit(old).netloc):
        yield f"{path}: {old!r} became {new!r}"


async def test_everything_reads_the_same_but_for_hidden_urls_and_one_more_dead_letter(upgraded):
    api, answers = upgraded.api, upgraded.kept["answers"]
    runs = answers[f"{ACME}/runs"]
    answers[f"{ACME}/dead-letters"] = [run for run in runs if run["state"] == "failed"]
    found = []
    for path, old in answers.items():
        new = await api.items(path) if isinstance(old, list) else (await api.get(path)).json
        found += differences(old, new, path)
    assert found == []
    assert (await api.get(f"{ACME}/schedules/monthly"))["catchup_horizon_s"] == 86_400
    assert await upgraded.world.events() == upgraded.outbox
    assert await upgraded.world.faults() == []


async def test_keys_and_idempotency_keys_still_hold(upgraded):
    user = upgraded.api.using(upgraded.kept["key"])
    for path, (body, answer) in upgraded.kept["replays"].items():
        again = await user.post(path, body, headers={"Idempotency-Key": path})
        assert again.headers["Idempotent-Replayed"] == "true"
        assert list(differences(answer, again.json, path)) == []
    assert len(await upgraded.world.runs("working")) == 2


async def test_a_stored_key_never_expires_and_its_earlier_audit_entries_gain_its_description(upgraded):
    api = upgraded.api
    (key,) = await api.sql("UPDATE api_key SET description = 'Deploys' RETURNING key_id")
    await api.sql("UPDATE audit_entry SET actor = %s WHERE tenant_id = 'acme' RETURNING 1", f"key:{key['key_id']}")
    assert (await api.using(upgraded.kept["key"]).get("/v1/whoami"))["expires_at"] is None
    await api.delete(f"{ACME}/keys/{key['key_id']}")
    assert {entry["actor_name"] for entry in (await api.items(f"{ACME}/audit"))[1:]} == {"Deploys"}


async def test_open_runs_of_every_phase_are_delivered_and_schedules_go_on(upgraded):
    api, world, job = upgraded.api, upgraded.world, upgraded.kept["job"]
    phases = {row["phase"] for row in await world.sql("SELECT phase FROM open_run")}
    assert phases == {"blocked", "ready", "sending", "working"}

    reported = await api.using(job["token"]).post(f"{ACME}/runs/{job['run']}/outcome", {"state": "succeeded"})
    assert reported["state"] == "succeeded"
    await api.post(f"{ACME}/targets/held/release")
    await world.go(3130)
    await world.go(60)
    assert await world.story("working") == ["09:01:00 succeeded", "09:01:00 manual running"]
    assert await world.story("jittered") == ["09:08:00 succeeded"]
    assert await world.story("monthly") == ["10:00:00 succeeded"]
    assert upgraded.received("in-flight") == ["09:08"]
    assert upgraded.received("backfilled") == ["06:00", "07:00", "08:00"]
    assert await world.story("undecidable") == [f"09:0{minute}:00 succeeded" for minute in range(2, 8)]
    assert await world.story("resumed") == [f"09:0{minute}:00 succeeded" for minute in (1, 4, 5, 6, 7, 8)]
    assert [(await world.trigger(name))["state"] for name in ("paused", "tripped")] == ["paused", "paused"]
    assert await world.faults() == []

    (retry,) = [request for request in upgraded.receiver.requests if request.data["schedule_name"] == "retrying"]
    assert (retry.data["attempt"], retry.data["payload"]) == (2, {"invoice": "Nº 7"})
    assert (retry.path, retry.query, retry.headers["x-api-key"]) == ("/down", "code=s3cret", "opens-up")
    before_rotation, after_rotation = upgraded.kept["secrets"][f"{ACME}/targets/down"]
    for secret in (before_rotation, after_rotation):
        assert signature(secret, retry) in retry.headers["webhook-signature"].split()


def signature(secret, request):
    sent_at = datetime.fromtimestamp(int(request.headers["webhook-timestamp"]), UTC)
    return Webhook(secret).sign(request.id, sent_at, request.body.decode())


async def test_dead_letters_and_the_runs_that_a_pause_or_the_breaker_cancelled_are_redriven(upgraded):
    api, world = upgraded.api, upgraded.world
    tripped = await world.story("tripped")
    assert tripped[-1].endswith("cancelled paused")
    redriven = await api.post(f"{ACME}/redrive", {"include_paused": True})
    assert [(each["cause"], each["count"]) for each in redriven["refused"]] == [("target_unverified", 1)]
    await api.put(f"{ACME}/targets/unproven", {"kind": "http", "endpoint": upgraded.receiver.url, "verified": True})
    assert (await api.post(f"{ACME}/redrive", {}))["count"] == 1
    await world.go(1)

    for name in ("exhausted", "rejected", "unverified", "paused"):
        assert upgraded.received(name) == ["09:01"]
    assert sorted(upgraded.received("tripped")) == [line[:5] for line in tripped]
    assert await api.items(f"{ACME}/dead-letters") == []
    assert await world.faults() == []


async def test_a_one_off_inside_a_pause_gets_its_run_and_can_still_be_delivered(upgraded):
    api, world = upgraded.api, upgraded.world
    await world.go(1)
    assert await world.story("paused-one-off") == ["09:05:00 cancelled paused"]
    assert (await api.post(f"{ACME}/schedules/paused-one-off/resume", {"catch_up": True}))["runs_requeued"] == 1
    await world.go(1)
    assert await world.story("paused-one-off") == ["09:05:00 succeeded"]
    assert (await world.trigger("paused-one-off"))["state"] == "deleted"
    assert await world.faults() == []


async def test_the_suspended_tenant_waits_and_catches_up_on_activation(upgraded):
    api, world = upgraded.api, upgraded.world
    await world.go(60)
    assert len(await api.items(f"{GLOBEX}/runs")) == len(upgraded.kept["answers"][f"{GLOBEX}/runs"])

    await api.put(f"{GLOBEX}/status", {"status": "active"})
    await world.go(1)
    assert await world.story("all", "globex") == [f"09:0{minute}:00 succeeded" for minute in range(1, 9)]
    latest = await world.story("latest", "globex")
    assert latest[2:] == ["09:03:00-09:07:00 skipped tenant_suspended", "09:08:00 succeeded"]
    assert await world.story("one-off", "globex") == ["09:05:00 succeeded"]

    assert (await api.post(f"{GLOBEX}/redrive", {"include_paused": True}))["count"] == 1
    await world.go(1)
    assert upgraded.received("retrying", "globex") == ["09:01"]
    assert await world.faults() == []


async def test_stored_targets_still_get_their_json_envelopes_by_post(upgraded):
    await upgraded.world.go(120)
    sent = {(each.method, each.headers["content-type"]) for each in upgraded.receiver.requests}
    assert sent == {("POST", "application/json")}
    assert not any("payload_encoding" in each.data for each in upgraded.receiver.requests)


async def test_a_stored_calendar_is_its_first_revision_and_explains_the_past_through_later_edits(upgraded):
    api, world, path = upgraded.api, upgraded.world, f"{ACME}/calendars/tuesdays"
    (skipped,) = await world.runs("excluded")
    await api.put(path, {"weekly": [{"days": ["wed"]}]})
    await api.patch(f"{ACME}/schedules/excluded", {"calendars": []})
    await api.delete(path)
    await api.put(path, {})
    assert [each["weekly"] for each in await api.items(f"{path}/revisions")][-1] == [{"days": ["tue"]}]
    assert "the calendar is tuesdays" in (await world.explain(skipped["scheduled_instant"], "excluded")).summary
    assert await world.faults() == []
