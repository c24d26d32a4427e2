"""The code and the SQL of docs/consumers.md, on the events of a real service, each of which comes twice."""

import json
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta

import pytest
from confluent_kafka import Producer

from tests.operations.operating import blocks
from tests.support.kafka import TopicReader, new_topics
from tests.support.processes import environment
from tests.support.waiting import wait_until

# In a process of its own, because ClickHouse brings its own threads and signal handlers.
CLICKHOUSE = """
import json, sys
from chdb.session import Session
with Session("clickhouse") as session:
    print(json.dumps([session.query(sql, "JSONEachRow").bytes().decode() for sql in json.load(sys.stdin)]))
"""


@pytest.fixture(scope="module")
def events(aftermath, kafka_servers):
    with TopicReader(kafka_servers, aftermath.topics.events) as reader:
        return reader.read_to_end()


@pytest.fixture(scope="module")
def twice(events, kafka_servers):
    """A topic with every event and then every event again, and a last failure of the tenant `last`."""
    failure = next(record.json for record in events if record.json["type"] == "schedule.run.failed")
    last = json.dumps(failure | {"id": "last", "tenant_id": "last"})
    producer = Producer({"bootstrap.servers": kafka_servers, "enable.idempotence": True})
    with new_topics(kafka_servers) as topics:
        for value in [*(record.value for record in events * 2), last]:
            producer.produce(topics.events, value, partition=0)
        assert producer.flush(30) == 0
        yield topics.events


def test_the_notifier_alerts_once_for_each_failure_and_for_the_breaker(aftermath, kafka_servers, twice, tmp_path):
    (program,) = blocks("consumers.md", "Notifications", "python")
    program = program.replace('"schedule-events"', repr(twice)).replace('"notification"', repr(f"notify-{twice}"))
    env, alerts = environment({"DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": kafka_servers}), tmp_path / "alerts"
    with (
        alerts.open("w") as output,
        subprocess.Popen([sys.executable, "-c", program], env=env, cwd=tmp_path, stdout=output) as notifier,
    ):
        try:
            wait_until(lambda: "last/admins: " in alerts.read_text(), 60, what=alerts.read_text)
        finally:
            notifier.kill()
    failed = [run for run in aftermath.runs if run["state"] == "failed"]
    expected = [f"acme/admins: {run['schedule_name']} failed ({run['cause']}): run {run['id']}" for run in failed]
    expected.append("acme/admins: refused is paused for failing; tell ops@acme.example")
    assert len(expected) == 4 and Counter(alerts.read_text().splitlines()[:-1]) == Counter(expected)


def clickhouse(statements, folder):
    """Each statement's rows."""
    command = [sys.executable, "-c", CLICKHOUSE]
    result = subprocess.run(command, input=json.dumps(statements), cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [[json.loads(row) for row in answer.splitlines()] for answer in json.loads(result.stdout)]


def lateness_ms(run):
    late = datetime.fromisoformat(run["started_at"]) - datetime.fromisoformat(run["due_at"])
    return late // timedelta(milliseconds=1)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="chdb 4.5 installs on Python 3.15, but cannot load there")
def test_the_clickhouse_figures_agree_with_the_api(aftermath, events, tmp_path):
    tables, insert, *queries = blocks("consumers.md", "Analytics in ClickHouse", "sql")
    load = insert + "\n".join(record.value.decode() for record in events)
    *_, lateness, success = clickhouse([tables, load, load, *queries], tmp_path)

    delays = [lateness_ms(run) for run in aftermath.runs if run["origin"] == "sched"]
    assert lateness == [{"tenant_id": "acme", "runs": 2, "median_ms": max(delays), "p99_ms": max(delays)}]
    assert [tuple(row.values())[1:] for row in success] == [
        ("command", 0, 1, 0),
        ("refused", 0, 1, 0),
        ("unreachable", 0, 1, 0),
        ("beat", 2, 0, 100),
        ("broken", 1, 0, 100),
        ("job", 1, 0, 100),
    ]
