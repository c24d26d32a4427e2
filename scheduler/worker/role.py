"""The worker as a role of a process: starting its duties, and stopping them in order."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

import psycopg

from relay.best_effort import BestEffortProducer
from scheduler.decisions.outbox_usage import Amount
from scheduler.ids import new_process_id
from scheduler.operations.monitor import Monitor
from scheduler.storage import leases, wakeups
from scheduler.storage.database import Database
from scheduler.targets.delivery import Sender
from scheduler.targets.exec import ExecSender
from scheduler.targets.http import HttpSender
from scheduler.targets.queue import QueueSender
from scheduler.worker.crew import Crew
from scheduler.worker.deliveries import Courier
from schemas.vocabulary import TargetKind

log = logging.getLogger(__name__)

DRAIN_S = 10
_STEP_S = 2


class WorkerRole:
    def __init__(self, monitor: Monitor) -> None:
        settings = monitor.settings
        owner_id, kafka = new_process_id(), settings.kafka()
        self._database = Database(settings.dsn(), leases.application_of(owner_id), size=14)
        self._producer = BestEffortProducer(kafka, settings.events_topic)
        self._senders: dict[TargetKind, Sender] = {
            "http": HttpSender(settings.egress_allow),
            "queue": QueueSender(kafka),
            "exec": ExecSender(settings.exec_commands),
        }
        report_url = settings.report_url or settings.url
        if report_url is None:
            log.warning("DUECOURSE_URL is not set, so the report URLs that jobs get are paths without a host")
        resources = monitor.resources(self._database)
        self._crew = Crew(
            resources,
            owner_id,
            Courier(self._senders, settings.exec_commands, resources.key_ring, report_url or ""),
            self._producer.send,
            outbox_limit=Amount(settings.outbox_limit, settings.outbox_limit_bytes),
            abilities=[*map(str, settings.egress_allow), *settings.exec_commands],
        )

    def problems(self) -> list[str]:
        crew = self._crew
        vital = (crew.leases, crew.tick, crew.dispatch, crew.flights)
        problems = [f"{duty.name}: {duty.problem}" for duty in vital if duty.problem]
        problems += [str(cause) for cause in (crew.shift.resources.obstacle(), crew.shift.fitness.fault) if cause]
        return problems or ([] if crew.leases.has_run else ["starting"])

    async def run(self, stop: asyncio.Event) -> None:
        crew = self._crew
        async with self._database:
            tasks = {name: asyncio.create_task(duty.run()) for name, duty in crew.by_name.items()}
            listening = asyncio.create_task(self._listen())
            await stop.wait()
            listening.cancel()
            await self._stop([duty.name for duty in crew.duties], tasks)
            await self._stop([crew.leases.name], tasks)
            # Recording a result needs no lease, so the partitions move on while the attempts drain.
            with suppress(psycopg.OperationalError, TimeoutError):
                await asyncio.wait_for(crew.leases.hand_over(), _STEP_S)
            await self._until_idle(DRAIN_S)
            crew.flights.abort()
            await self._until_idle(_STEP_S)
            await self._stop([crew.flights.name], tasks)
        for sender in self._senders.values():
            await sender.close()
        await asyncio.to_thread(self._producer.close, _STEP_S)

    async def _stop(self, names: Collection[str], tasks: dict[str, asyncio.Task[None]]) -> None:
        for name in names:
            self._crew.by_name[name].stop()
        _, slow = await asyncio.wait([tasks[name] for name in names], timeout=_STEP_S)
        for task in slow:
            task.cancel()

    async def _until_idle(self, timeout_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not self._crew.flights.idle:
                    await asyncio.sleep(0.02)

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error, ValueError):  # the duties report an outage, and they poll meanwhile
                async for hints in wakeups.listen(self._database.conninfo):
                    self._crew.pass_on(hints)
            await asyncio.sleep(1)
