"""Reading Postgres, Kafka and the command's log into the history, once all is quiet."""

import hashlib
import json
import sys
from datetime import datetime

import orjson
import psycopg

from tests.faults.history import (
    Attempt,
    Backfill,
    Event,
    Pause,
    Rejection,
    Request,
    Run,
    Schedule,
    Standing,
    Version,
    Written,
)
from tests.faults.population import COMMANDED
from tests.faults.rig import PATIENCE_S, QUEUE_TOPIC, TOPICS
from tests.support.kafka import TopicReader
from tests.support.processes import run_duecourse

_RUNS = """
SELECT 'run_' || replace(f.trigger_id::text, '-', '')
       || lpad(to_hex(date_part('epoch', f.scheduled_instant)::bigint), 9, '0') || to_hex(f.sequence),
       f.tenant_id, f.trigger_id::text, v.number, v.action, date_part('epoch', f.scheduled_instant)::bigint, f.sequence,
       f.state, coalesce(f.non_dispatch_cause, f.end_cause), f.decided_at, f.started_at, f.delivered_at, f.finished_at,
       date_part('epoch', f.missed_through)::bigint, f.attempt_count, o.terminal_state, f.redrives
  FROM fire f JOIN trigger_version v USING (version_id)
  LEFT JOIN work_outcome o
    ON (o.trigger_id, o.scheduled_instant, o.sequence) = (f.trigger_id, f.scheduled_instant, f.sequence)
 ORDER BY f.scheduled_instant, f.sequence
"""
_TABLES = {
    "schedules": (Schedule, "SELECT trigger_id::text, tenant_id, name, deleted_at FROM trigger"),
    # A one-off that has just passed takes effect before it is saved.
    "versions": (
        Version,
        "SELECT trigger_id::text, number, greatest(effective_at, created_at) FROM trigger_version ORDER BY number",
    ),
    "pauses": (
        Pause,
        "SELECT trigger_id::text, paused_at, resumed_at, actor = 'system', reason FROM trigger_pause ORDER BY pause_id",
    ),
    "runs": (Run, _RUNS),
    "backfills": (Backfill, "SELECT backfill_id::text, trigger_id::text, state, finished_at FROM backfill"),
    "attempts": (
        Attempt,
        "SELECT fire_key, n, dispatched_at, deadline, finished_at, transport_result FROM attempt ORDER BY n",
    ),
}


def read_tables(connection, history):
    for name, (kind, sql) in _TABLES.items():
        setattr(history, name, _rows(connection, kind, sql))


def _rows(connection, kind, sql):
    return [kind(*map(_plain, row)) for row in connection.execute(sql)]


def gather(rig, history):
    with psycopg.connect(rig.database_url) as connection:
        read_tables(connection, history)
        history.outbox = _rows(connection, Written, "SELECT * FROM witness.outbox ORDER BY number")
        history.rejections = _rows(connection, Rejection, "SELECT command_id, schedule_name FROM rejected_command")
        for source, state, at in connection.execute("SELECT source, state, at FROM witness.projection ORDER BY number"):
            history.projected += _standings(source, state, at.timestamp())
    for topic, name in (("events", TOPICS.events), ("dlq", TOPICS.dlq)):
        history.events += [_event(topic, record) for record in _records(rig, name)]
    history.requests += [_request("queue", record.value) for record in _records(rig, QUEUE_TOPIC)]
    # A command whose worker died before writing to it read nothing.
    history.requests += [_request("exec", line) for line in rig.command_log.read_text().splitlines() if line]
    history.set_timers_apart(COMMANDED)
    history.verify_findings = _verify(rig)


def _plain(value):
    if isinstance(value, datetime):
        return value.timestamp()
    return sys.intern(value) if isinstance(value, str) else value


def _ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def _standings(source, state, at):
    tenant = state["tenant_id"]
    if source == "tenant_status":
        yield Standing(tenant, "status", (_ms(state["occurred_at"]),), state["status"], at)
        return
    if state["entitlement_version"] is not None:
        yield Standing(tenant, "entitlement", (state["entitlement_version"],), state["enabled"], at)
    if state["verdict"] is not None:
        yield Standing(tenant, "verdict", (state["verdict_version"], _ms(state["verdict_at"])), state["verdict"], at)


def _records(rig, topic):
    with TopicReader(rig.kafka_servers, topic) as reader:
        return reader.read_to_end(PATIENCE_S)


def _event(topic, record):
    envelope = orjson.loads(record.value)
    data = envelope["data"]
    fields = (
        envelope["id"],
        envelope["type"],
        topic,
        record.partition,
        record.key and record.key.decode(),
        envelope["tenant_id"],
        hashlib.md5(record.value).hexdigest(),
        datetime.fromisoformat(envelope["occurred_at"]),
        data["schedule_id"],
        data["schedule_version"],
        data.get("run_id"),
        data.get("payload"),
    )
    return Event(*map(_plain, fields))


def _request(action, body):
    data = orjson.loads(body)["data"]
    return Request(action, data["run_id"], data["attempt"], data["payload"])


def _verify(rig):
    done = run_duecourse("verify", "--json", settings=rig.settings, timeout=5 * PATIENCE_S)
    if not done.stdout:
        return [f"it failed: {done.stderr}"]
    return [json.dumps(fault) for fault in json.loads(done.stdout)["faults"]]
