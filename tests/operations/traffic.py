"""A short life of the whole service at log level debug, with a secret in every place that takes one."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from scheduler.localstack.ports import HOST, free_port
from schemas.kafka import Topics
from tests.operations.operating import (
    EVERY_SECOND,
    YEARLY,
    all_ready,
    api_of,
    created,
    outbox_drained,
    reaches,
    run_now,
    settings_for,
    shell,
)
from tests.streams.rig import Rig, event, query
from tests.support.api import T
from tests.support.processes import SECRET_KEYS, TOKEN, Serve
from tests.support.receiver import receiving
from tests.support.waiting import eventually

PAYLOAD = "payload-that-is-private"
HEADER = "header-that-is-private"
COMMAND_SECRET = "variable-that-is-private"
# It prints its input and its environment, and fails.
COMMANDS = {"blab": {"argv": ["/bin/sh", "-c", "cat; env >&2; exit 3"], "env": {"PASSWORD": COMMAND_SECRET}}}


@dataclass
class Aftermath:
    topics: Topics
    process: Serve
    secrets: dict = field(default_factory=dict)
    runs: list = field(default_factory=list)
    metrics: str = ""
    dump: str = ""


async def send_traffic(database_url, kafka_servers, topics, folder):
    settings = settings_for(database_url, kafka_servers, topics, log_level="debug", exec_commands=json.dumps(COMMANDS))
    platform = Rig(database_url, kafka_servers, topics.platform)
    platform.publish(event("provisioned"), event("entitlements", entitlement_version=1, enabled=True), b"not JSON")
    with Serve("api,worker,relay,streams", settings, folder) as process:
        left = Aftermath(topics, process)
        left.secrets = {"payload": PAYLOAD, "header": HEADER, "command": COMMAND_SECRET}
        left.secrets |= {"operator token": TOKEN, "secret key": SECRET_KEYS}
        await all_ready(process.launch())
        async with api_of(process) as operator, receiving() as receiver:
            await eventually(lambda: platform.statuses() and platform.count("rejected_event"))
            await operator.put(T, {"admin_emails": ["ops@acme.example"], "grants": {"commands": ["blab"]}})
            left.secrets["tenant key"] = (await operator.post(f"{T}/keys", {}))["key"]
            api = operator.using(left.secrets["tenant key"])
            await _define(operator, api, receiver, left.secrets)
            await _succeed(api, receiver, left.secrets)
            await _fail(api, receiver)
            await _be_refused(api, database_url, process)
            await eventually(lambda: _is_quiet(api))
            await outbox_drained(operator)
            left.runs = await api.items(f"{T}/runs")
            left.metrics = (await api.get("/metrics")).text
        assert process.stop() == 0
    left.dump = shell('pg_dump "$DUECOURSE_DATABASE_URL"', settings, folder)
    if password := urlsplit(database_url).password:
        left.secrets["database password"] = f":{password}@"
        left.secrets["database password as a keyword"] = f"password={password}"
    return left


async def _define(operator, api, receiver, secrets):
    secrets["a URL's path and query"] = private = "private-part-of-a-url"
    path = f"/{private}?token={private}"
    hook = {"kind": "http", "endpoint": receiver.url + path, "headers": {"X-Api-Key": HEADER}, "verified": True}
    secrets["first target secret"] = (await created(operator, f"{T}/targets/hook", hook))["secret"]
    secrets["second target secret"] = (await api.post(f"{T}/targets/hook/rotate", {}))["secret"]
    await created(operator, f"{T}/targets/closed", hook | {"endpoint": f"http://{HOST}:{free_port()}{path}"})
    await created(api, f"{T}/targets/blab", {"kind": "exec", "endpoint": "blab"})
    for name, terms in {
        "beat": {"recurrence": EVERY_SECOND, "max_runs": 2},
        "job": {"target": "hook", "completion": "reported"},
        "refused": {"target": "hook", "disable_after_failures": 1, "disable_after_s": 0},
        "unreachable": {"target": "closed", "attempt_budget": 2, "backoff_s": 0},
        "command": {"target": "blab", "attempt_budget": 1, "completion": "reported"},
    }.items():
        await created(api, f"{T}/schedules/{name}", {"recurrence": YEARLY, "payload": {"note": PAYLOAD}} | terms)
    assert (await api.patch(f"{T}/schedules/job", {"payload": [PAYLOAD]}))["version"] == 2


async def _succeed(api, receiver, secrets):
    yesterday = (datetime.now(UTC) - timedelta(days=1)).replace(microsecond=0).isoformat()
    run = await api.post(f"{T}/schedules/job/run", {"scheduled_at": yesterday}, headers={"Idempotency-Key": "once"})
    (request,) = await eventually(lambda: receiver.requests)
    assert (request.data["payload"], request.headers["x-api-key"]) == ([PAYLOAD], HEADER)
    secrets["run token"] = request.data["report"]["token"]
    job = api.using(secrets["run token"])
    assert (await job.post(f"{T}/runs/{run['id']}/heartbeat"))["state"] == "running"
    assert (await job.post(f"{T}/runs/{run['id']}/outcome", {"state": "succeeded"}))["state"] == "succeeded"
    (await job.get(f"{T}/schedules")).refused(403)


async def _fail(api, receiver):
    receiver.status = 410
    for path in [await run_now(api, name) for name in ("refused", "unreachable", "command")]:
        await reaches(api, path, "failed")
    assert (await api.post(f"{T}/targets/closed/verify"))["verification_error"]


async def _be_refused(api, database_url, process):
    """Bad input, and a write that Postgres refuses with a message that quotes the row."""
    (await api.put(f"{T}/schedules/bad", {"recurrence": {"cron": "never"}, "payload": PAYLOAD})).refused(422)
    (await api.put(f"{T}/schedules/bad", f'{{"payload": "{PAYLOAD}'.encode())).refused(400)
    await created(api, f"{T}/schedules/broken", {"recurrence": YEARLY, "payload": PAYLOAD})
    query(database_url, "ALTER TABLE outbox ADD CONSTRAINT broken CHECK (strpos(body, 'broken') = 0) NOT VALID")
    path = await run_now(api, "broken")
    await eventually(lambda: "CheckViolation" in process.log())
    query(database_url, "ALTER TABLE outbox DROP CONSTRAINT broken")
    await reaches(api, path, "succeeded")


async def _is_quiet(api):
    beats = await api.items(f"{T}/schedules/beat/runs", state="succeeded")
    return len(beats) == 2 and (await api.get(f"{T}/schedules/refused"))["state"] == "paused"
