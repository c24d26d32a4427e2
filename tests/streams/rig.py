"""A platform that publishes, the role in this process, and the tables as an outsider reads them."""

import asyncio
import json
import threading
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import psycopg
from confluent_kafka import ConsumerGroupTopicPartitions, Producer
from confluent_kafka.admin import AdminClient
from mode.threads import WorkerThread
from psycopg.rows import dict_row

from schemas.kafka import KafkaConnection
from schemas.platform_events import PlatformTypes
from streams.groups import consumer_groups
from streams.role import StreamsRole
from tests.support.waiting import eventually

LONG_AGO = datetime(2024, 1, 1, tzinfo=UTC)


def event(kind, tenant="acme", at=0, **data):
    """`at` is a text, or seconds since long ago."""
    occurred_at = at if isinstance(at, str) else (LONG_AGO + timedelta(seconds=at)).isoformat()
    envelope = {"id": str(uuid.uuid4()), "type": getattr(PlatformTypes(), kind), "tenant_id": tenant}
    return envelope | {"occurred_at": occurred_at, "data": data}


def encoded(value):
    return json.dumps(value).encode() if isinstance(value, dict) else value


def query(database_url, sql, *parameters):
    with psycopg.connect(database_url, autocommit=True, row_factory=dict_row) as connection:
        cursor = connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description is not None else None


def faust_threads():
    return [thread for thread in threading.enumerate() if isinstance(thread, WorkerThread)]


class Rig:
    def __init__(self, database_url, kafka_servers, topic):
        self.database_url = database_url
        self.kafka = KafkaConnection(kafka_servers)
        self.topic = topic
        self.prefix = f"test-{uuid.uuid4().hex[:12]}"
        self.groups = [group.name for group in consumer_groups(self.prefix)]
        self.admin = AdminClient(self.kafka.librdkafka() | {"log_level": 0})
        self._producer = self.producer()

    def producer(self, config=None):
        return Producer(self.kafka.librdkafka() | {"partitioner": "murmur2_random", "log_level": 0} | (config or {}))

    def publish(self, *values, partition=-1, producer=None):
        producer = self._producer if producer is None else producer
        for value in values:
            key = value.get("tenant_id") if isinstance(value, dict) else None
            producer.produce(self.topic, encoded(value), key, partition=partition)
        assert producer.flush(30) == 0

    @asynccontextmanager
    async def running(self, kafka=None, ready=True):
        role = StreamsRole(self.database_url, kafka or self.kafka, self.topic, PlatformTypes(), self.prefix)
        stop = asyncio.Event()
        task = asyncio.create_task(role.run(stop))
        try:
            if ready:
                await eventually(lambda: not role.problems(), what=lambda: f"readiness: {role.problems()}")
            yield role
        finally:
            stop.set()
            await task

    def query(self, sql, *parameters):
        return query(self.database_url, sql, *parameters)

    def now(self):
        return self.query("SELECT clock_timestamp() AS now")[0]["now"]

    def statuses(self):
        return {row["tenant_id"]: row["status"] for row in self.query("SELECT tenant_id, status FROM tenant_status")}

    def count(self, table):
        return self.query(f"SELECT count(*) FROM {table}")[0]["count"]

    def is_current_at(self, moment):
        return len(self.query("SELECT FROM projection_progress WHERE current_at > %s", moment)) == 2

    async def caught_up(self, timeout=60):
        now = self.now()
        await eventually(
            lambda: self.is_current_at(now), timeout, what=lambda: str(self.query("TABLE projection_progress"))
        )

    def committed(self, group):
        answer = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result(30)
        return {each.partition: each.offset for each in answer.topic_partitions}
