"""A service that sets, moves and cancels timers over Kafka, and sends many of its commands twice."""

import asyncio
import itertools
import random
import time

from tests.faults.history import Command
from tests.faults.population import COMMANDED, instant_text

TIMERS_A_SECOND = 8
_YEAR_S = 365 * 86_400
# The commands for one timer. One that is run by hand is set for next year.
_SCRIPTS = [
    ["put"],
    ["put", "put"],
    ["put", "delete"],
    ["put", "put", "delete"],
    ["put", "invalid", "delete"],
    ["put", "run", "pause", "resume", "run", "delete"],
]
# The reader applies the last script's commands one by one, and needs time to spare for the backlog of an outage.
_WEIGHTS = [3, 3, 3, 3, 3, 1]


class Commander:
    def __init__(self, publisher, history):
        self._publisher = publisher
        self._log = history.commands
        self._random = random.Random(f"{history.seed}/commands")

    async def work(self, stop):
        async with asyncio.TaskGroup() as timers:
            for number in itertools.count():
                if stop.is_set():
                    return
                tenant, [script] = self._random.choice(COMMANDED), self._random.choices(_SCRIPTS, _WEIGHTS)
                timers.create_task(self._follow(script, tenant, f"timer-{number}"))
                await asyncio.sleep(1 / TIMERS_A_SECOND)
                self._publisher.poll()

    async def _follow(self, script, tenant, name):
        """The repeats come last, where a second effect would undo a later command."""
        repeats = []
        for step, kind in enumerate(script):
            now, ahead_s = int(time.time()), _YEAR_S if "run" in script else self._random.randint(3, 8) + 6 * step
            command = Command(f"{name}/{step}", kind, tenant, name, now + ahead_s if kind == "put" else None)
            envelope = {
                "id": command.id,
                "type": "schedule.put" if kind == "invalid" else f"schedule.{kind}",
                "tenant_id": tenant,
                "occurred_at": instant_text(now),
                "data": {"name": name} | (self._definition(command, ahead_s) if kind == "put" else {}),
            }
            self._send(command, envelope)
            if kind != "invalid" and self._random.random() < 0.4:
                repeats.append((command, envelope))
            await asyncio.sleep(self._random.uniform(0, 1.5))
        for repeat in repeats:
            self._send(*repeat)

    def _definition(self, command, ahead_s):
        recurrence = self._random.choice([{"at": instant_text(command.instant)}, {"in": f"PT{ahead_s}S"}])
        return {"recurrence": recurrence, "payload": {"command": command.id}, "delete_when_done": False}

    def _send(self, command, envelope):
        self._publisher.send(envelope, lambda at: self._log.append(command._replace(stored_at=at)))
