"""How late quiet tenants' runs are while one tenant keeps the service busy."""

import json
import time

from schemas.placement import partition_of
from tests.benchmarks import population, rules
from tests.benchmarks.figures import Outcome, Row, each_run_apart, soundness_row, tally
from tests.benchmarks.listeners import HANGING_PATH, Listener, receive
from tests.benchmarks.million import BIG, BIG_COUNT
from tests.benchmarks.population import Members
from tests.benchmarks.probes import Probes, quiet_tenants
from tests.benchmarks.stack import running
from tests.support.waiting import wait_until

LOUD = "loud"
_HANGING_S = 12  # long enough for the first attempts to time out
_BACKFILL_S = 10


def _outcome(groups, rows, health, note, more_tallies=()):
    lateness = [Row(f"p99 lateness, {name}", each["p99_ms"], "ms", "under", 1000) for name, each in groups.items()]
    samples = sum(each["received"] for each in groups.values())
    sound = soundness_row([*groups.values(), *more_tallies])
    return Outcome([*lateness, *rows, sound, *health], [f"{note} A run has {samples:,} samples."], {"groups": groups})


@each_run_apart
def noisy(bench):
    """Quiet tenants while one tenant has 100,000 due."""
    members = Members(BIG, bench.scaled(BIG_COUNT))
    undecided = "SELECT EXISTS (SELECT FROM due_index_row WHERE partition_id = %s AND next_instant = to_timestamp(%s))"
    with running(bench, bench.million) as stack:
        probes = Probes(stack, quiet_tenants(BIG))
        armed = stack.armer.arm(members, bench.notice_s(10_000))
        stack.consumer.wait_for(members.count, armed.instant)
        wait_until(lambda: time.time() > armed.instant and not stack.value(undecided, partition_of(BIG), armed.instant))
        stack.drain()
        window = (armed.instant, time.time())
        probes.finish()
        receipts, health = stack.consumer.take(), stack.health_rows()
    expected = armed.run_ids()
    loud = tally([receipt for receipt in receipts if receipt.run_id in expected], expected)
    rows = [Row("the loud tenant's rate, from its one worker", loud["per_s"], "/s")]
    note = f"{members.count:,} due, with {armed.notice_s:.0f} s of notice."
    return _outcome(probes.figures(receipts, [window]), rows, health, note, [loud])


@each_run_apart
def hanging(bench):
    """Quiet tenants' webhooks while 5,000 runs wait on an endpoint that never answers."""
    members, groups = Members("stuck", bench.scaled(5000)), quiet_tenants(LOUD)
    with bench.empty_database() as (url, conn), Listener(receive) as receiver:
        population.add_targets(conn, [LOUD], receiver.address + HANGING_PATH)
        population.add_targets(conn, [tenant for each in groups.values() for tenant in each], receiver.address)
        population.store(conn, members.cohort, members.count, [LOUD], to_target=True)
        with running(bench, url) as stack:
            probes = Probes(stack, groups, to_target=True)
            instant = stack.armer.arm(members, 1).instant
            time.sleep(instant + _HANGING_S - time.time())
            window = (instant, time.time())
            probes.finish()
            receipts, health = receiver.take(), stack.health_rows()
            for worker in stack.roles["worker"]:
                worker.kill()  # or it would wait for its attempts
    rows = [Row("requests left hanging", receiver.extras["hung"], "", "at least", 1)]
    return _outcome(probes.figures(receipts, [window]), rows, health, "Lateness is to the webhook's receipt.")


@each_run_apart
def backfill(bench):
    """On-time runs beside a backfill of a million instants."""
    instants, path = bench.scaled(1_000_000), f"/v1/tenants/{LOUD}/schedules/every-second"
    with bench.empty_database() as (url, _), running(bench, url) as stack:
        probes = Probes(stack, quiet_tenants(LOUD) | {"the same tenant": [LOUD]})
        stack.request("PUT", path, {"recurrence": {"cron": "* * * * * *"}, "payload": json.loads(population.payload())})
        last = int(time.time()) - 60
        span = {"from": rules.moment(last - instants + 1).isoformat(), "to": rules.moment(last).isoformat()}
        began = time.time()
        path += "/backfills/" + json.loads(stack.request("POST", path + "/backfills", span))["id"]
        while (state := json.loads(stack.request("GET", path)))["state"] == "running":
            if time.time() > began + _BACKFILL_S:
                break
            time.sleep(0.5)
        window = (began, time.time())
        if state["state"] == "running":
            stack.request("DELETE", path)  # or the topic would not go quiet
        probes.finish()
        receipts, health = stack.consumer.take(), stack.health_rows()
    rows = [Row("backfilled", state["runs_created"] / (window[1] - began), "/s")]
    note = f"The first {window[1] - began:.0f} s of a backfill of {instants:,} instants."
    return _outcome(probes.figures(receipts, [window]), rows, health, note)


def suspension(bench):
    """On-time runs while a tenant of 100,000 schedules is suspended."""
    live = "SELECT EXISTS (SELECT FROM trigger WHERE tenant_id = %s AND state = 'live')"
    paused = "SELECT count(*) FROM trigger WHERE tenant_id = %s AND pause_reason = 'tenant_suspended'"
    count = bench.scaled(BIG_COUNT)
    with running(bench, bench.million) as stack:
        probes = Probes(stack, quiet_tenants(BIG))
        began = time.time()
        stack.request("PUT", f"/v1/tenants/{BIG}/status", {"status": "suspended"})
        while stack.value(live, BIG):
            assert time.time() < began + 600, "the suspension did not finish in ten minutes"
            time.sleep(0.5)
        window = (began, time.time())
        probes.finish()
        receipts, health = stack.consumer.take(), stack.health_rows()
        rows = [
            Row("time to pause them all", window[1] - began, "s"),
            Row("schedules left unpaused", count - stack.value(paused, BIG), "", "exactly", 0),
        ]
    return _outcome(probes.figures(receipts, [window]), rows, health, f"{count:,} schedules. One run.")
