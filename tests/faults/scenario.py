"""One run: start, load, inject, heal, drain, and gather the history."""

import asyncio
import random
import time
from contextlib import AsyncExitStack, closing, nullcontext, suppress

from tests.faults import gathering
from tests.faults.client import Client
from tests.faults.commander import Commander
from tests.faults.governor import Governor
from tests.faults.history import History
from tests.faults.load import set_up_tenants, users
from tests.faults.population import QUOTAS, TENANTS
from tests.faults.publisher import Publisher
from tests.faults.receiver import Receiver
from tests.faults.rig import TOPICS, Rig, in_threads

DRAIN_WITHIN_S = 300
_LEAST_REST_S = 1

# What must go by itself once the faults have stopped, while the schedules keep firing. Each takes that time.
_BACKLOGS = {
    "undecided instants": "due_index_row WHERE next_instant <= to_timestamp(%s)",
    "open runs": "open_run WHERE scheduled_instant <= to_timestamp(%s)",
    "deferred instants": "due_index_row WHERE deferred_after <= to_timestamp(%s)",
    "running backfills": "backfill WHERE state = 'running' AND created_at <= to_timestamp(%s)",
    "outbox rows": "outbox WHERE created_at <= to_timestamp(%s)",
    "suspension pauses": "trigger WHERE pause_reason = 'tenant_suspended' AND created_at <= to_timestamp(%s)",
}
# The same for the readers of Kafka, which cannot be asked about a time that is yet to come.
_UNREAD = {
    "lagging projections": "projection_progress WHERE coalesce(current_at <= to_timestamp(%s), true)",
    "unread commands": "command_position WHERE lag > 0 OR read_through <= to_timestamp(%s)",
}


async def play(plan, seed, folder, say=lambda _line: None):
    """Gives the history. The processes' logs stay in `folder`."""
    history = History(seed=seed, quotas=QUOTAS)
    async with AsyncExitStack() as stack:
        rig = Rig(folder, plan.brokers, history.bad_exits)
        stack.push_async_callback(rig.close)
        say("Starting the servers and two of each role")
        await rig.start()
        client = Client([member.serve.url for member in rig.members["api"]], history)
        stack.push_async_callback(client.close)
        rig.client = client
        receiver = Receiver(client, history)
        stack.push_async_callback(receiver.close)
        await receiver.start()
        platform, commands = (
            stack.enter_context(closing(Publisher(rig.kafka_servers, topic)))
            for topic in (TOPICS.platform, TOPICS.commands)
        )

        await set_up_tenants(client, receiver.url)
        everyone = users(client, seed, plan.rate)
        history.began = time.time()
        await asyncio.gather(*(user.create_all() for user in everyone))
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as load:
            for actor in (*everyone, Governor(platform, client, history), Commander(commands, history)):
                load.create_task(actor.work(stop))
            await _inject(plan, rig, history, say)
            history.healed = time.time()
            stop.set()

        say("Draining")
        await platform.flush()
        await commands.flush()
        history.backlog = await _drain(rig, time.time(), _BACKLOGS | _UNREAD)
        history.drained = time.time()
        await asyncio.gather(*(user.pause_all() for user in everyone))
        history.backlog |= await _drain(rig, time.time() + 86_400, _BACKLOGS)
        await receiver.finish_jobs()
        history.backlog |= await _drain(rig, time.time() + 86_400, _BACKLOGS)
        history.ended = time.time()

        say("Gathering the history")
        for tenant in TENANTS:
            history.dead_letters += await client.dead_letters(tenant)
        history.usage = await client.usage()
        await in_threads(lambda: gathering.gather(rig, history))
    return history


async def _inject(plan, rig, history, say):
    enough = asyncio.Event()
    first_rounds = []

    async def follow(lane):
        choices = random.Random(f"{history.seed}/{lane.component}")
        due_at = time.monotonic()

        async def one_round(faults):
            nonlocal due_at
            for inject in choices.sample(faults, len(faults)):
                due_at += lane.every_s * choices.uniform(0.5, 1.5)
                with suppress(TimeoutError):
                    await asyncio.wait_for(enough.wait(), max(_LEAST_REST_S, due_at - time.monotonic()))
                if enough.is_set():
                    return
                # A generator of its own, since how much a fault draws depends on timing.
                own = random.Random(choices.random())
                async with rig.turns.get(lane.component) or nullcontext():
                    fault = await inject(rig, lane.component, own)
                history.faults.append(fault)
                at = f"{len(history.faults):4} {fault.began - history.began:6.1f} s"
                say(f"{at}  {fault.component} {fault.kind}: {fault.proof or 'NO EFFECT'}")

        await one_round([*lane.once, *lane.again])
        first_rounds.append(lane)
        while lane.again and not enough.is_set():
            await one_round(lane.again)

    async with asyncio.TaskGroup() as lanes:
        for lane in plan.lanes:
            lanes.create_task(follow(lane))
        while len(first_rounds) < len(plan.lanes) or len(history.faults) < plan.faults:
            await asyncio.sleep(0.2)
        while await rig.count("fire") < plan.runs:
            await asyncio.sleep(2)
        enough.set()


async def _drain(rig, moment, backlogs):
    """Waits until nothing from before that moment is left, and every process is ready. Gives what remains."""
    left = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_WITHIN_S):
            while True:
                counts = {name: await rig.count(rows, moment) for name, rows in backlogs.items()}
                for member in rig.everyone:
                    await member.revive()
                    counts[f"unready {member.serve.log_file.stem}"] = int(not await member.answers("/readyz"))
                left = {name: count for name, count in counts.items() if count}
                if not left:
                    break
                await asyncio.sleep(0.25)
    return left
