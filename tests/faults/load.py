"""Users who change schedules and ask for runs. Each schedule has one user, so its writes have an order."""

import asyncio
import itertools
import random
import time
from dataclasses import dataclass

from tests.faults.history import grouped
from tests.faults.population import (
    AMPLE_QUOTAS,
    BURST,
    BURST_EVERY_S,
    COMMANDED,
    QUOTAS,
    TENANTS,
    Kind,
    instant_text,
    population,
)
from tests.faults.receiver import ENDPOINTS, TIMEOUT_S
from tests.faults.rig import COMMAND, QUEUE_TOPIC

USERS = 6
_MOST_IN_BULK = 8


@dataclass
class Slot:
    """A place in the load. When its schedule is deleted, another takes it."""

    kind: Kind
    tenant: str
    name: str | None = None
    revision: int = 0


async def set_up_tenants(client, receiver_url):
    targets = {name: {"kind": "http", "endpoint": f"{receiver_url}/{name}", "verified": True} for name in ENDPOINTS}
    targets |= {"queue": {"kind": "queue", "endpoint": QUEUE_TOPIC}, "exec": {"kind": "exec", "endpoint": COMMAND}}
    grants = {"topics": [QUEUE_TOPIC], "commands": [COMMAND]}
    for tenant in TENANTS:
        await client.set_up(f"/v1/tenants/{tenant}", {"grants": grants, **QUOTAS.get(tenant, {})})
        for name, target in targets.items():
            await client.set_up(f"/v1/tenants/{tenant}/targets/{name}", target | {"timeout_s": TIMEOUT_S})
    for tenant in COMMANDED:
        await client.set_up(f"/v1/tenants/{tenant}", AMPLE_QUOTAS)


def users(client, seed, rate):
    slots = [Slot(kind, tenant) for kind, tenant in population(rate)]
    burst, others = [slot for slot in slots if slot.kind is BURST], [slot for slot in slots if slot.kind is not BURST]
    everyone = [User(client, f"{seed}-{number}", others[number::USERS]) for number in range(USERS)]
    return [*everyone, LastMomentUser(client, f"{seed}-{USERS}", burst)]


class User:
    def __init__(self, client, label, slots):
        self._client = client
        self._random = random.Random(label)
        self._names = (f"{label}-{number}" for number in itertools.count())
        self._slots = slots

    async def create_all(self):
        for slot in self._slots:
            await self._edit(slot)

    async def work(self, stop):
        # By kind first, so that the rare kinds get their share of changes.
        kinds = [
            [slot for slot in self._slots if slot.kind.name == name]
            for name in grouped([slot.kind for slot in self._slots], "name")
        ]
        while not stop.is_set():
            slot = self._random.choice(self._random.choice(kinds))
            changes = [self._edit] * 4 + [self._pause] * 3 + [self._replace]
            if slot.kind.is_paused_only_by_users:
                changes += [self._pause_until, self._pause_in_bulk]
            act = self._random.choice(changes + [self._run, self._backfill, self._redrive] * 2)
            await (act if slot.name else self._edit)(slot)
            await self._rest()

    async def pause_all(self):
        """A bulk job would leave the system's pauses in place, and those can end."""
        slots = [slot for slot in self._slots if slot.name]
        for tenant, own in grouped([slot for slot in slots if slot.kind.is_paused_only_by_users], "tenant").items():
            await self._client.write_in_bulk("pause", tenant, [slot.name for slot in own], {}, next(self._names))
        for slot in slots:
            if not slot.kind.is_paused_only_by_users:
                await self._write("pause", slot)

    async def _rest(self):
        await asyncio.sleep(self._random.uniform(0, 0.8))

    async def _edit(self, slot):
        """Or creates, unless the tenant is barred. A one-off is left to run, and another takes its slot."""
        if slot.kind.one_off:
            slot.name, slot.revision = None, 0
        name = slot.name or f"{slot.kind.name}-{next(self._names)}"
        definition = slot.kind.definition(slot.revision + 1, self._random)
        if await self._client.write("put", slot.tenant, name, definition):
            slot.name, slot.revision = name, slot.revision + 1

    async def _run(self, slot):
        key = next(self._names)
        for _ in range(self._random.choice([1, 1, 2])):
            await self._write("run", slot, key)

    async def _pause(self, slot):
        if slot.kind.one_off:
            await self._edit(slot)  # a new one, whose instant may fall in the pause
            if not slot.name:
                return
        await self._write("pause", slot)
        await asyncio.sleep(self._random.uniform(0, 2.5))
        if meanwhile := self._random.choice([None, self._run if slot.kind.one_off else self._edit, self._run]):
            await meanwhile(slot)
        await self._write("resume", slot, body={"catch_up": self._random.random() < 0.5})

    async def _pause_until(self, slot):
        until = int(time.time()) + self._random.randint(2, 4)
        await self._write("pause", slot, body={"until": instant_text(until)})
        if not slot.kind.one_off and (meanwhile := self._random.choice([None, self._edit, self._run])):
            await meanwhile(slot)
        await asyncio.sleep(until + 0.01 - time.time())

    async def _pause_in_bulk(self, slot):
        alike = [s for s in self._slots if s.tenant == slot.tenant and s.name and s.kind.is_paused_only_by_users]
        names = [each.name for each in self._random.sample(alike, min(len(alike), _MOST_IN_BULK))]
        await self._client.write_in_bulk("pause", slot.tenant, names, {}, next(self._names))
        await asyncio.sleep(self._random.uniform(0, 2.5))
        body = {"catch_up": self._random.random() < 0.5}
        await self._client.write_in_bulk("resume", slot.tenant, names, body, next(self._names))

    async def _backfill(self, slot):
        last = time.time() - self._random.uniform(1, 10)
        longest_s = 3 if slot.kind.work_s > 1 else 8  # Long jobs may take turns, and the run waits for the last.
        body = {"from": instant_text(last - self._random.uniform(0, longest_s)), "to": instant_text(last)}
        await self._write("backfill", slot, next(self._names), body)

    async def _redrive(self, slot):
        body = {"schedule": slot.name, "include_paused": self._random.random() < 0.5}
        await self._write("redrive", slot, next(self._names), body)

    async def _replace(self, slot):
        await self._write("delete", slot)
        slot.name, slot.revision = None, 0
        await self._edit(slot)

    async def _write(self, kind, slot, key=None, body=None):
        await self._client.write(kind, slot.tenant, slot.name, body, key)


class LastMomentUser(User):
    """Acts just before some of the burst's instants, while a worker's transaction has the rows."""

    async def _rest(self):
        ahead_s = self._random.uniform(0, 0.15)
        passed_over_s = self._random.choice([0, BURST_EVERY_S])
        await asyncio.sleep(-(time.time() + ahead_s) % BURST_EVERY_S + passed_over_s)
