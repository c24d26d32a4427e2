"""Real processes, real Postgres and real Kafka, seen only through the API and a plain consumer."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

from standardwebhooks import Webhook

from scheduler.localstack.kafka import run_tool
from tests.end_to_end.client import Client
from tests.support.contracts import assert_valid_event
from tests.support.kafka import new_topics
from tests.support.receiver import HANG, receiving
from tests.support.waiting import eventually, wait_until

EVERY_SECOND = {"recurrence": {"cron": "* * * * * *"}}


def java_produces(kafka_servers, topic, key, value):
    arguments = ("--bootstrap-server", kafka_servers, "--topic", topic, "--reader-property", "parse.key=true")
    run_tool("org.apache.kafka.tools.ConsoleProducer", *arguments, stdin=f"{key}\t{json.dumps(value)}\n")


def platform_event(kind):
    return {"id": kind, "type": kind, "tenant_id": "acme", "occurred_at": datetime.now(UTC).isoformat(), "data": {}}


def test_a_schedule_becomes_events_and_the_platform_can_stop_and_restart_it(
    serve, settings, topics, kafka_servers, read_topic
):
    api = Client(serve("api,worker,relay,streams", settings).url)
    events = read_topic(topics.events)
    api.call("PUT", "acme", {})
    api.call("PUT", "acme/schedules/billing", {**EVERY_SECOND, "payload": {"plan": "gold"}})
    events.wait_for(3, "schedule.run.succeeded")

    java_produces(kafka_servers, topics.platform, "acme", platform_event("tenant.suspended"))
    (paused,) = events.wait_for(1, "schedule.paused")
    assert api.call("GET", "acme/schedules/billing")["pause"] == {"actor": "system", "reason": "tenant_suspended"}
    java_produces(kafka_servers, topics.platform, "acme", platform_event("tenant.activated"))
    (resumed,) = events.wait_for(1, "schedule.resumed")
    wait_until(lambda: events.wait_for(1, "schedule.triggered")[-1].offset > resumed.offset)
    api.call("DELETE", "acme/schedules/billing")
    events.wait_for(1, "schedule.deleted")

    ran = [run for run in api.runs("acme", "billing") if run["state"] == "succeeded"]
    for kind in ("triggered", "run.started", "run.succeeded"):
        records = events.wait_for(len(ran), f"schedule.{kind}")
        assert [record.json["data"]["run_id"] for record in records] == [run["id"] for run in ran]
    records = events.records()
    triggered = [record for record in records if record.json["type"] == "schedule.triggered"]
    first_instants = [datetime.fromisoformat(record.json["data"]["scheduled_at"]) for record in triggered[:3]]
    assert first_instants == [first_instants[0] + timedelta(seconds=n) for n in range(3)]
    assert all(record.json["data"]["payload"] == {"plan": "gold"} for record in triggered)
    assert not [record for record in triggered if paused.offset < record.offset < resumed.offset]
    assert records[0].json["type"] == "schedule.created"
    assert (paused.json["data"]["actor"], resumed.json["data"]["actor"]) == ("system", "system")
    java_partition = read_topic(topics.platform).wait_for(1)[0].partition
    for record in records:
        assert_valid_event(record.value)
        assert (record.key, record.partition) == (b"acme", java_partition)


def test_workers_share_the_partitions_and_hand_them_over(serve, settings, sql):
    def shares():
        return sorted(
            n for (n,) in sql("SELECT count(*) FROM partition_lease WHERE expires_at > now() GROUP BY owner_id")
        )

    workers = [serve("worker", settings, wait=False) for _ in range(3)]
    wait_until(lambda: shares() == [21, 21, 22])
    assert workers[0].stop() == 0
    assert sql("SELECT count(*) FROM worker") == [(2,)]
    wait_until(lambda: shares() == [32, 32])


async def test_a_worker_killed_between_sending_and_recording_loses_no_run(serve, settings, topics, read_topic):
    api = Client(serve("api,relay", settings).url)
    worker = serve("worker", settings | {"DUECOURSE_URL": api.url})
    async with receiving() as receiver:
        receiver.script = [HANG]
        api.call("PUT", "acme", {})
        target = {"kind": "http", "endpoint": receiver.url, "verified": True, "timeout_s": 3}
        secret = api.call("PUT", "acme/targets/hook", target)["secret"]
        job = {**EVERY_SECOND, "target": "hook", "completion": "reported", "overlap_policy": "skip"}
        api.call("PUT", "acme/schedules/long", job)
        await eventually(lambda: receiver.hanging)
        worker.kill()
        await asyncio.to_thread(worker.start)

        await eventually(lambda: len(receiver.requests) == 2)
        first, second = receiver.requests
        assert first.id == second.id
        assert Webhook(secret).verify(second.body, second.headers)["data"]["attempt"] == 2
        await eventually(lambda: api.runs("acme", "long")[0]["attempts"][1]["transport_result"])
        held, *others = api.runs("acme", "long")
        assert [attempt["transport_result"] for attempt in held["attempts"]] == ["lost", "delivered"]
        assert {run["cause"] for run in others} == {"overlap"}

        report = first.data["report"]
        assert api.call("POST", report["url"], {"state": "succeeded"}, report["token"])["state"] == "succeeded"
        await eventually(lambda: len(receiver.requests) == 3)
        report = receiver.requests[2].data["report"]
        api.call("POST", report["url"], {"state": "succeeded"}, report["token"])

    events = read_topic(topics.events)

    def kinds():
        return [event["type"] for event in events.events() if event["data"].get("run_id") == receiver.requests[2].id]

    await eventually(lambda: "schedule.run.succeeded" in kinds())
    assert kinds() == ["schedule.run.started", "schedule.run.succeeded"]


async def test_a_queue_target_gets_its_run_and_a_dead_endpoint_a_dead_letter(
    serve, settings, topics, kafka_servers, read_topic
):
    api = Client(serve("api,worker,relay", settings).url)
    async with receiving() as receiver:
        with new_topics(kafka_servers) as tenants_own:
            receiver.status = 503
            api.call("PUT", "acme", {"grants": {"topics": [tenants_own.events]}})
            api.call("PUT", "acme/targets/jobs", {"kind": "queue", "endpoint": tenants_own.events})
            api.call("PUT", "acme/targets/dead", {"kind": "http", "endpoint": receiver.url, "verified": True})
            now = {"recurrence": {"at": datetime.now(UTC).isoformat()}, "payload": 7}
            api.call("PUT", "acme/schedules/queued", {**now, "target": "jobs", "completion": "reported"})
            api.call("PUT", "acme/schedules/doomed", {**now, "target": "dead", "attempt_budget": 2, "backoff_s": 0})

            queue, dlq = read_topic(tenants_own.events), read_topic(topics.dlq)
            (delivery,) = await eventually(queue.records)
            (letter,) = await eventually(dlq.records)
        assert (delivery.json["data"]["payload"], "report" in delivery.json["data"]) == (7, False)
        assert_valid_event(letter.value)
        assert (letter.key, letter.json["data"]["attempts"], len(receiver.requests)) == (None, 2, 2)

        receiver.status = 200
        assert api.call("POST", "acme/redrive", {"target": "dead"})["count"] == 1
        await eventually(lambda: api.runs("acme", "doomed")[0]["state"] == "succeeded")
        assert api.call("GET", "acme/dead-letters")["items"] == []
