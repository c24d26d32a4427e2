"""Quiet tenants while two others do everything costly that the documented limits allow, all at once."""

import base64
import json
import multiprocessing
import os
import re
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from itertools import count, cycle

from schemas.placement import partition_of, shard_of
from tests.benchmarks import clients, population, rules
from tests.benchmarks.figures import Outcome, Row, each_run_apart, percentile, tally
from tests.benchmarks.probes import Probes, quiet_tenants
from tests.benchmarks.stack import running
from tests.support.costly import counted_rule_due_at, full_calendar, rule_behind_exdates
from tests.support.kafka import limit_record_size
from tests.support.waiting import wait_until

COSTLY = "costly"
# In the same partition and the same outbox shard, so that the same quiet tenants are neighbours of both.
REFUSED = next(
    name
    for name in (f"refused-{number}" for number in count())
    if (partition_of(name), shard_of(name)) == (partition_of(COSTLY), shard_of(COSTLY))
)
_WINDOW_S = 20
_SET_UP_S = 15
_MEMORY_BOUND_MB = 300
_RECORD_LIMIT = 180_000
_EACH_SECOND = {"cron": "* * * * * *"}
_ROUTE = f"/v1/tenants/{COSTLY}"


def _store_calendars(conn, how_many):
    population.add_tenants(conn, [COSTLY])
    conn.execute(
        """INSERT INTO calendar (tenant_id, name, content, created_at, updated_at)
           SELECT %s, 'full-' || n, jsonb_set(%s::jsonb, '{dates,0}', to_jsonb(date '2090-01-01' + n)), now(), now()
             FROM generate_series(0, %s - 1) n""",
        [COSTLY, json.dumps(full_calendar()), how_many],
    )


def _costly_schedules(bench, first):
    """By name. Each runs every instant of the window, however late, so that a lost one shows."""
    terms = {"missed_policy": "all"} | _bounds(first)
    calendars = {
        f"calendars-{n}": {"recurrence": _EACH_SECOND, "calendars": [f"full-{16 * n + k}" for k in range(16)]}
        for n in range(bench.scaled(30))
    }
    counted = {
        f"counted-{n}": {"recurrence": {"rrule": counted_rule_due_at(rules.moment(first), n)}}
        for n in range(bench.scaled(40))
    }
    # Together they are more than the cache of rules holds.
    last_day = rules.moment(first + _WINDOW_S).date()
    long = {f"long-{n}": {"recurrence": {"rrule": rule_behind_exdates(last_day, n)}} for n in range(bench.scaled(12))}
    return {name: terms | own for name, own in (calendars | counted | long).items()}


def _warm_api(bench, stack):
    """Have the API read the calendars, so that later saves take a known time. The workers' caches stay cold."""
    for definition in _costly_schedules(bench, int(time.time())).values():
        if "calendars" in definition:
            stack.request("POST", f"{_ROUTE}/preview", {key: definition[key] for key in ("recurrence", "calendars")})


def _bounds(first):
    return {"starts_at": rules.moment(first).isoformat(), "ends_at": rules.moment(first + _WINDOW_S - 1).isoformat()}


def _add_refused_tenant(bench, stack, first):
    """Its events are larger than the topic takes, and come at 2.5 MB a second."""
    limit_record_size(bench.kafka, stack.consumer.address, _RECORD_LIMIT)
    stack.request("PUT", f"/v1/tenants/{REFUSED}", population.QUOTAS)
    for number in range(bench.scaled(10)):
        payload = base64.b64encode(os.urandom(195_000)).decode()
        body = {"recurrence": _EACH_SECOND, "payload": payload} | _bounds(first)
        stack.request("PUT", f"/v1/tenants/{REFUSED}/schedules/large-{number}", body)


def _key(stack, tenant, scope):
    return json.loads(stack.request("POST", f"/v1/tenants/{tenant}/keys", {"scope": scope}))["key"]


def _floods(bench, stack):
    preview = {"recurrence": _EACH_SECOND, "calendars": [full_calendar(number) for number in range(16)]}
    items = [
        {"name": f"job-{n}", "recurrence": {"cron": "0 0 29 2 *"}, "payload": json.loads(population.payload())}
        for n in range(4500)  # 1.2 MiB
    ]
    bodies = [json.dumps(each).encode() for each in (preview, {"schedules": items})]
    return [
        (_key(stack, COSTLY, "read"), "POST", "/v1/preview", bodies[0], bench.scaled(20)),
        (_key(stack, COSTLY, "write"), "POST", f"{_ROUTE}/apply", bodies[1], bench.scaled(100)),
    ]


def _quiet_requests(stack, groups):
    """A read and an edit by each quiet tenant in turn, among each process's `/healthz`. Twice, so that edits change."""
    api, serves = stack.roles["api"][0].url, cycle([*stack.roles["worker"], *stack.roles["api"]])
    tokens = {tenant: _key(stack, tenant, "write") for tenants in groups.values() for tenant in tenants}
    requests = []
    for day in (1, 2):
        body = json.dumps({"recurrence": {"cron": f"0 0 {day} 1 *"}}).encode()
        for tenant, token in tokens.items():
            schedules = f"/v1/tenants/{tenant}/schedules"
            requests.append(("quiet tenants' edits", api, token, "PUT", f"{schedules}/edited", body))
            requests.append(("quiet tenants' reads", api, token, "GET", schedules, None))
            requests.append(("/healthz", next(serves).url, "", "GET", "/healthz", None))
    stack.request("GET", schedules)  # The first list that a process serves imports its query builder.
    return requests


def _metric(stack, role, name):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    pages = (direct.open(f"{serve.url}/metrics").read().decode() for serve in stack.roles[role])
    return sum(float(value) for page in pages for value in re.findall(rf"^{name}(?:{{.*}})? (\S+)$", page, re.M))


def _lines(stack, role, *words):
    lines = (line for serve in stack.roles[role] for line in serve.log().splitlines())
    return sum(all(word in line for word in words) for line in lines)


def _signs(stack, leases_taken):
    """What shows the cause to an operator."""
    signs = {
        "duecourse_throttled_cpu_seconds_total": _metric(stack, "worker", "duecourse_throttled_cpu_seconds_total"),
        "workers' log lines that name the costly tenant": _lines(stack, "worker", "throttling", f'"{COSTLY}"'),
        "duecourse_api_limited_total": _metric(stack, "api", "duecourse_api_limited_total"),
        "API's log lines that name the costly tenant": _lines(stack, "api", "limiting", f'"{COSTLY}"'),
        "duecourse_relay_refused_tenants": _metric(stack, "relay", "duecourse_relay_refused_tenants"),
        "relay's log lines that name the refused tenant": _lines(stack, "relay", f'"{REFUSED}"'),
    }
    lost = _lines(stack, "worker", "took partitions") - leases_taken
    return [
        *(Row(what, n, "", "at least", 0.1) for what, n in signs.items()),
        Row("leases lost", lost, "", "exactly", 0),
    ]


def _request_rows(sampled, flooded):
    rows = [
        Row(f"p99, {kind}", percentile([took_s for _, took_s in seen], 0.99) * 1000, "ms", "under", 250)
        for kind, seen in sampled.items()
    ]
    failed = sum(not 200 <= status < 300 for seen in sampled.values() for status, _ in seen)
    rows.append(Row("quiet requests that failed", failed, "", "exactly", 0))
    for path, statuses in flooded.items():
        kind = path.rpartition("/")[2]
        rows.append(Row(f"costly {kind} requests served", statuses[200], "", "at least", 1))
        rows.append(Row(f"costly {kind} requests turned away", statuses[429] + statuses[503]))
    return rows


def _soundness(tallies):
    """A refusal makes the relay send again what was in flight with it, so repeats are counted but are no fault."""
    lost = sum(each["missed"] + each["unexpected"] for each in tallies)
    repeats = sum(each["doubled"] for each in tallies)
    return [Row("runs missed or unexpected", lost, "", "exactly", 0), Row("events that Kafka got twice", repeats)]


@each_run_apart
def costly(bench):
    """Quiet tenants beside costly calendars and rules, floods of previews and applies, and refused records."""
    groups = quiet_tenants(COSTLY)
    spawn = multiprocessing.get_context("spawn")
    with bench.empty_database() as (url, conn), ProcessPoolExecutor(2, spawn) as pool:
        _store_calendars(conn, 16 * bench.scaled(30))
        with running(bench, url) as stack:
            probes = Probes(stack, groups)
            floods, quiet = _floods(bench, stack), _quiet_requests(stack, groups)
            _warm_api(bench, stack)
            first = int(time.time()) + _SET_UP_S
            definitions = _costly_schedules(bench, first)
            saved = {n: stack.request("PUT", f"{_ROUTE}/schedules/{n}", body) for n, body in definitions.items()}
            _add_refused_tenant(bench, stack, first)
            assert time.time() < first, "setting up took so long that the first instants were passed"
            window, leases_taken = (first, first + _WINDOW_S), _lines(stack, "worker", "took partitions")
            flooding = pool.submit(clients.flood, stack.roles["api"][0].url, floods, window)
            sampling = pool.submit(clients.sample, quiet, window)
            request_rows = _request_rows(sampling.result(), flooding.result())
            undecided = "SELECT EXISTS (SELECT FROM due_index_row WHERE tenant_id = %s AND next_instant <= now())"
            wait_until(lambda: not stack.value(undecided, COSTLY), 90, what="the costly tenant's own runs")
            window = (first, time.time() - 1)
            signs = _signs(stack, leases_taken)
            stack.never_drained = [REFUSED]
            probes.finish()
            receipts, health = stack.consumer.take(), stack.health_rows(_MEMORY_BOUND_MB)

    expected = {
        f"run_{json.loads(answer)['id'].replace('-', '')}{instant:09x}0"
        for name, answer in saved.items()
        for instant in range(first, first + (1 if name.startswith("counted") else _WINDOW_S))
    }
    own = tally([receipt for receipt in receipts if receipt.run_id in expected], expected)
    quiet_runs = probes.figures(receipts, [window])
    rows = [Row(f"p99 lateness, {name}", each["p99_ms"], "ms", "under", 1000) for name, each in quiet_runs.items()]
    rows += [*request_rows, Row("the costly tenant's own worst lateness", own["max_ms"] / 1000, "s"), *signs]
    samples = sum(each["received"] for each in quiet_runs.values())
    note = f"{_WINDOW_S} s of load, and then until the costly tenant has caught up. A run has {samples:,} samples."
    details = {"groups": quiet_runs, "costly": own, "requests": sampling.result()}
    return Outcome([*rows, *_soundness([*quiet_runs.values(), own]), *health], [note], details)
