"""The `relay` role: one loop relays the outbox, and another checks whether Kafka would accept it.

The check lets the relay wait out an outage outside any transaction, and lets an idle relay know that it is not
ready. While one of the two topics cannot be written, its rows wait and the other's go on. A record that Kafka
refuses delays only its tenant, so it leaves the relay ready. Both loops make blocking calls, so each has a thread.
"""

import asyncio
import logging
import threading
import time

import psycopg

from relay.admin import Admin
from relay.batch_rotation import BatchRotation
from relay.gapless import GaplessProducer
from relay.metrics import RELAY_FAILURES
from relay.ordered_relay import EVERY_DESTINATION, OutboxRelay
from relay.storage import OutboxStorage
from schemas.errors import DuecourseError, Unavailable, first_line, headline
from schemas.events import Path
from schemas.kafka import KafkaConnection, Topics
from schemas.loop import Loop, run_in_thread
from schemas.metrics import LOOP_LAST_SUCCESS

log = logging.getLogger(__name__)

POLL_S = 0.5
_RETRY_S = 0.5
_CHECK_EVERY_S = 3.0
_CHECK_TIMEOUT_S = 3.0
_STUCK_AFTER_S = 20.0
_STOP_WITHIN_S = 2.0


class RelayRole:
    def __init__(self, conninfo: str, kafka: KafkaConnection, topics: Topics) -> None:
        self._stopped = threading.Event()
        self._check = _TopicCheck(kafka, topics)
        self._relay = _RelayLoop(conninfo, GaplessProducer(kafka, topics, self._stopped), self._check, self._stopped)

    async def run(self, stop: asyncio.Event) -> None:
        """Relay until `stop` is set, through any outage."""
        threads = (run_in_thread(loop.name, loop.run, stop, _STOP_WITHIN_S) for loop in (self._relay, self._check))
        await asyncio.gather(self._end_blocking_waits(stop), *threads)

    def problems(self) -> list[str]:
        """Return why the relay is not ready."""
        problems = [*sorted(set(self._check.obstacles.values())), *filter(None, [self._relay.problem])]
        silent_s = time.monotonic() - self._relay.last_pass_at
        if silent_s > _STUCK_AFTER_S:
            problems.append(f"the relay has had no answer from Postgres for {silent_s:.0f} s")
        return problems

    async def _end_blocking_waits(self, stop: asyncio.Event) -> None:
        try:
            await stop.wait()
        finally:
            self._stopped.set()
            self._check.done.set()


class _TopicCheck(Loop):
    name = "relay-watch"
    pass_within_s = None
    backoff_s = (_RETRY_S, _RETRY_S)
    exact_sleep = True

    def __init__(self, kafka: KafkaConnection, topics: Topics) -> None:
        super().__init__()
        # Why each destination cannot be written. Other threads read it, so it is only ever replaced whole.
        self.obstacles = dict.fromkeys(EVERY_DESTINATION, "the relay has not reached Kafka yet")
        self.done = threading.Event()  # set after each check
        self._kafka = kafka
        self._topics = {Path.OUTBOX.value: topics.events, Path.OUTBOX_TO_DLQ.value: topics.dlq}
        self._admin: Admin | None = None

    async def run_once(self) -> float:
        admin = self._admin = self._admin or Admin(self._kafka, self.name, _CHECK_TIMEOUT_S)
        self._record({each: obstacle for each, topic in self._topics.items() if (obstacle := admin.obstacle(topic))})
        return _RETRY_S if self.obstacles else _CHECK_EVERY_S

    def on_success(self) -> None:
        """Do nothing: the relay's loop reports for the role."""

    def on_failure(self, error: Exception) -> None:
        if self._admin:
            self._admin.close()
        self._admin = None  # A new client starts from the bootstrap servers, and does not wait on a broker that hangs.
        self._record(dict.fromkeys(self._topics, str(error)))

    def _record(self, obstacles: dict[str, str]) -> None:
        for obstacle in set(obstacles.values()).difference(self.obstacles.values()):
            log.warning("%s", obstacle)
        if self.obstacles and not obstacles:
            log.info("Kafka is ready for the relay")
        self.obstacles = obstacles
        self.done.set()


class _RelayLoop(Loop):
    name = "relay"
    pass_within_s = None
    backoff_s = (_RETRY_S, _RETRY_S)

    def __init__(self, conninfo: str, producer: GaplessProducer, check: _TopicCheck, stopped: threading.Event) -> None:
        super().__init__()
        self.problem = "the relay has not reached Postgres yet"
        self.last_pass_at = time.monotonic()
        self._conninfo = conninfo
        self._producer = producer
        self._check = check
        self._stopped = stopped
        self._rotation = BatchRotation()
        self._relay: OutboxRelay | None = None
        self._destinations: frozenset[str] = frozenset()  # those of the last pass

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._disconnect()
            self._producer.close()

    async def run_once(self) -> float:
        relay = self._relay = self._relay or OutboxRelay(OutboxStorage(self._conninfo), self._producer, self._rotation)
        self._check.done.clear()
        self._destinations = EVERY_DESTINATION.difference(self._check.obstacles)
        if not self._destinations:
            relay.survey()
            self._check.done.wait(POLL_S)
            return 0
        self._producer.prepare()
        if not relay.run_once(self._destinations):
            relay.storage.wait_for_hint(POLL_S)
        return 0

    def on_success(self) -> None:
        self.problem, self.last_pass_at = None, time.monotonic()
        if self._destinations == EVERY_DESTINATION:
            LOOP_LAST_SUCCESS.labels(self.name).set_to_current_time()

    def on_failure(self, error: Exception) -> None:
        if self._stopped.is_set():
            return
        RELAY_FAILURES.inc()
        if not isinstance(error, Unavailable):  # which is about Kafka, and leaves no transaction open
            self._disconnect()
        if isinstance(error, psycopg.Error):
            problem = f"the relay cannot use Postgres: {headline(error)}"
        elif isinstance(error, DuecourseError):
            problem = headline(error)
        else:
            log.error("the relay failed", exc_info=error)
            problem = f"the relay failed: {first_line(error)}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem, self.last_pass_at = problem, time.monotonic()

    def _disconnect(self) -> None:
        if self._relay:
            self._relay.storage.close()
        self._relay = None
