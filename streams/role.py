"""The streams role: two faust Apps, each with a supervisor, and a watcher.

It has a thread and an event loop of its own. Faust takes a second to import and joins threads on its loop, and neither
may hold up an API or a worker in the same process. All its threads are daemons, so the process can always exit.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from typing import Any

import uvloop
from sqlalchemy.ext.asyncio import AsyncEngine

from schemas.kafka import KafkaConnection
from schemas.platform_events import PlatformTypes
from streams.cluster import Cluster
from streams.groups import Group, consumer_groups
from streams.health import Health
from streams.offsets import Topic
from streams.projector import Projector
from streams.storage.connection import open_engine
from streams.watcher import Watcher

WATCH_INTERVAL_S = 2
WATCH_OVERDUE_S = 15
STOP_TIMEOUT_S = 4.5
WATCHER = "streams"


class StreamsRole:
    def __init__(
        self, conninfo: str, kafka: KafkaConnection, topic: str, types: PlatformTypes, group_prefix: str = "scheduler"
    ) -> None:
        self._conninfo = conninfo
        self._kafka = kafka
        self._topic = topic
        self._types = types
        self._groups = consumer_groups(group_prefix)
        self._health = Health([WATCHER, *(group.name for group in self._groups)])
        self._watched_at: float | None = None

    def problems(self) -> list[str]:
        """Why the role is not ready. Empty when both groups are consuming."""
        problems = self._health.problems()
        if self._watched_at is not None and time.monotonic() - self._watched_at > WATCH_OVERDUE_S:
            problems.append(f"{WATCHER}: Postgres or Kafka has not answered for {WATCH_OVERDUE_S} s")
        return problems

    async def run(self, stop: asyncio.Event) -> None:
        """Consumes until `stop` is set, through any outage. It raises only for settings that can never work."""
        stopping: Future[None] = Future()
        ended: Future[None] = Future()
        ended.set_running_or_notify_cancel()
        threading.Thread(target=self._run_thread, args=(stopping, ended), name="streams", daemon=True).start()
        thread = asyncio.wrap_future(ended)
        asked: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
        try:
            await asyncio.wait([thread, asked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asked.cancel()
            stopping.cancel()
            await asyncio.wait([thread], timeout=STOP_TIMEOUT_S)
        if thread.done():
            thread.result()

    def _run_thread(self, stopping: Future[None], ended: Future[None]) -> None:
        try:
            uvloop.run(self._serve(stopping))
        except Exception as error:
            self._health.failed(WATCHER, error)
            ended.set_exception(error)
        else:
            ended.set_result(None)

    async def _serve(self, stopping: Future[None]) -> None:
        engine = open_engine(self._conninfo)
        watcher = Watcher(engine, Cluster(self._kafka), self._topic, [group.name for group in self._groups])
        try:
            async with asyncio.TaskGroup() as tasks:
                duties = [self._watch(watcher), *(self._consume(group, engine, watcher) for group in self._groups)]
                running = [tasks.create_task(duty) for duty in duties]
                await asyncio.wait([asyncio.wrap_future(stopping)])
                for task in running:
                    task.cancel()
        finally:
            await engine.dispose()

    async def _watch(self, watcher: Watcher) -> None:
        while True:
            self._watched_at = time.monotonic()
            try:
                await watcher.run_once()
            except Exception as error:
                self._health.failed(WATCHER, error)
            else:
                self._health.working(WATCHER)
            await asyncio.sleep(WATCH_INTERVAL_S)

    async def _consume(self, group: Group, engine: AsyncEngine, watcher: Watcher) -> None:
        # Imported here, so that only this thread waits for faust.
        from streams.agents.app import ProjectionApp
        from streams.agents.supervisor import Supervisor

        def build(topic: Topic) -> ProjectionApp:
            return ProjectionApp(Projector(engine, group, topic, self._types), self._kafka)

        _quieten_libraries()
        await Supervisor(group.name, build, watcher, self._health).run()


def _quieten_libraries() -> None:
    """They log each step of a start and, in an outage, ten failures a second. `Health` logs each cause once."""
    if not logging.getLogger(__name__).isEnabledFor(logging.DEBUG):
        for library in ("faust", "mode", "aiokafka", "streams.agents.app", "streams.agents.driver"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
