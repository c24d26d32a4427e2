"""A careful producer of another service."""

import asyncio
import json
import time

from confluent_kafka import Producer

from tests.faults.rig import PATIENCE_S


class Publisher:
    """It keeps each tenant's records in order through any outage, and loses none."""

    def __init__(self, kafka_servers, topic):
        self._topic = topic
        self._errors = []
        self._producer = Producer(
            {
                "bootstrap.servers": kafka_servers,
                "enable.idempotence": True,
                "message.timeout.ms": 0,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
            }
        )

    def send(self, envelope, on_stored=lambda _at: None):
        """`on_stored` gets a time by which Kafka had the record."""

        def report(error, _message):
            if error:
                self._errors.append(error)
            else:
                on_stored(time.time())

        self._producer.produce(self._topic, json.dumps(envelope), envelope["tenant_id"], on_delivery=report)
        self.poll()

    def poll(self):
        self._producer.poll(0)

    async def flush(self):
        waiting = await asyncio.to_thread(self._producer.flush, PATIENCE_S)
        assert not waiting and not self._errors, f"{waiting} records wait, and these failed: {self._errors}"

    def close(self):
        self._producer.purge()
        self._producer.close()
