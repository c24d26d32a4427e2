"""Deadlines and offboarding on real servers, seen through the API, Kafka and the manual's notifier."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer

from tests.end_to_end.client import Client
from tests.operations.operating import blocks
from tests.support.processes import environment
from tests.support.waiting import wait_until


@pytest.fixture
def api(serve, settings):
    client = Client(serve("api,worker,relay,streams", settings).url)
    client.call("PUT", "acme", {})
    return client


def test_a_nightly_job_that_is_held_stuck_or_skipped_alerts_its_team_once(api, kafka_servers, topics, tmp_path):
    api.call("PUT", "acme", {"grants": {"topics": ["jobs"]}})
    api.call("PUT", "acme/targets/jobs", {"kind": "queue", "endpoint": "jobs"})
    api.call("POST", "acme/targets/jobs/hold", {})
    tonight = datetime.now(UTC) + timedelta(seconds=4)
    nightly = {"recurrence": {"cron": f"{tonight.second} {tonight.minute} {tonight.hour} * * *"}, "deadline_s": 2}
    for name, team, terms in [
        ("held", "data", {"target": "jobs"}),
        ("stuck", "billing", {"completion": "reported"}),
        ("skipped", "search", {"completion": "reported", "overlap_policy": "skip", "deadline_s": 3600}),
        ("sound", "data", {}),
    ]:
        api.call("PUT", f"acme/schedules/{name}", nightly | terms | {"labels": {"team": team}})
        if name == "skipped":
            api.call("POST", "acme/schedules/skipped/run", {})

    (program,) = blocks("consumers.md", "Notifications", "python")
    program = program.replace('"schedule-events"', repr(topics.events)).replace('"notification"', repr(topics.dlq))
    env, alerts = environment({"DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": kafka_servers}), tmp_path / "alerts"
    with (
        alerts.open("w") as output,
        subprocess.Popen([sys.executable, "-c", program], env=env, cwd=tmp_path, stdout=output) as notifier,
    ):
        try:
            wait_until(lambda: alerts.read_text().count("\n") >= 3, 60, what=alerts.read_text)
            last = api.call("POST", "acme/schedules/held/run", {})["id"]  # Its alert follows any repeat of the others.
            wait_until(lambda: last in alerts.read_text(), 60, what=alerts.read_text)
        finally:
            notifier.kill()
    assert sorted(line.partition(": run ")[0] for line in alerts.read_text().splitlines()[:-1]) == [
        "acme/billing: stuck failed (deadline_exceeded)",
        "acme/data: held failed (deadline_exceeded)",
        "acme/search: skipped was skipped (overlap)",
    ]
    assert [run["schedule_name"] for run in api.call("GET", "acme/dead-letters")["items"]] == ["held", "held"]


def test_the_platform_offboards_a_tenant_which_can_be_undone_until_it_is_purged(api, kafka_servers, topics):
    producer = Producer({"bootstrap.servers": kafka_servers})

    def publish(kind):
        event = {"type": f"tenant.{kind}", "tenant_id": "acme", "occurred_at": datetime.now(UTC).isoformat()}
        producer.produce(topics.platform, json.dumps(event), "acme")
        assert producer.flush(30) == 0

    key = api.call("POST", "acme/keys", {"scope": "write"})["key"]
    api.call("PUT", "acme/schedules/job", {"recurrence": {"cron": "0 2 * * *"}}, key)
    publish("deleted")
    wait_until(lambda: api.call("GET", "acme/schedules/job")["state"] == "paused")
    assert api.call("GET", "acme")["status"] == "deleted"
    with pytest.raises(AssertionError, match=r"401 .*token_disabled"):
        api.call("GET", "acme/schedules", token=key)
    (entry,) = api.call("GET", "acme/audit?actor=platform")["items"]
    assert (entry["action"], entry["detail"]["status"]) == ("tenant.status", "deleted")

    api.call("PUT", "acme/status", {"status": "active"})
    wait_until(lambda: api.call("GET", "acme/schedules/job", token=key)["state"] == "live")

    api.call("DELETE", "acme")
    publish("activated")
    (rejected,) = wait_until(lambda: api.call("GET", f"{api.url}/v1/rejected-events")["items"])
    assert "the operator has deleted the tenant acme" in rejected["reason"]
