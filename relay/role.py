"""The `relay` role: one thread relays the outbox, and another watches whether Kafka would take it.

The watcher lets the relay wait out an outage outside any transaction, and lets an idle relay know that it is not
ready. While one of the two topics cannot be written, its rows wait and the other's go on. A record that Kafka
refuses delays only its tenant, so it leaves the relay ready.
"""

import asyncio
import logging
import threading
import time
from contextlib import closing

import psycopg

from relay.admin import Admin
from relay.gapless import GaplessProducer
from relay.metrics import RELAY_FAILURES
from relay.outbox import EVERY_DESTINATION, OutboxRelay
from relay.shard_scheduler import ShardScheduler
from relay.storage import OutboxStorage
from schemas.errors import DuecourseError, Unavailable, headline
from schemas.events import Path
from schemas.kafka import KafkaConnection, Topics
from schemas.metrics import LOOP_LAST_SUCCESS

log = logging.getLogger(__name__)

POLL_S = 0.5
_RETRY_S = 0.5
_WATCH_EVERY_S = 3.0
_WATCH_TIMEOUT_S = 3.0
_STUCK_AFTER_S = 20.0
_STOP_WITHIN_S = 2.0


class RelayRole:
    def __init__(self, conninfo: str, kafka: KafkaConnection, topics: Topics) -> None:
        self._conninfo = conninfo
        self._kafka = kafka
        self._topics = topics
        self._rota = ShardScheduler()
        self._stop = threading.Event()
        self._watched = threading.Event()
        # Each is replaced whole by the one thread that writes it.
        self._obstacles = dict.fromkeys(EVERY_DESTINATION, "the relay has not reached Kafka yet")
        self._failures = ["the relay has not reached Postgres yet"]
        self._turned_at = time.monotonic()

    async def run(self, stop: asyncio.Event) -> None:
        """Relays until `stop` is set, through any outage."""
        # Daemons: a server that hangs must not keep the process alive.
        relaying = threading.Thread(target=self._keep_relaying, name="relay", daemon=True)
        watching = threading.Thread(target=self._keep_watching, name="relay-watch", daemon=True)
        relaying.start()
        watching.start()
        try:
            await stop.wait()
        finally:
            self._stop.set()
            self._watched.set()
            deadline = time.monotonic() + _STOP_WITHIN_S
            while (relaying.is_alive() or watching.is_alive()) and time.monotonic() < deadline:
                await asyncio.sleep(0.01)

    def problems(self) -> list[str]:
        """Why the relay is not ready; empty when it is."""
        problems = [*sorted(set(self._obstacles.values())), *self._failures]
        silent_s = time.monotonic() - self._turned_at
        if silent_s > _STUCK_AFTER_S:
            problems.append(f"the relay has had no answer from Postgres for {silent_s:.0f} s")
        return problems

    def _keep_relaying(self) -> None:
        producer = GaplessProducer(self._kafka, self._topics, self._stop)
        while not self._stop.is_set():
            try:
                with closing(OutboxStorage(self._conninfo)) as storage:
                    self._relay_from(storage, producer)
            except Exception as error:
                self._failed(error)
        producer.close()

    def _relay_from(self, storage: OutboxStorage, producer: GaplessProducer) -> None:
        relay = OutboxRelay(storage, producer, self._rota)
        while not self._stop.is_set():
            self._watched.clear()
            destinations = EVERY_DESTINATION.difference(self._obstacles)
            if not destinations:
                relay.survey()
                self._turned([])
                self._watched.wait(POLL_S)
                continue
            producer.prepare()
            try:
                served = relay.run_once(destinations)
            except Unavailable as error:
                self._failed(error)
                continue
            self._turned([])
            if destinations == EVERY_DESTINATION:
                LOOP_LAST_SUCCESS.labels("relay").set_to_current_time()
            if not served:
                storage.wait_for_hint(POLL_S)

    def _failed(self, error: Exception) -> None:
        if self._stop.is_set():
            return
        RELAY_FAILURES.inc()
        cause = headline(error)
        if isinstance(error, psycopg.Error):
            self._turned([f"the relay cannot use Postgres: {cause}"])
        elif isinstance(error, DuecourseError):
            self._turned([cause])
        else:
            log.error("the relay failed", exc_info=error)
            self._turned([f"the relay failed: {type(error).__name__}: {cause}"])
        self._stop.wait(_RETRY_S)

    def _turned(self, failures: list[str]) -> None:
        for failure in set(failures).difference(self._failures):
            log.warning("%s", failure)
        self._failures = failures
        self._turned_at = time.monotonic()

    def _keep_watching(self) -> None:
        names = {Path.OUTBOX.value: self._topics.events, Path.OUTBOX_TO_DLQ.value: self._topics.dlq}
        admin = None
        while not self._stop.is_set():
            try:
                if admin is None:
                    admin = Admin(self._kafka, "relay-watch", _WATCH_TIMEOUT_S)
                obstacles = {each: obstacle for each, name in names.items() if (obstacle := admin.obstacle(name))}
            except Exception as error:
                # A new client starts from the bootstrap servers, and does not wait on a broker that hangs.
                admin = None
                obstacles = dict.fromkeys(names, str(error))
            for obstacle in set(obstacles.values()).difference(self._obstacles.values()):
                log.warning("%s", obstacle)
            if self._obstacles and not obstacles:
                log.info("Kafka is ready for the relay")
            self._obstacles = obstacles
            self._watched.set()
            self._stop.wait(_RETRY_S if obstacles else _WATCH_EVERY_S)
