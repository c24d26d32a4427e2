"""Faults of Postgres and Kafka."""

import asyncio
import signal
import time
from collections import Counter

import psutil
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from scheduler.localstack.ports import is_free
from tests.faults.history import Fault
from tests.faults.rig import PATIENCE_S, TOPICS, in_threads, start_brokers
from tests.support.waiting import eventually

_RECOVERY = "automatic recovery in progress"


async def crash_postgres(rig, _component, random):
    postgres = rig.postgres
    recoveries = postgres.process.log.read_text().count(_RECOVERY)
    began = time.time()
    await in_threads(postgres.kill)
    await asyncio.sleep(random.uniform(0.5, 3))
    await in_threads(postgres.start)
    recovered = postgres.process.log.read_text().count(_RECOVERY) > recoveries
    return Fault("crash", "postgres", began, time.time(), "its log showed a crash recovery" if recovered else "")


async def cut_all_connections(rig, _component, _random):
    await eventually(lambda: any(member.proxy.links for member in rig.everyone), PATIENCE_S)
    cut = sum(member.proxy.cut() for member in rig.everyone)
    proof = f"the proxies cut {cut} connections" if cut else ""
    return Fault("cut_connections", "postgres", time.time(), time.time(), proof)


async def kill_broker(rig, _component, random):
    broker = random.choice(rig.brokers)
    began, was_running = time.time(), broker.process.running
    await in_threads(broker.kill)
    await asyncio.sleep(random.uniform(1, 5))
    proof = f"the port of broker {broker.node_id} was closed" if was_running and is_free(broker.port) else ""
    await in_threads(broker.start)
    return Fault("broker_sigkill", "kafka", began, time.time(), proof)


async def freeze_broker(rig, _component, random):
    broker = random.choice(rig.brokers)
    began = time.time()
    broker.freeze()
    try:
        await asyncio.sleep(random.uniform(10, 15))
        stopped = psutil.Process(broker.pid).status() == psutil.STATUS_STOPPED
    finally:
        broker.process.send_signal(signal.SIGCONT)
    await in_threads(broker.wait_ready)
    proof = f"the kernel showed broker {broker.node_id} stopped" if stopped else ""
    return Fault("broker_sigstop", "kafka", began, time.time(), proof)


async def lose_leader(rig, _component, _random):
    """Kills the broker that leads the most partitions of the events topic, until the others lead them all."""
    leaders = await eventually(lambda: asyncio.to_thread(_leaders, rig.brokers), PATIENCE_S)
    [(node_id, led)] = leaders.most_common(1)
    [leader] = [broker for broker in rig.brokers if broker.node_id == node_id]
    others = [broker for broker in rig.brokers if broker is not leader]
    began, proof = time.time(), ""
    await in_threads(leader.kill)
    while not proof and time.time() < began + PATIENCE_S:
        await asyncio.sleep(1)
        if (now := await asyncio.to_thread(_leaders, others)) and node_id not in now:
            proof = f"the {led} partitions that broker {node_id} led got other leaders"
    await in_threads(leader.start)
    return Fault("leader_loss", "kafka", began, time.time(), proof)


async def roll_brokers(rig, _component, _random):
    began, before = time.time(), {broker.pid for broker in rig.brokers}
    for broker in rig.brokers:
        await in_threads(broker.restart)
    replaced = before.isdisjoint(broker.pid for broker in rig.brokers)
    return Fault("rolling_restart", "kafka", began, time.time(), "every broker has a new process" if replaced else "")


def kafka_outage(seconds):
    """Its record ends when the brokers are launched. On a busy machine they take half a minute more to serve."""

    async def stop_all_brokers(rig, _component, _random):
        await in_threads(*(broker.kill for broker in rig.brokers))
        began = time.time()
        await asyncio.sleep(seconds)
        waiting = await rig.count("outbox")
        closed, ended = all(is_free(broker.port) for broker in rig.brokers), time.time()
        await in_threads(lambda: start_brokers(rig.brokers))
        proof = f"no broker listened, and {waiting:,} events waited in the outbox" if closed and waiting else ""
        return Fault("outage", "kafka", began, ended, proof, serving_at=time.time())

    return stop_all_brokers


def _leaders(brokers):
    """How many partitions each broker leads. None unless every partition has a leader."""
    servers = ",".join(broker.bootstrap_servers for broker in brokers)
    with AdminClient({"bootstrap.servers": servers, "log_level": 0}) as admin:
        try:
            partitions = admin.list_topics(TOPICS.events, timeout=3).topics[TOPICS.events].partitions
        except KafkaException:
            return None
    leaders = Counter(partition.leader for partition in partitions.values())
    return None if -1 in leaders else leaders
