"""Targets that the first schema stored keep working after a migration without keys, and become private."""

import json

import orjson
import psycopg
import pytest

from scheduler.decisions.scheduling.timeline import LONG_AGO
from scheduler.ids import new_id
from scheduler.key_ring import KeyRing
from scheduler.operations import installation
from scheduler.operations.reencryption import encrypt_urls
from scheduler.operations.transactions import Resources
from scheduler.storage.schema import migrate
from scheduler.targets.signing import new_secret
from schemas.placement import partition_of
from tests.support.api import START, T, running_api
from tests.support.processes import SECRET_KEYS
from tests.support.receiver import receiving
from tests.support.release import migrate_to_first_schema
from tests.support.world import open_world

RING = KeyRing([SECRET_KEYS])


def insert(conn, table, **row):
    conn.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})", list(row.values()))


def store_target(conn, name, url, states, first_url=None, **columns):
    """`states` are the verification states that it went through, each with its audit entry."""
    columns = {"revision": len(states), "verified_at": LONG_AGO if states[-1] == "verified" else None} | columns
    common = {"tenant_id": "acme", "name": name, "kind": "http", "timeout_s": 10, "created_at": START}
    sealed = {
        "secret": RING.encrypt("acme", new_secret().encode()),
        "headers": RING.encrypt("acme", b'{"X-Key":"kept"}'),
    }
    row = common | sealed | {"updated_at": START, "endpoint": url, "verification_state": states[-1]} | columns
    insert(conn, "target", target_id=new_id(), **row)
    prior = None
    for state in states:
        audited = url if prior else first_url or url
        urls = {"endpoint": audited.partition("?")[0], "pending_endpoint": columns.get("pending_endpoint")}
        detail = json.dumps(urls | {"verification_state": state})
        entry = {"tenant_id": "acme", "actor": "operator", "action": "target.verify", "subject": name, "at": START}
        insert(conn, "audit_entry", **entry, prior_value=prior, detail=detail)
        prior = detail


def store_release(database_url, origin):
    migrate_to_first_schema(database_url)
    with psycopg.connect(database_url) as conn:
        insert(conn, "tenant", tenant_id="acme", partition_id=partition_of("acme"))
        rotated = {
            "previous_secret": RING.encrypt("acme", new_secret().encode()),
            "previous_secret_until": "2027-01-06Z",
        }
        store_target(conn, "hook", f"{origin}/hush?hush", ["verified"], pending_endpoint=f"{origin}/hush2", **rotated)
        store_target(conn, "moving", f"{origin}/hush", ["verified"], pending_endpoint="http://127.0.0.1:1/hush")
        store_target(conn, "proven", f"{origin}/hush", ["pending", "failed", "verified", "failed", "failed"])
        store_target(conn, "replaced", f"{origin}/hush", ["verified", "failed", "pending", "failed"])
        store_target(conn, "unproven", f"{origin}/hush", ["pending", "failed"])
        store_target(conn, "moved", f"{origin}/hush", ["pending", "pending"], first_url="http://127.0.0.1:1/hush")
        store_target(conn, "new-path", f"{origin}/hush", ["pending", "pending"], first_url=f"{origin}/hush2")
        store_target(conn, "untraced", f"{origin}/hush", ["pending"], revision=2)
        conn.execute("SELECT ensure_history_day('2027-01-05')")
        for endpoint in (f"{origin}/hush", f"{origin}?hush", "a-topic"):
            key = {"tenant_id": "acme", "trigger_id": new_id(), "scheduled_instant": START, "sequence": 0, "n": 1}
            times = {"dispatched_at": START, "deadline": START}
            insert(conn, "attempt", attempt_id=new_id(), fire_key=new_id(), endpoint=endpoint, **key, **times)
        attempts = [{"endpoint": each, "error": "a/b"} for each in (f'{origin}/hush"hush', origin, "a-topic")]
        answer = {"status": 200, "response": orjson.dumps({"attempts": attempts}).decode(), "created_at": START}
        insert(conn, "idempotency_key", tenant_id="acme", key="redrive", fingerprint=b"", **answer)


async def test_the_first_releases_targets_work_after_an_upgrade_and_their_urls_become_private(empty_database_url):
    async with receiving() as receiver:
        store_release(empty_database_url, receiver.url)
        migrate(empty_database_url)
        async with (
            open_world(empty_database_url, START) as world,
            running_api(empty_database_url, world.clock, secret_keys=SECRET_KEYS) as api,
        ):
            attempts = await api.sql("SELECT DISTINCT endpoint FROM attempt ORDER BY 1")
            assert [row["endpoint"] for row in attempts] == ["a-topic", receiver.url]
            (stored,) = await api.sql("SELECT response FROM idempotency_key")
            cut = [{"endpoint": each, "error": "a/b"} for each in (receiver.url, receiver.url, "a-topic")]
            assert json.loads(stored["response"])["attempts"] == cut
            reader = api.using((await api.post(f"{T}/keys", {"scope": "read"}))["key"])
            assert "hush" not in (await reader.get(f"{T}/targets")).text + (await api.get(f"{T}/audit")).text
            before = await api.items(f"{T}/targets")
            assert {each["name"]: (each["verification_state"], each["pending_header_names"]) for each in before} == {
                "hook": ("verified", ["X-Key"]),
                "moving": ("verified", []),
                "proven": ("verified", []),
                "replaced": ("failed", []),
                "unproven": ("failed", []),
                "moved": ("pending", []),
                "new-path": ("pending", []),
                "untraced": ("pending", []),
            }
            assert [each["name"] for each in before if not each["header_names"]] == ["moved", "untraced"]

            assert await encrypt_urls(Resources(api.resources.database, KeyRing(["a mistyped key"]))) == 0
            await world.step("url_encryption")
            assert "hush" not in str(await api.sql("SELECT * FROM target"))
            assert await api.items(f"{T}/targets") == before

            await api.put(f"{T}/schedules/job", {"recurrence": {"cron": "0 0 1 1 *"}, "target": "hook"})
            await api.post(f"{T}/schedules/job/run")
            await world.settle()
    (request,) = receiver.requests
    assert (request.path, request.headers["x-key"]) == ("/hush", "kept")
    assert len(request.headers["webhook-signature"].split()) == 2


@pytest.mark.parametrize("then", ["a worker with the range", "a week", "the operator's word"])
async def test_a_first_worker_without_the_range_fails_no_run_of_a_target_from_before(empty_database_url, then):
    async with receiving() as receiver:
        store_release(empty_database_url, receiver.url)
        migrate(empty_database_url)
        async with open_world(empty_database_url, START) as world:
            await world.new_worker(egress_allow=())
            await world.add_target(receiver.url, "newer")
            for name in ("hook", "newer"):
                await world.put(name, cron="0 0 1 1 *", target=name)
                await world.run_now(name)
            await world.settle()
            assert [(run["state"], run["attempt_count"]) for run in await world.runs("hook")] == [("pending", 0)]
            assert (await world.runs("newer"))[0]["state"] == "failed"

            if then == "a week":
                await world.sql("UPDATE service_switch SET since = since - interval '7 days'")
            elif then == "the operator's word":
                async with world.resources.database.connection() as conn:
                    await installation.change(conn, "egress_allow", [], "operator", world.now)
            has_range = then == "a worker with the range"
            await world.new_worker(egress_allow=["127.0.0.0/8"] if has_range else [])
            await world.go(1)
            assert (await world.runs("hook"))[0]["state"] == ("succeeded" if has_range else "failed")
