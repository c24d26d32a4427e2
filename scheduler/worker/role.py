"""The worker as a role of a process: starting its loops, and stopping them in order."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

import psycopg

from relay.best_effort import BestEffortProducer
from scheduler.decisions.delivery.outbox_limits import Amount
from scheduler.ids import new_process_id
from scheduler.operations.monitor import Monitor
from scheduler.storage import leases, wakeups
from scheduler.storage.database import Database
from scheduler.targets.registry import KINDS
from scheduler.worker.delivery.senders import Senders
from scheduler.worker.worker import Worker

log = logging.getLogger(__name__)

DRAIN_S = 10
_STEP_S = 2


class WorkerRole:
    def __init__(self, monitor: Monitor) -> None:
        settings = monitor.settings
        owner_id, kafka = new_process_id(), settings.kafka()
        self._database = Database(settings.dsn(), leases.application_of(owner_id), size=14)
        self._producer = BestEffortProducer(kafka, settings.events_topic)
        report_url = settings.report_url or settings.url
        if report_url is None:
            log.warning("DUECOURSE_URL is not set, so the report URLs that jobs get are paths without a host")
        resources = monitor.resources(self._database)
        senders = {name: kind.new_sender(settings) for name, kind in KINDS.items()}
        self._senders = Senders(senders, resources.key_ring, report_url or "")
        self._worker = Worker(
            resources,
            owner_id,
            self._senders,
            self._producer.send,
            outbox_limit=Amount(settings.outbox_limit, settings.outbox_limit_bytes),
            abilities=[*map(str, settings.egress_allow), *settings.exec_commands],
        )

    def problems(self) -> list[str]:
        worker = self._worker
        vital = (worker.leases, worker.tick, worker.dispatch, worker.in_flight)
        problems = [f"{loop.name}: {loop.problem}" for loop in vital if loop.problem]
        problems += [
            str(cause) for cause in (worker.context.resources.obstacle(), worker.context.capabilities.fault) if cause
        ]
        return problems or ([] if worker.leases.has_run else ["starting"])

    async def run(self, stop: asyncio.Event) -> None:
        worker = self._worker
        async with self._database:
            tasks = {name: asyncio.create_task(loop.run()) for name, loop in worker.by_name.items()}
            listening = asyncio.create_task(self._listen())
            await stop.wait()
            listening.cancel()
            await self._stop([loop.name for loop in worker.loops], tasks)
            await self._stop([worker.leases.name], tasks)
            # Recording a result needs no lease, so the partitions move on while the attempts drain.
            with suppress(psycopg.OperationalError, TimeoutError):
                await asyncio.wait_for(worker.leases.hand_over(), _STEP_S)
            await self._until_idle(DRAIN_S)
            worker.in_flight.abort()
            await self._until_idle(_STEP_S)
            await self._stop([worker.in_flight.name], tasks)
        await self._senders.close()
        await worker.context.best_effort.drain()
        await asyncio.to_thread(self._producer.close, _STEP_S)

    async def _stop(self, names: Collection[str], tasks: dict[str, asyncio.Task[None]]) -> None:
        for name in names:
            self._worker.by_name[name].stop()
        _, slow = await asyncio.wait([tasks[name] for name in names], timeout=_STEP_S)
        for task in slow:
            task.cancel()

    async def _until_idle(self, timeout_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not self._worker.in_flight.idle:
                    await asyncio.sleep(0.02)

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error, ValueError):  # the loops report an outage, and they poll meanwhile
                async for hints in wakeups.listen(self._database.conninfo):
                    self._worker.route_wakeups(hints)
            await asyncio.sleep(1)
