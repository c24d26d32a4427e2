"""Injects a plan's faults, lane beside lane, until the plan has what it asks for."""

import asyncio
import random
import time
from contextlib import nullcontext, suppress

from tests.faults.history import Fault
from tests.faults.population import COMMANDED

_LEAST_REST_S = 1
_REPORT_EVERY_S = 60


class Injector:
    """A fault that breaks or gets no proof does not count, and fails a check at the end. The run goes on."""

    def __init__(self, plan, rig, history, say):
        self._plan = plan
        self._rig = rig
        self._history = history
        self._say = say
        self._enough = asyncio.Event()
        self._in_first_round = len(plan.lanes)

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for lane in self._plan.lanes:
                tasks.create_task(self._follow(lane))
            tasks.create_task(self._report())
            deadline = time.monotonic() + self._plan.at_most_s
            while lacking := await self._lacking():
                if time.monotonic() > deadline:
                    self._history.errors.append(f"the time was up, and the run still lacked {lacking}")
                    break
                await asyncio.sleep(2 if self._plan.runs else 0.2)
            self._enough.set()

    async def _lacking(self):
        plan = self._plan
        if self._in_first_round:
            return "some kinds of fault"
        if (proven := self._proven()) < plan.faults:
            return f"{plan.faults - proven:,} faults"
        if plan.runs and (runs := await self._runs()) < plan.runs:
            return f"{plan.runs - runs:,} runs"
        return None

    def _proven(self):
        return sum(bool(fault.proof) for fault in self._history.faults)

    async def _runs(self):
        """Count the runs that the figures count, which leaves out the timers'."""
        return await self._rig.count("fire WHERE tenant_id <> ALL(%s)", COMMANDED)

    async def _goes_on_after(self, seconds):
        with suppress(TimeoutError):
            await asyncio.wait_for(self._enough.wait(), seconds)
        return not self._enough.is_set()

    async def _report(self):
        history, rig = self._history, self._rig
        while await self._goes_on_after(_REPORT_EVERY_S):
            with history.noting_errors("reporting", self._say):
                self._say(
                    f"After {time.time() - history.began:.0f} s: {self._proven():,} faults, "
                    f"{len(history.faults) - self._proven()} without proof, {await self._runs():,} runs, "
                    f"{await rig.count('open_run'):,} open, {await rig.count('outbox'):,} events in the outbox"
                )

    async def _follow(self, lane):
        choices = random.Random(f"{self._history.seed}/{lane.component}")
        due_at = time.monotonic()

        async def one_round(first, others):
            nonlocal due_at
            for inject in [*first, *choices.sample(others, len(others))]:
                due_at += lane.every_s * choices.uniform(0.5, 1.5)
                if not await self._goes_on_after(max(_LEAST_REST_S, due_at - time.monotonic())):
                    return
                # A generator of its own, since how much a fault draws depends on timing.
                await self._inject(inject, lane.component, random.Random(choices.random()))

        await one_round(lane.first, [*lane.once, *lane.again])
        self._in_first_round -= 1
        while lane.again and not self._enough.is_set():
            await one_round([], lane.again)

    async def _inject(self, inject, component, own_random):
        history = self._history
        async with self._rig.turns.get(component) or nullcontext():
            fault = Fault(inject.__name__, component, time.time(), time.time(), "")
            with history.noting_errors(f"{inject.__name__} of {component}", self._say):
                fault = await inject(self._rig, component, own_random)
        history.faults.append(fault)
        at = f"{len(history.faults):4} {fault.began - history.began:6.1f} s"
        self._say(f"{at}  {fault.component} {fault.kind}: {fault.proof or 'NO PROOF'}")
