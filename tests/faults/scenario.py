"""One run: start, load, inject, heal, drain, and gather the history."""

import asyncio
import time
from contextlib import AsyncExitStack, closing, suppress

from tests.faults import gathering
from tests.faults.client import Client
from tests.faults.commander import Commander
from tests.faults.governor import Governor
from tests.faults.history import History
from tests.faults.injector import Injector
from tests.faults.load import set_up_tenants, users
from tests.faults.population import QUOTAS, TENANTS
from tests.faults.publisher import Publisher
from tests.faults.receiver import Receiver
from tests.faults.rig import TOPICS, Rig

DRAIN_WITHIN_S = 300
_SAY_EVERY_S = 5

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
    """Gives the history. It is saved in `folder`, beside the processes' logs, however the run ends."""
    history = History(seed=seed, quotas=QUOTAS)
    try:
        await _play(plan, history, folder, say)
    finally:
        say("Saving the history")
        history.save(folder / "history.gz")
    return history


async def _play(plan, history, folder, say):
    async def noting_errors(step, work):
        with history.noting_errors(step, say):
            await work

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
        everyone = users(client, history.seed, plan.rate)
        history.began = time.time()
        await asyncio.gather(*(user.create_all() for user in everyone))
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as load:
            for actor in (*everyone, Governor(platform, client, history), Commander(commands, history)):
                load.create_task(noting_errors(f"a {type(actor).__name__}", actor.work(stop)))
            await noting_errors("injecting", Injector(plan, rig, history, say).run())
            history.healed = time.time()
            stop.set()

        say("Draining")
        for publisher in (platform, commands):
            await noting_errors("publishing", publisher.flush())
        await noting_errors("draining", _come_to_rest(rig, everyone, receiver, history, say))
        history.ended = time.time()

        say("Gathering the history")
        await noting_errors("asking the API", _ask_api(client, history))
        await gathering.gather(rig, history, say)


async def _come_to_rest(rig, everyone, receiver, history, say):
    history.backlog = await _drain(rig, time.time(), _BACKLOGS | _UNREAD, say)
    history.drained = time.time()
    await asyncio.gather(*(user.pause_all() for user in everyone))
    history.backlog |= await _drain(rig, time.time() + 86_400, _BACKLOGS, say)
    await receiver.finish_jobs()
    history.backlog |= await _drain(rig, time.time() + 86_400, _BACKLOGS, say)


async def _ask_api(client, history):
    for tenant in TENANTS:
        history.dead_letters += await client.dead_letters(tenant)
    history.usage = await client.usage()


async def _drain(rig, moment, backlogs, say):
    """Waits until nothing from before that moment is left, and every process is ready. Gives what remains."""
    left, said_at = {}, time.monotonic()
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
                if time.monotonic() > said_at + _SAY_EVERY_S:
                    say(f"Still to drain: {left}")
                    said_at = time.monotonic()
                await asyncio.sleep(0.25)
    return left
