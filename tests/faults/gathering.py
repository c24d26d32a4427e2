"""Reading Postgres, Kafka and the command's log into the history, once all is quiet."""

import hashlib
import json
import sys
import time
from contextlib import closing
from datetime import datetime

import orjson
import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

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
from tests.faults.rig import PATIENCE_S, QUEUE_TOPIC, TOPICS, in_threads
from tests.support.processes import run_duecourse

_TRIES = 3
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
        """SELECT trigger_id::text, paused_at, resumed_at, actor = 'system', reason, until
             FROM trigger_pause ORDER BY pause_id""",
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


async def gather(rig, history, say):
    """A source that cannot be read leaves the others to be checked.

    The suite's own readers get three tries. `duecourse verify` gets one, because its failure is the product's.
    """

    def read(source, tries=_TRIES):
        for _ in range(tries - 1):
            try:
                return source(rig, history)
            except Exception as error:
                say(f"{source.__name__} is tried again after {error!r}")
                time.sleep(5)
        with history.noting_errors(source.__name__, say):
            return source(rig, history)

    await in_threads(
        lambda: read(_verify, tries=1), lambda: [read(each) for each in (_postgres, _events, _other_targets)]
    )
    history.set_timers_apart(COMMANDED)


def _postgres(rig, history):
    with psycopg.connect(rig.database_url) as connection:
        read_tables(connection, history)
        history.outbox = _rows(connection, Written, "SELECT * FROM witness.outbox ORDER BY number")
        history.rejections = _rows(connection, Rejection, "SELECT command_id, schedule_name FROM rejected_command")
        states = connection.execute("SELECT source, state, at FROM witness.projection ORDER BY number")
        history.projected = [each for source, state, at in states for each in _standings(source, state, at.timestamp())]


def _events(rig, history):
    topics = {"events": TOPICS.events, "dlq": TOPICS.dlq}
    history.events = [_event(topic, message) for topic, name in topics.items() for message in _messages(rig, name)]


def _other_targets(rig, history):
    requests = [_request("queue", each.value(), each.leader_epoch()) for each in _messages(rig, QUEUE_TOPIC)]
    # A command whose worker died before writing to it read nothing.
    requests += [_request("exec", line) for line in rig.command_log.read_text().splitlines() if line]
    history.requests += requests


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


def _messages(rig, topic):
    """Yield every record of the topic, in order within each partition, and keep none."""
    config = {
        "bootstrap.servers": rig.kafka_servers,
        "group.id": "history",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
        "log_level": 0,
    }
    with closing(Consumer(config)) as consumer:
        unread = set(consumer.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions)
        assert unread, f"{topic} has no partitions"
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        heard_at = time.monotonic()
        while unread:
            assert time.monotonic() < heard_at + PATIENCE_S, f"partitions {unread} of {topic} do not answer"
            for message in consumer.consume(1000, timeout=0.05):
                heard_at = time.monotonic()
                if not (error := message.error()):
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
                else:
                    raise KafkaException(error)


def _event(topic, message):
    body, key = message.value(), message.key()
    envelope = orjson.loads(body)
    data = envelope["data"]
    run = data.get("run_id")
    return Event(
        envelope["id"],
        sys.intern(envelope["type"]),
        topic,
        message.partition(),
        key and sys.intern(key.decode()),
        sys.intern(envelope["tenant_id"]),
        hashlib.md5(body).hexdigest(),
        datetime.fromisoformat(envelope["occurred_at"]).timestamp(),
        sys.intern(data["schedule_id"]),
        data["schedule_version"],
        run and sys.intern(run),
        data.get("payload"),
        message.timestamp()[1] / 1000,
    )


def _request(action, body, leader_epoch=None):
    data = orjson.loads(body)["data"]
    return Request(action, data["run_id"], data["attempt"], data["payload"], leader_epoch=leader_epoch)


def _verify(rig, history):
    done = run_duecourse("verify", "--json", settings=rig.settings, timeout=5 * PATIENCE_S)
    assert done.stdout, done.stderr
    history.verify_findings = [json.dumps(fault) for fault in json.loads(done.stdout)["faults"]]
