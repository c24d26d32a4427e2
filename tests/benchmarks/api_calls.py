"""The API, as one client sees it."""

import json
import random
import time
from datetime import UTC, datetime
from urllib.parse import urlencode

from scheduler.api.metering import CONTENDED_FOR_S
from tests.benchmarks import population, rules
from tests.benchmarks.figures import Outcome, Row, median_row, percentile
from tests.benchmarks.million import BIG, SPREAD, SPREAD_COUNT
from tests.benchmarks.population import QUOTAS, TENANTS
from tests.benchmarks.stack import running

_LARGEST = 5  # times the limit on changes, which makes a body of nearly 16 MiB
_REQUESTS = 100  # of each kind, in each run


def apply(bench):
    """`apply` of 10,000 schedules in one request, which is the limit."""
    count, resting = bench.scaled(10_000), rules.at_rest(datetime.now(UTC))
    # What each request does, and the list of its answer that must then name every schedule.
    rates = {"created": [], "unchanged": [], "updated": []}

    def items():
        chosen = (resting[number % len(resting)] for number in range(_LARGEST * count))
        return [
            {"name": f"job-{number}", "recurrence": {"cron": rule.cron}, "zone": rule.zone}
            | {"payload": json.loads(population.payload())}
            for number, rule in enumerate(chosen)
        ]

    def body(listed):
        return json.dumps({"schedules": listed}).encode()

    first, second = items(), items()
    with bench.empty_database() as (url, _), running(bench, url) as stack:
        for tenant in TENANTS[: bench.runs]:
            time.sleep(CONTENDED_FOR_S)  # A large request is slowed while other tenants are calling.
            stack.request("PUT", f"/v1/tenants/{tenant}", QUOTAS)
            for outcome, listed in zip(rates, (first, first, second), strict=True):
                sent = body(listed[:count])
                began = time.perf_counter()
                answer = stack.request("POST", f"/v1/tenants/{tenant}/apply", sent)
                rates[outcome].append(count / (time.perf_counter() - began))
                assert len(json.loads(answer)[outcome]) == count, answer[:500]
                stack.drain()
        for size in range(2 * count, _LARGEST * count + 1, count):  # for the peak memory
            stack.request("POST", f"/v1/tenants/{tenant}/apply", body(second[:size]))
        health = stack.health_rows()
    rows = [median_row(outcome, runs, "/s", "at least", 5000) for outcome, runs in rates.items()]
    return Outcome([*rows, *health], [f"{count:,} a request, while the relay publishes their events."])


def _requests(bench, chance):
    """One of each kind, about a schedule picked at random, with a test of its answer."""
    now = datetime.now(UTC)
    resting, since = rules.at_rest(now), rules.history_start(now)
    while True:
        number = chance.randrange(bench.scaled(SPREAD_COUNT))
        tenant = f"/v1/tenants/{TENANTS[number % len(TENANTS)]}"
        schedule = f"{tenant}/schedules/{SPREAD}-{number}"
        ran = chance.choice(rules.instants_between(resting[number % len(resting)], since, now))
        at = urlencode({"at": ran.next_instant.isoformat()})
        yield {
            "a page of schedules": (f"{tenant}/schedules", b'"next_run_at"'),
            "a page of a tenant's runs": (f"{tenant}/runs", b'"succeeded"'),
            "a schedule's runs": (f"{schedule}/runs", b'"succeeded"'),
            "a tenant's failed runs, of which it has none": (f"{tenant}/runs?state=failed", b'"items":[]'),
            "explain": (f"{schedule}/explain?{at}", b'"verdict":"succeeded"'),
        }


def reads(bench):
    """Pages of 100 schedules or runs, and `explain`, at 1,000,000 schedules and 5,000,000 runs."""
    requests = _requests(bench, random.Random(9))
    runs = [{} for _ in range(bench.runs)]
    with running(bench, bench.million) as stack:

        def timed(times, kind, path):
            began = time.perf_counter()
            answer = stack.request("GET", path)
            times.setdefault(kind, []).append((time.perf_counter() - began) * 1000)
            return answer

        for path, _ in next(requests).values():
            stack.request("GET", path)
        cursors = {"schedules": None, "runs": None}
        for times in runs:
            for _ in range(min(_REQUESTS, max(10, bench.scaled(_REQUESTS)))):
                for kind, (path, sign) in next(requests).items():
                    answer = timed(times, kind, path)
                    assert sign in answer, f"{path} answered {answer[:500]}"
                for listed, cursor in cursors.items():
                    path = f"/v1/tenants/{BIG}/{listed}?{urlencode({'cursor': cursor} if cursor else {})}"
                    cursors[listed] = json.loads(timed(times, f"paging the largest tenant's {listed}", path))["next"]
        health = stack.health_rows()
        schedules, fires = (stack.value(f"SELECT count(*) FROM {table}") for table in ("trigger", "fire"))
    rows = [
        median_row(f"p99, {kind}", (percentile(t[kind], 0.99) for t in runs), "ms", "under", 50) for kind in runs[0]
    ]
    rows += [Row(f"median, {kind}", percentile([ms for t in runs for ms in t[kind]], 0.5), "ms") for kind in runs[0]]
    return Outcome([*rows, *health], [f"{schedules:,} schedules and {fires:,} runs. One request at a time."])
