"""Writes `database.sql` and `answers.json` with the code of commit 421c3b1, which it must be run in:

    mkdir /tmp/release && git archive 421c3b1 | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release .venv/bin/python tests/upgrade/write_database.py

It needs a `pg_dump` that is at least as new as the tests' Postgres. Every secret in the two files is made up here.
"""

import asyncio
import json
import re
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

from scheduler.storage.schema import migrate
from tests.support.api import running_api
from tests.support.processes import SECRET_KEYS
from tests.support.receiver import HANG, receiving
from tests.support.servers import new_database, shared_postgres
from tests.support.waiting import eventually
from tests.support.world import open_world

FOLDER = Path(__file__).parent
DAY = "2026-06-02"
ACME, GLOBEX = "/v1/tenants/acme", "/v1/tenants/globex"
ANSWERS = {"steady": 200, "held": 200, "down": 503, "refusing": 400, "hanging": HANG}
ONCE, MINUTELY = {"cron": "1 9 2 6 *"}, {"cron": "* * * * *"}
IN_RETRY = {"recurrence": ONCE, "target": "down", "backoff_s": 3000}

SCHEDULES = {
    ACME: {
        "retrying": IN_RETRY | {"payload": {"invoice": "Nº 7"}, "description": "Bills", "labels": {"team": "billing"}},
        "in-flight": {"recurrence": {"cron": "8 9 2 6 *"}, "target": "hanging"},
        "working": {"recurrence": ONCE, "target": "steady", "completion": "reported", "overlap_policy": "buffer_all"},
        "jittered": {"recurrence": {"cron": "8 9 2 6 *"}, "jitter_s": 3000},
        "backfilled": {"recurrence": {"cron": "0 0-8 * * *"}, "target": "held", "overlap_policy": "buffer_all"},
        "exhausted": {"recurrence": ONCE, "target": "down", "attempt_budget": 1},
        "rejected": {"recurrence": ONCE, "target": "refusing"},
        "unverified": {"recurrence": ONCE, "target": "unproven"},
        "tripped": {
            "recurrence": MINUTELY,
            "target": "down",
            "attempt_budget": 2,
            "backoff_s": 150,
            "disable_after_failures": 1,
            "disable_after_s": 0,
        },
        "paused": IN_RETRY,
        "paused-one-off": {"recurrence": {"at": f"{DAY}T09:05:00Z"}, "delete_when_done": True},
        "resumed": {"recurrence": {"cron": "1-8 9 2 6 *"}, "missed_policy": "all"},
        "undecidable": {"recurrence": {"cron": "2-7 9 2 6 *"}, "missed_policy": "all"},
        "excluded": {"recurrence": ONCE, "calendars": ["tuesdays"]},
        "monthly": {"recurrence": {"cron": "0 12 2 * *"}, "zone": "Europe/Berlin", "payload": "first"},
        "deleted": {"recurrence": ONCE},
    },
    GLOBEX: {
        "retrying": IN_RETRY,
        "all": {"recurrence": {"cron": "1-8 9 2 6 *"}, "missed_policy": "all"},
        "latest": {"recurrence": {"cron": "1-8 9 2 6 *"}},
        "one-off": {"recurrence": {"at": f"{DAY}T09:05:00Z"}, "delete_when_done": True},
    },
}


async def send(method, *arguments, **options):
    reply = await method(*arguments, **options)
    assert reply.status < 300, reply.text
    return reply.json


async def set_up(api, receivers):
    """Creates everything, and returns the secrets that a user would have kept."""
    kept = {}
    for tenant in SCHEDULES:
        await send(api.put, tenant, {"admin_emails": ["ops@example.com"], "quota_triggers": 100})
        await send(api.put, f"{tenant}/calendars/tuesdays", {"weekly": [{"days": ["tue"]}]})
        for name, receiver in receivers.items():
            target = {"kind": "http", "endpoint": f"{receiver.url}/{name}?code=s3cret", "verified": True}
            made = await send(api.put, f"{tenant}/targets/{name}", target | {"headers": {"X-Api-Key": "opens-up"}})
            kept[f"{tenant}/targets/{name}"] = [made["secret"]]
        await send(api.put, f"{tenant}/targets/unproven", {"kind": "http", "endpoint": receivers["steady"].url})
        for name, definition in SCHEDULES[tenant].items():
            await send(api.put, f"{tenant}/schedules/{name}", definition)
    kept[f"{ACME}/targets/down"].append((await send(api.post, f"{ACME}/targets/down/rotate", {}))["secret"])
    await send(api.post, f"{ACME}/targets/held/hold")
    return {"secrets": kept, "key": (await send(api.post, f"{ACME}/keys", {}))["key"]}


async def live(api, world, receivers):
    """Eight minutes, which end with an attempt in flight. Returns what a user and a job would have kept."""
    schedules = f"{ACME}/schedules"
    await world.go(60)
    keyed = {
        f"{schedules}/working/run": {},
        f"{schedules}/backfilled/backfills": {"from": f"{DAY}T06:00:00Z", "to": f"{DAY}T08:00:00Z"},
        f"{ACME}/redrive": {"target": "steady"},
    }
    replays = {
        path: [body, await send(api.post, path, body, headers={"Idempotency-Key": path})]
        for path, body in keyed.items()
    }
    await send(api.patch, f"{schedules}/monthly", {"payload": "second"})
    await send(api.delete, f"{schedules}/deleted")
    for name in ("paused", "paused-one-off", "resumed"):
        await send(api.post, f"{schedules}/{name}/pause", {"reason": "maintenance"})
    await world.sql("UPDATE trigger_version SET zone = 'Mars/Olympus' WHERE name = 'undecidable'")
    await world.new_worker()
    await world.go(60)
    await world.sql("UPDATE trigger_version SET zone = 'UTC' WHERE name = 'undecidable'")
    await send(api.put, f"{GLOBEX}/status", {"status": "suspended", "reason": "unpaid"})
    await world.go(1)
    await world.go(59)
    await send(api.post, f"{schedules}/resumed/resume")
    for _ in range(4):
        await world.go(60)
    await world.go(60, land=False)
    await eventually(lambda: receivers["hanging"].hanging)
    report = next(request.data for request in receivers["steady"].requests)
    return {"replays": replays, "job": {"run": report["run_id"], "token": report["report"]["token"]}}


async def read_everything(api):
    answers = {}
    for tenant, schedules in SCHEDULES.items():
        answers[tenant] = await send(api.get, tenant)
        lists = ["schedules", "runs", "dead-letters", "targets", "calendars", "keys", "audit"]
        lists += [f"schedules/{name}/versions" for name in schedules if name in ("retrying", "monthly")]
        lists += ["schedules/backfilled/backfills"] * (tenant == ACME)
        for path in lists:
            answers[f"{tenant}/{path}"] = await api.items(f"{tenant}/{path}")
    return answers


def dump(database_url):
    """Return plain SQL with no comments, no psql commands and no setting that Postgres 15 lacks."""
    command = ["pg_dump", "--no-owner", "--no-privileges", "--inserts", "--rows-per-insert=1000", database_url]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(--.*|\\.*|SET transaction_timeout.*|)\n", "", text)


async def write(database_url):
    assert migrate(database_url) == "0001", "run this with the code of commit 421c3b1"
    async with AsyncExitStack() as stack:
        world = await stack.enter_async_context(open_world(database_url, f"{DAY}T09:00:00.250Z"))
        api = await stack.enter_async_context(running_api(database_url, world.clock, secret_keys=SECRET_KEYS))
        receivers = {name: await stack.enter_async_context(receiving()) for name in ANSWERS}
        for name, answer in ANSWERS.items():
            receivers[name].status = answer
        kept = await set_up(api, receivers) | await live(api, world, receivers)
        kept |= {"now": world.now.isoformat(), "answers": await read_everything(api)}
        for name, text in (("database.sql", dump(database_url)), ("answers.json", json.dumps(kept, indent=0) + "\n")):
            (FOLDER / name).write_text(re.sub(r"127\.0\.0\.1:\d+", "receiver.invalid", text))


if __name__ == "__main__":
    with shared_postgres() as server, new_database(server) as url:
        asyncio.run(write(url))
