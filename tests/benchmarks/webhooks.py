"""Signed webhooks from one worker, with their attempts recorded."""

import time

import psutil
from standardwebhooks import Webhook

from tests.benchmarks import population
from tests.benchmarks.bursts import WARM_UP, burst_rows
from tests.benchmarks.figures import Outcome, Row, median_row
from tests.benchmarks.listeners import Listener, receive
from tests.benchmarks.population import TENANTS, Members
from tests.benchmarks.stack import running
from tests.support.waiting import wait_until

_RECORDED = """SELECT count(*) FROM attempt JOIN fire USING (tenant_id, trigger_id, scheduled_instant, sequence)
                WHERE scheduled_instant = to_timestamp(%s) AND http_status = 204 AND state = 'succeeded'"""


def webhooks(bench):
    """10,000 signed webhooks due at once, for 1,000 targets, from one worker."""
    count = bench.scaled(10_000)
    with bench.empty_database() as (url, conn), Listener(receive) as receiver:
        secrets = population.add_targets(conn, TENANTS, receiver.address + "/hook")
        population.store(conn, "hook", count, to_target=True)
        conn.execute("VACUUM ANALYZE")
        with running(bench, url, workers=1) as stack:
            stack.processes["receiver"] = [psutil.Process(receiver.pid)]
            _deliver(stack, receiver, secrets, Members("hook", bench.scaled(WARM_UP)), 1.5)
            members = Members("hook", count)
            runs = [_deliver(stack, receiver, secrets, members, bench.notice_s(count)) for _ in range(bench.runs)]
            released = [_release(stack, receiver, members) for _ in range(bench.runs)]
            health = stack.health_rows()
    rows = [
        median_row("decided, delivered and recorded", (r["recorded_per_s"] for r in runs), "/s", "at least", 2000),
        median_row("delivered and recorded, once decided", released, "/s", "at least", 1500),
        median_row("received", (run["per_s"] for run in runs), "/s"),
        Row("runs without a recorded success", sum(run["unrecorded"] for run in runs), "", "exactly", 0),
        Row("signatures verified", sum(run["verified"] for run in runs)),
    ]
    note = f"{count:,} due. The first rate runs from their instant, and the second from the release of a hold."
    return Outcome([*rows, *burst_rows(runs), *health], [note], {"runs": runs})


def _release(stack, receiver, members):
    """The rate of the dispatcher alone, on runs that were decided while dispatch was held."""
    stack.request("POST", "/v1/dispatch/hold")
    armed = stack.armer.arm(members, 1.5)
    wait_until(lambda: stack.value("SELECT count(*) FROM open_run") == members.count, 120)
    stack.request("POST", "/v1/dispatch/release")
    began = time.time()
    receiver.wait_for(members.count, began)
    wait_until(lambda: not stack.value("SELECT EXISTS (SELECT FROM open_run)"), 120)
    rate = members.count / (time.time() - began)
    stack.drain()
    stack.consumer.take()
    receiver.take()
    assert stack.value(_RECORDED, armed.instant) == members.count
    return rate


def _deliver(stack, receiver, secrets, members, notice_s):
    armed = stack.armer.arm(members, notice_s)
    before = stack.counters()
    receiver.wait_for(members.count, armed.instant)
    wait_until(lambda: not stack.value("SELECT EXISTS (SELECT FROM open_run)"), 120)
    recorded_s = time.time() - armed.instant
    stack.drain()
    after = stack.counters()
    stack.consumer.take()
    figures = stack.figures_of(armed, receiver.take(), before, after)
    for head, body in receiver.extras["samples"]:
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n")[1:])
        tenant = body.partition(b'"tenant_id":"')[2].partition(b'"')[0].decode()
        Webhook(secrets[tenant]).verify(body, headers)
    return figures | {
        "recorded_per_s": members.count / recorded_s,
        "unrecorded": members.count - stack.value(_RECORDED, armed.instant),
        "verified": len(receiver.extras["samples"]),
    }
