"""The reader of commands as a role of a process."""

import asyncio
from contextlib import AsyncExitStack, suppress

from scheduler.commands.reader import EndWatcher, Reader, TenantTurns
from scheduler.commands.topic import TopicAdmin
from scheduler.ids import new_process_id
from scheduler.operations.monitor import Monitor
from scheduler.settings import required
from scheduler.storage.database import Database

LOCK_WAIT_S = 0.2  # less than Postgres takes to see a deadlock, so the reader is the one that gives way
TURNS_AT_ONCE = 2
_STEP_S = 3


class CommandsRole:
    def __init__(self, monitor: Monitor) -> None:
        settings = monitor.settings
        topic = required(settings.commands_topic, "commands_topic")
        self._database = Database(settings.dsn(), f"commands {new_process_id()}", TURNS_AT_ONCE + 2, LOCK_WAIT_S)
        self._reader = Reader(monitor.resources(self._database), settings.kafka(), topic, settings.commands_group())
        self._watcher = EndWatcher(self._reader, TopicAdmin(settings.kafka(), topic))
        self._turns = [TenantTurns(self._reader) for _ in range(TURNS_AT_ONCE)]
        self._reader.on_set_aside = self._wake_turns

    def _wake_turns(self) -> None:
        for loop in self._turns:
            loop.wake()

    def problems(self) -> list[str]:
        problems = {loop.problem for loop in (self._reader, self._watcher) if loop.problem}
        return sorted(problems) or ([] if self._reader.has_joined else ["starting"])

    async def run(self, stop: asyncio.Event) -> None:
        async with self._database, AsyncExitStack() as loops:
            for loop in (self._watcher, *self._turns):
                await loops.enter_async_context(loop.in_background())
            reading = asyncio.create_task(self._reader.run())
            await stop.wait()
            self._reader.stop()
            with suppress(TimeoutError):
                async with asyncio.timeout(2 * _STEP_S):
                    await reading
                    await self._reader.leave()  # so that the group need not wait for this member's session to end
