"""The streams role: how fast it replays the topic, and how soon a suspension is projected.

Run `python -m tests.benchmarks.streams`. It uses the servers named by `DUECOURSE_TEST_…`, or starts its own.
"""

import asyncio
import json
import statistics
import time

import psycopg

from scheduler.storage.schema import migrate
from tests.streams.rig import Rig, event
from tests.support.kafka import new_topics
from tests.support.servers import new_database, shared_kafka, shared_postgres
from tests.support.waiting import eventually

EVENTS = 100_000
TENANTS = 20_000
SUSPENSIONS = 100
IDLE_S = 20


def run(database_url: str, kafka_servers: str) -> dict:
    """`database_url` names a scratch database, which is migrated and filled."""
    migrate(database_url)
    with new_topics(kafka_servers) as topics:
        return asyncio.run(_measure(Rig(database_url, kafka_servers, topics.platform)))


async def _measure(rig):
    for first in range(0, EVENTS, 10_000):
        rig.publish(*map(_nth_event, range(first, first + 10_000)))
    started = time.monotonic()
    async with rig.running():
        await eventually(lambda: all(sum(rig.committed(group).values()) == EVENTS for group in rig.groups), 300)
        replay_s = time.monotonic() - started
        _check_projections(rig)
        latencies = sorted(_time_suspensions(rig))
        cpu_before = time.process_time()
        await asyncio.sleep(IDLE_S)
        idle_cpu_s = time.process_time() - cpu_before
    return {
        "replay_events": EVENTS,
        "replay_s": round(replay_s, 2),
        "replay_events_per_s": round(EVENTS / replay_s),
        "latency_samples": len(latencies),
        "latency_median_ms": round(statistics.median(latencies) * 1000, 1),
        "latency_max_ms": round(latencies[-1] * 1000, 1),
        "idle_cpu_pct": round(idle_cpu_s / IDLE_S * 100, 2),
    }


def _nth_event(number):
    """Each tenant gets one event of each kind, far apart, so that every event is a write of its own."""
    turn, index = divmod(number, TENANTS)
    tenant = f"tenant-{index}"
    match turn:
        case 0:
            return event("provisioned", tenant, number, admin_emails=[f"ops@{tenant}.example"])
        case 1:
            return event(
                "entitlements", tenant, number, entitlement_version=1, enabled=True, limits={"quota_triggers": 9}
            )
        case 2:
            return event("suspended", tenant, number, reason="unpaid")
        case 3:
            return event("verdict", tenant, number, entitlement_version=1, verdict="exceeded")
    return event("activated", tenant, number)


def _check_projections(rig):
    assert rig.count("tenant_status WHERE status = 'active' AND admin_emails IS NOT NULL") == TENANTS
    assert rig.count("tenant_entitlement WHERE entitlement_version = 1 AND verdict = 'exceeded'") == TENANTS


def _time_suspensions(rig):
    suspended = "SELECT FROM tenant_status WHERE tenant_id = %s AND status = 'suspended'"
    with psycopg.connect(rig.database_url, autocommit=True) as connection:
        for index in range(SUSPENSIONS):
            tenant = f"tenant-{index}"
            published = time.monotonic()
            rig.publish(event("suspended", tenant, EVENTS))
            while not connection.execute(suspended, [tenant]).rowcount:
                assert time.monotonic() - published < 60, f"the suspension of {tenant} never arrived"
                time.sleep(0.002)
            yield time.monotonic() - published
            time.sleep(0.05)


if __name__ == "__main__":
    with (
        shared_postgres() as postgres_url,
        new_database(postgres_url) as url,
        shared_kafka(short_lived=False) as servers,
    ):
        print(json.dumps(run(url, servers), indent=2))
