"""Single writes through the API, from many clients at once."""

import asyncio
import itertools
import json
import multiprocessing
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import aiohttp
import psycopg
import uvloop

from scheduler.localstack.ports import HOST
from scheduler.storage.schema import migrate
from tests.benchmarks import population, rules
from tests.benchmarks.delaying_proxy import delaying_proxy
from tests.benchmarks.figures import Outcome, Row, median_row, percentile
from tests.benchmarks.population import QUOTAS, TENANTS
from tests.benchmarks.stack import running
from tests.support.processes import TOKEN
from tests.support.servers import own_postgres
from tests.support.standby import ask, configure, own_standby
from tests.support.waiting import wait_until

_CLIENTS = 32
_SECONDS = 3  # of each measurement
_DELAY_S = 0.003
_STORED = "stored"


def _put_for_a_while(port, token, paths, first, seconds):
    """Let each client send one PUT after another, to the `paths` in turn with their numbers from `first` filled in.

    Return the count of each status, the rate, and each request's seconds.
    """
    resting, numbers = rules.at_rest(datetime.now(UTC)), itertools.count(first)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    statuses, times = Counter(), []

    async def client(session, ends_at):
        while (began := time.perf_counter()) < ends_at:
            number = next(numbers)
            rule = resting[number % len(resting)]
            body = {"recurrence": {"cron": rule.cron}, "zone": rule.zone, "payload": json.loads(population.payload())}
            async with session.put(paths[number % len(paths)].format(number), data=json.dumps(body)) as answer:
                await answer.read()
            statuses[answer.status] += 1
            times.append(time.perf_counter() - began)

    async def run():
        async with aiohttp.ClientSession(f"http://{HOST}:{port}", headers=headers) as session:
            began = time.perf_counter()
            await asyncio.gather(*(client(session, began + seconds) for _ in range(_CLIENTS)))
            return statuses, len(times) / (time.perf_counter() - began), times

    return uvloop.run(run())


@contextmanager
def _clients(stack):
    """Give a function that measures PUTs from a process of its own, and returns their rate and their seconds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:

        def measure(token, paths, status, first=0, seconds=_SECONDS):
            port = stack.roles["api"][0].port
            statuses, rate, times = process.submit(_put_for_a_while, port, token, paths, first, seconds).result()
            assert statuses.keys() == {status}, statuses
            stack.drain()
            return rate, times

        yield measure


def puts(bench):
    """Single PUTs from 32 clients for one tenant, which has quotas and 100,000 schedules."""
    count, tenant = bench.scaled(100_000), f"/v1/tenants/{TENANTS[0]}"
    rates, times = {}, []
    with bench.empty_database() as (url, conn):
        population.store(conn, _STORED, count, TENANTS[:1])
        conn.execute("VACUUM ANALYZE")
        stored = [f"{tenant}/schedules/{_STORED}-{number}" for number in range(count)]
        with running(bench, url) as stack, _clients(stack) as measure:
            stack.request("PUT", tenant, QUOTAS)
            key = json.loads(stack.request("POST", f"{tenant}/keys", {"scope": "write"}))["key"]
            measure(key, [f"{tenant}/schedules/warm-up-{{}}"], 201, seconds=1)
            callers = {"the operator's token": TOKEN, "its own key": key}
            for number, (caller, token) in enumerate(list(callers.items()) * bench.runs):
                new = [f"{tenant}/schedules/new-{number}-{{}}"]
                for kind, paths, status in (("creates", new, 201), ("edits", stored, 200)):
                    rate, seconds = measure(token, paths, status, number * 10_000)
                    rates.setdefault(f"{kind}, with {caller}", []).append(rate)
                    times += seconds
            health = stack.health_rows()
    rows = [median_row(what, runs, "/s", "at least", 500) for what, runs in rates.items()]
    rows.append(Row("p99 of all", percentile(times, 0.99) * 1000, "ms"))
    return Outcome([*rows, *health], [f"{count:,} schedules at the start. Each figure is over {_SECONDS} s."])


@contextmanager
def _synchronous_pair():
    """Give a primary, and the proxy through which its synchronous standby confirms each commit."""
    with own_postgres() as primary, delaying_proxy(primary.port) as proxy, own_standby(primary) as follower:
        configure(follower, "primary_conninfo", primary.url().replace(f":{primary.port}/", f":{proxy.port}/"))
        configure(primary, "synchronous_standby_names", "*")
        wait_until(lambda: ask(follower, "SELECT sender_port FROM pg_stat_wal_receiver") == proxy.port)
        wait_until(lambda: ask(primary, "SELECT sync_state FROM pg_stat_replication") == "sync")
        yield primary, proxy


def _commit_ms(conn):
    """Return the median time of a small write by itself."""
    times = []
    for _ in range(50):
        began = time.perf_counter()
        conn.execute("INSERT INTO bench_commit DEFAULT VALUES")
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def standby(bench):
    """Single PUTs from 32 clients over 200 tenants, while a synchronous standby adds 3 ms to each commit."""
    tenants = [f"/v1/tenants/{tenant}" for tenant in TENANTS[: bench.scaled(200)]]
    rates, commits = {0: [], _DELAY_S: []}, {0: [], _DELAY_S: []}
    with _synchronous_pair() as (primary, proxy):
        migrate(url := primary.create_database("bench"))
        with psycopg.connect(url, autocommit=True) as conn, running(bench, url) as stack, _clients(stack) as measure:
            conn.execute("CREATE TABLE bench_commit (at timestamptz DEFAULT now())")
            for tenant in tenants:
                stack.request("PUT", tenant, QUOTAS)
            measure(TOKEN, [f"{tenant}/schedules/warm-up-{{}}" for tenant in tenants], 201, seconds=1)
            for number, delay_s in enumerate(list(rates) * bench.runs):
                proxy.delay_s = delay_s
                commits[delay_s].append(_commit_ms(conn))
                paths = [f"{tenant}/schedules/new-{number}-{{}}" for tenant in tenants]
                rates[delay_s].append(measure(TOKEN, paths, 201)[0])
            health = stack.health_rows()
    shares = (100 * delayed / prompt for prompt, delayed in zip(*rates.values(), strict=True))
    rows = [
        median_row("without the delay", rates[0], "/s"),
        median_row("with the delay", rates[_DELAY_S], "/s"),
        median_row("with it, of the rate without", shares, "%", "at least", 70),
        median_row("a lone commit without the delay", commits[0], "ms"),
        median_row("a lone commit with the delay", commits[_DELAY_S], "ms"),
    ]
    note = "On a Postgres of its own. The standby confirms every commit through a proxy, which adds the delay."
    return Outcome([*rows, *health], [note])
