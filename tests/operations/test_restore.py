"""The runbook's restore, step by step and with its own commands."""

import asyncio
import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.operations.operating import (
    EVERY_SECOND,
    all_ready,
    api_of,
    blocks,
    created,
    outbox_drained,
    settings_for,
    shell,
)
from tests.streams.rig import Rig, event
from tests.support.api import T
from tests.support.receiver import receiving
from tests.support.waiting import eventually

SUSPENDED = "/v1/tenants/unpaid"
# By the time of the restore, these are long past `late_after_s`.
SOON_MISSED = {"recurrence": EVERY_SECOND, "late_after_s": 5}


async def succeeded(api, tenant, schedule):
    return {run["id"] for run in await api.items(f"{tenant}/schedules/{schedule}/runs", state="succeeded")}


async def define(api, receiver):
    for tenant in (T, SUSPENDED):
        await created(api, tenant, {})
        await created(api, f"{tenant}/schedules/beat", SOON_MISSED)
    await created(api, f"{T}/targets/hook", {"kind": "http", "endpoint": receiver.url, "verified": True})
    await created(api, f"{T}/schedules/job", SOON_MISSED | {"target": "hook", "payload": "kept"})


async def runs_after(api, moment):
    """The ids of two or more runs of each schedule, by tenant and name, once they have succeeded."""

    async def found(tenant, name):
        runs = await api.items(f"{tenant}/schedules/{name}/runs", state="succeeded", since=moment.isoformat())
        return len(runs) >= 2 and {run["id"] for run in runs}

    schedules = [(T, "beat"), (T, "job"), (SUSPENDED, "beat")]
    return {each: await eventually(lambda each=each: found(*each)) for each in schedules}


async def reports_the_hold(process):
    async with api_of(process) as probes:
        return "\nduecourse_dispatch_held 1.0" in (await probes.get("/metrics")).text


def copies(reader):
    """How often each run's `schedule.triggered` is on the topic, by run id and event id."""
    events = [record.json for record in reader.read_to_end()]
    return Counter((each["data"]["run_id"], each["id"]) for each in events if each["type"] == "schedule.triggered")


@pytest.mark.timeout(400)  # it starts nine programs in turn
async def test_after_a_restore_nothing_goes_out_until_released_and_then_under_the_same_ids(
    database_url, empty_database_url, kafka_servers, topics, read_topic, serve, tmp_path
):
    back_up, restore, hold_and_rewind, overview, verify, release = blocks("runbook.md", "Restoring the database", "sh")
    settings = settings_for(database_url, kafka_servers, topics)
    platform, reader = Rig(database_url, kafka_servers, topics.platform), read_topic(topics.events)

    def follow(step):
        return asyncio.to_thread(shell, step, settings, tmp_path)

    async with receiving() as receiver:
        everything = serve("api,worker,relay,streams", settings)
        async with api_of(everything) as api:
            await define(api, receiver)
            await eventually(lambda: receiver.requests)
            await follow(back_up)
            forgotten = await runs_after(api, datetime.now(UTC))
            platform.publish(event("suspended", "unpaid"))
            await platform.caught_up()
            await outbox_drained(api)
        assert await asyncio.to_thread(everything.stop) == 0
        settings["STOPPED_AT"] = datetime.now(UTC).isoformat()
        sent_before, published_before = list(receiver.requests), copies(reader)

        settings["DUECOURSE_DATABASE_URL"] = empty_database_url
        await follow(restore)
        restored_at = datetime.now(UTC)
        only_api = serve("api", settings)
        settings["DUECOURSE_URL"] = only_api.url
        async with api_of(only_api) as api:
            assert (await api.get(SUSPENDED))["status"] == "active"
            await follow(hold_and_rewind)
            await all_ready(serve("streams", settings, wait=False))

            async def projections_are_current():
                groups = (await api.get("/v1/overview"))["projections"]
                times = [group["current_at"] for group in groups if group["current_at"] and not group["lag"]]
                return len(times) == 2 and datetime.fromisoformat(min(times)) > restored_at

            await eventually(projections_are_current)
            seen = json.loads(await follow(overview))
            assert (seen["dispatch_held"], [group["lag"] for group in seen["projections"]]) == (True, [0, 0])
            assert (await api.get(SUSPENDED))["status"] == "suspended"

            workers = serve("worker,relay", settings, wait=False)
            await all_ready(workers)

            async def forgotten_runs_wait():
                pending = {run["id"] for run in await api.items(f"{T}/runs", state="pending")}
                return pending >= forgotten[T, "beat"] | forgotten[T, "job"]

            await eventually(forgotten_runs_wait)
            assert "every instant is accounted for" in await follow(verify)
            await eventually(lambda: reports_the_hold(workers))
            await outbox_drained(api)
            assert receiver.requests == sent_before
            assert copies(reader).keys() == published_before.keys()

            await follow(release)

            async def forgotten_runs_went_out():
                return all([await succeeded(api, T, name) >= forgotten[T, name] for name in ("beat", "job")])

            await eventually(forgotten_runs_went_out)
            await outbox_drained(api)

    published = copies(reader)
    for run_id in forgotten[T, "beat"]:
        assert [count >= 2 for (run, _), count in published.items() if run == run_id] == [True]
    for run_id in forgotten[SUSPENDED, "beat"]:
        assert [count for (run, _), count in published.items() if run == run_id] == [1]
    for run_id in forgotten[T, "job"]:
        first, *_, again = (json.loads(request.body) for request in receiver.requests if request.id == run_id)
        assert (again["id"], again["data"]["payload"]) == (first["id"], "kept")
