"""The reader's loops on real Kafka and Postgres, beside a `World`. No loop runs until it is stepped."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from scheduler.commands import reader as reader_module
from scheduler.commands.reader import EndWatcher, Reader, TenantTurns
from scheduler.commands.role import LOCK_WAIT_S
from scheduler.commands.topic import TopicAdmin
from scheduler.storage.database import Database
from schemas.kafka import KafkaConnection
from tests.support.commands import command, command_topic
from tests.support.receiver import receiving
from tests.support.world import TENANT, open_world


class Rig:
    def __init__(self, world, topic, stack):
        self.world, self.topic, self._stack = world, topic, stack
        self.reader = self.watcher = self.turns = None

    async def start(self, group=None, servers=None, database_url=None):
        """Starts a reader, by default in a new group. An earlier one is left as it is, as if it had frozen."""
        database = Database(database_url or self.world.database_url, "commands test", lock_wait_s=LOCK_WAIT_S)
        resources = replace(self.world.resources, database=await self._stack.enter_async_context(database))
        kafka = KafkaConnection(servers or self.topic.servers)
        self.reader = Reader(resources, kafka, self.topic.name, group or f"group-{time.monotonic_ns()}")
        self.watcher = EndWatcher(self.reader, TopicAdmin(kafka, self.topic.name))
        self.turns = TenantTurns(self.reader)
        self._stack.push_async_callback(self.reader.leave)

    def command(self, kind, name="job", tenant=TENANT, occurred_at=None, **data):
        """`after=`, `at=` and `cron=` stand for the recurrence."""
        for argument, field in (("after", "in"), ("at", "at"), ("cron", "cron")):
            if argument in data:
                data["recurrence"] = {field: data.pop(argument)}
        return command(kind, tenant, occurred_at or self.world.now, **({"name": name} if name else {}), **data)

    async def step(self):
        await self.watcher.run_once()
        await self.reader.run_once()

    async def until(self, condition, *, turns=True):
        async with asyncio.timeout(30):
            while not await condition():
                await self.step()
                if turns:
                    await self.turns.run_once()

    async def read(self, *commands, **where):
        """Sends the commands, and reads until nothing is left."""
        self.topic.send(*commands, **where)

        async def drained():
            await self.step()
            backlogs = self.reader.assignment.backlogs.values() if self.reader.assignment else ()
            return backlogs and not any(each.stored.lag or each.stored.behind for each in backlogs)

        await self.until(drained)

    async def rejected(self):
        return await self.world.sql("SELECT * FROM rejected_command ORDER BY rejection_id")

    async def audit(self, tenant=TENANT):
        """Such as "create job"."""
        rows = await self.world.sql("SELECT * FROM audit_entry WHERE tenant_id = %s ORDER BY audit_id", tenant)
        return [f"{row['action'].removeprefix('schedule.')} {row['subject']}" for row in rows]


@pytest.fixture
def topic(kafka_servers):
    with command_topic(kafka_servers) as created:
        yield created


@pytest.fixture
async def world(database_url):
    async with open_world(database_url) as opened:
        await opened.set_tenant()
        yield opened


@pytest.fixture
async def receiver():
    async with receiving() as started:
        yield started


@pytest.fixture
async def rig(world, topic, monkeypatch):
    monkeypatch.setattr(reader_module, "_IDLE_WAIT_S", 0.01)
    monkeypatch.setattr("scheduler.commands.topic._GATHER_S", 0.01)
    async with AsyncExitStack() as stack:
        started = Rig(world, topic, stack)
        await started.start()
        yield started
