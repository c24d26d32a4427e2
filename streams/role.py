"""The streams role: two faust Apps, each with a supervisor, and a freshness reporter.

It has a thread and an event loop of its own. Faust takes a second to import and joins threads on its loop, and neither
may delay an API or a worker in the same process. All its threads are daemons, so the process can always exit.
"""

import asyncio
import logging
import time

from sqlalchemy.ext.asyncio import AsyncEngine

from schemas.kafka import KafkaConnection
from schemas.loop import run_in_thread
from schemas.platform_events import PlatformTypes
from streams.cluster import Cluster
from streams.freshness_reporter import FreshnessReporter
from streams.groups import Group, consumer_groups
from streams.health import Health
from streams.offsets import Topic
from streams.projector import Projector
from streams.storage.connection import open_engine

WATCH_OVERDUE_S = 15
STOP_TIMEOUT_S = 4.5


class StreamsRole:
    def __init__(
        self, conninfo: str, kafka: KafkaConnection, topic: str, types: PlatformTypes, group_prefix: str = "scheduler"
    ) -> None:
        self._conninfo = conninfo
        self._kafka = kafka
        self._topic = topic
        self._types = types
        self._groups = consumer_groups(group_prefix)
        self._health = Health([FreshnessReporter.name, *(group.name for group in self._groups)])
        self._reporter: FreshnessReporter | None = None

    def problems(self) -> list[str]:
        """Return why the role is not ready. It is ready when both groups are consuming."""
        problems = self._health.problems()
        if self._reporter and time.monotonic() - self._reporter.began_at > WATCH_OVERDUE_S:
            problems.append(f"{FreshnessReporter.name}: Postgres or Kafka has not answered for {WATCH_OVERDUE_S} s")
        return problems

    async def run(self, stop: asyncio.Event) -> None:
        """Consume until `stop` is set, through any outage. It raises only for settings that can never work."""
        try:
            await run_in_thread("streams", self._serve, stop, STOP_TIMEOUT_S)
        except Exception as error:
            self._health.failed(FreshnessReporter.name, error)
            raise

    async def _serve(self) -> None:
        engine = open_engine(self._conninfo)
        groups = [group.name for group in self._groups]
        reporter = self._reporter = FreshnessReporter(engine, Cluster(self._kafka), self._topic, groups, self._health)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(reporter.run())
                for group in self._groups:
                    tasks.create_task(self._consume(group, engine, reporter))
        finally:
            await engine.dispose()

    async def _consume(self, group: Group, engine: AsyncEngine, reporter: FreshnessReporter) -> None:
        # Imported here, so that only this thread waits for faust.
        from streams.agents.app import ProjectionApp
        from streams.agents.supervisor import Supervisor

        def build(topic: Topic) -> ProjectionApp:
            return ProjectionApp(Projector(engine, group, topic, self._types), self._kafka)

        _quieten_libraries()
        await Supervisor(group.name, build, reporter, self._health).run()


def _quieten_libraries() -> None:
    """Silence faust and its libraries, which log ten failures a second in an outage. `Health` logs each cause once."""
    if not logging.getLogger(__name__).isEnabledFor(logging.DEBUG):
        for library in ("faust", "mode", "aiokafka", "streams.agents.app", "streams.agents.driver"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
