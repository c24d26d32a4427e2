"""A process with a wrong key, and a step of the database's clock."""

import asyncio
import time
from contextlib import suppress

from scheduler.localstack.ports import free_port
from tests.faults.history import Fault
from tests.faults.rig import PATIENCE_S, in_threads
from tests.support.faketime import FakeClock
from tests.support.processes import SECRET_KEYS, run_duecourse
from tests.support.waiting import eventually

_NOTICED_WITHIN_S = 30
_DAY_S = 86_400
_ANY_LEASE = "EXISTS (SELECT FROM partition_lease WHERE expires_at > now())"


async def start_with_wrong_key(rig, _component, random):
    """Starts one more `api` or `worker`, again if Postgres was away. It must end by itself and name the setting."""
    role, began = random.choice(["api", "worker"]), time.time()
    said = "Postgres"
    while "Postgres" in said:
        settings = rig.settings | {"DUECOURSE_SECRET_KEYS": SECRET_KEYS.upper()}
        arguments = ("serve", "--roles", role, "--port", free_port())
        said = (await asyncio.to_thread(run_duecourse, *arguments, settings=settings)).stderr.strip()
        said = said.rpartition("\n")[2]
    proof = f"the {role} refused to start: {said[:70]}" if "DUECOURSE_SECRET_KEYS lacks" in said else ""
    return Fault("wrong_key", "settings", began, time.time(), proof)


async def step_clock(rig, _component, random):
    """Restarts Postgres on a fake clock, steps that until the workers have stopped, and lets it return."""
    await eventually(lambda: all(broker.process.running for broker in rig.brokers), PATIENCE_S)
    # No partition changes hands during a step, so no worker may be killed meanwhile.
    async with rig.turns["worker"]:
        clock = FakeClock(rig.postgres.add_file("faketime", "").parent)
        clock.drive(rig.postgres)
        began = time.time()
        await in_threads(rig.postgres.restart)
        del rig.postgres.process.launch  # The fake clock is slow to read, so the next start is on the real one.
        step_s = random.choice([_DAY_S, 365 * _DAY_S, -_DAY_S])
        clock.set_ahead(step_s)
        try:
            [(seen_s,)] = await rig.query("SELECT extract(epoch FROM now())::float8 - %s", time.time())
            stopped = await _comes_true(rig, f"step_s IS NOT NULL AND NOT {_ANY_LEASE}")
            await asyncio.sleep(random.uniform(0.5, 2))
        finally:
            clock.set_ahead(0)
        resumed = await _comes_true(rig, f"step_s IS NULL AND {_ANY_LEASE}")
    proof = f"Postgres was {seen_s:+,.0f} s off; the workers let go of every lease, and went on at its return"
    return Fault("clock_step", "postgres", began, time.time(), proof if stopped and resumed else "")


async def _comes_true(rig, of_clock_state):
    with suppress(AssertionError):
        return await eventually(lambda: rig.count(f"clock_state WHERE {of_clock_state}"), _NOTICED_WITHIN_S)
    return False
