"""The reader of commands as a role of a process."""

import asyncio
from contextlib import suppress

from scheduler.commands.reader import EndWatcher, Reader, TenantTurns
from scheduler.commands.topic import TopicAdmin
from scheduler.ids import new_process_id
from scheduler.metrics import COMMANDS_LAG
from scheduler.operations.monitor import Monitor
from scheduler.settings import required
from scheduler.storage.database import Database

LOCK_WAIT_S = 0.2  # less than Postgres takes to see a deadlock, so the reader is the one that gives way
READERS = 2  # Each is a member of the group, and one computes while the other waits for Postgres.
_STOP_WITHIN_S = 6


class CommandsRole:
    def __init__(self, monitor: Monitor) -> None:
        settings = monitor.settings
        topic, kafka = required(settings.commands_topic, "commands_topic"), settings.kafka()
        self._database = Database(settings.dsn(), f"commands {new_process_id()}", 3 * READERS, LOCK_WAIT_S)
        resources = monitor.resources(self._database)
        self._readers = [Reader(resources, kafka, topic, settings.commands_group()) for _ in range(READERS)]
        self._watchers = [EndWatcher(reader, TopicAdmin(kafka, topic)) for reader in self._readers]
        COMMANDS_LAG.set_function(lambda: sum(reader.lag for reader in self._readers))

    def problems(self) -> list[str]:
        problems = {loop.problem for loop in (*self._readers, *self._watchers) if loop.problem}
        return sorted(problems) or ([] if all(reader.has_joined for reader in self._readers) else ["starting"])

    async def run(self, stop: asyncio.Event) -> None:
        async with self._database:
            await asyncio.gather(*(_run(*pair, stop) for pair in zip(self._readers, self._watchers, strict=True)))


async def _run(reader: Reader, watcher: EndWatcher, stop: asyncio.Event) -> None:
    turns = TenantTurns(reader)
    reader.on_set_aside = turns.wake
    async with watcher.in_background(), turns.in_background():
        reading = asyncio.create_task(reader.run())
        await stop.wait()
        reader.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_WITHIN_S):
                await reading
                await reader.leave()  # so that the group need not wait for this member's session to end
