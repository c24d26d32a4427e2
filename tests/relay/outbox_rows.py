"""Writing outbox rows, and running a relay beside the test."""

import asyncio
import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from relay.role import RelayRole
from schemas.placement import OUTBOX_CHANNEL, shard_of


def write(database, tenant, number, destination="events", padding="", notify=True):
    body = json.dumps({"tenant": tenant, "number": number, "padding": padding}, ensure_ascii=False)
    database.execute(
        "INSERT INTO outbox (shard, tenant_id, destination, body) VALUES (%s, %s, %s, %s)",
        (shard_of(tenant), tenant, destination, body),
    )
    if notify:
        database.execute(f"NOTIFY {OUTBOX_CHANNEL}")
    return body.encode()


def waiting(database):
    return database.execute("SELECT count(*) FROM outbox").fetchone()[0]


def first_copies(records):
    """Each tenant's numbers in the order of their first arrival."""
    numbers = defaultdict(dict)
    for record in records:
        numbers[record.json["tenant"]].setdefault(record.json["number"])
    return {tenant: list(seen) for tenant, seen in numbers.items()}


@contextmanager
def running_relay(database_url, kafka, topics):
    role = RelayRole(database_url, kafka, topics)
    stop = asyncio.Event()
    loop = asyncio.new_event_loop()
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(loop.run_until_complete, role.run(stop))
        try:
            yield role
        finally:
            loop.call_soon_threadsafe(stop.set)
            ended.result(timeout=30)
            loop.close()


def reports(role, text):
    return any(text in problem for problem in role.problems())
